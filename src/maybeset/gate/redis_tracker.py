"""Tracks a gate's filter in Redis, which may lose the filter's keys or be unreachable."""

import inspect
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from time import monotonic, sleep
from typing import Any

import numpy as np

from maybeset.core.keys import Key, Keys, Mask
from maybeset.errors import CorruptFileError, IncompatibleError
from maybeset.gate.event_loop import AsynchronousError, run_on_thread, start_thread, wait_for
from maybeset.gate.fill_record import FillRecord
from maybeset.gate.tracking import FilterUnavailableError, FinishFill, Tracker, log

# After a failure, look-ups do not use the server for this long at least.
_REST_SECONDS = 1.0
# The fill lock is a lease that lapses after 10 seconds, unless it is renewed.
_RENEW_SECONDS = 2.0
# The waits before each new try at adding to a lost filter, which another client may be creating.
_RETRY_SECONDS = 0, 0.05, 0.2, 1.0


def is_redis_filter(filter: object) -> bool:
    """Whether this is one of the filters in `maybeset.integrations.redis` that never forget."""
    return hasattr(filter, "begin_fill")


class RedisTracker(Tracker):
    """Serves blocking and asyncio filters alike. The server itself judges what is complete."""

    def __init__(self, filter: Any) -> None:
        """Takes the filter, or a function that opens it, which is called until it succeeds."""
        self.filter = None if callable(filter) else filter
        self._open: Callable[[], Any] = filter
        self._resting_until = 0.0
        self._logged_failure = ""

    @property
    def needs_fill(self) -> bool:  # type: ignore[override]
        return self.filter is None or self.filter.needs_fill

    @property
    def _is_async(self) -> bool:
        return self.filter is not None and inspect.iscoroutinefunction(self.filter.update)

    def _opened(self) -> Any:
        """Returns the filter, and opens it first if that has not succeeded yet."""
        if self.filter is None:
            opened = wait_for(self._open(), "the filter", "aupdate")
            if not is_redis_filter(opened):
                raise TypeError(
                    "a function given as filter= must return a RedisBloomFilter or a "
                    f"RedisScalableBloomFilter, not a {type(opened).__name__}"
                )
            self.filter = opened
        return self.filter

    @contextmanager
    def _using_server(self) -> Iterator[None]:
        """Turns a failure into FilterUnavailableError, logs it, and lets the server rest."""
        start = monotonic()
        try:
            yield
        except (TypeError, IncompatibleError):
            raise  # These are the caller's mistakes, such as a float for a key.
        except Exception as error:
            # A client can take long to give up, so most of the time is left to the store.
            self._resting_until = monotonic() + max(_REST_SECONDS, 4 * (monotonic() - start))
            if (failure := f"{type(error).__name__}: {error}") != self._logged_failure:
                log.warning("the gate asks its store, since it cannot use Redis: %s", failure)
                self._logged_failure = failure
            raise FilterUnavailableError(failure) from error

    def _may_ask(self) -> bool:
        return self.filter is not None and monotonic() >= self._resting_until

    def _require_blocking(self, async_method: str) -> None:
        if self._is_async:
            raise AsynchronousError(
                f"the filter is asynchronous; use await gate.{async_method}(...)"
            )

    def rules_out(self, key: Key) -> bool:
        self._require_blocking("aget")
        if self._may_ask():
            with suppress(FilterUnavailableError), self._using_server():
                return bool(self.filter.rules_out(key))
        return False

    def rules_out_many(self, keys: list[Any]) -> Mask:
        self._require_blocking("aget_many")
        if self._may_ask():
            with suppress(FilterUnavailableError), self._using_server():
                return np.asarray(self.filter.rules_out_many(keys))
        return np.zeros(len(keys), np.bool_)

    def still_rules_out(self, key: Key) -> bool:
        if self._is_async:
            return bool(wait_for(self.arules_out(key), "the filter", "aget"))
        return self.rules_out(key)

    async def arules_out(self, key: Key) -> bool:
        if self._may_ask():
            with suppress(FilterUnavailableError), self._using_server():
                return bool(await self.filter.arules_out(key))
        return False

    async def arules_out_many(self, keys: list[Any]) -> Mask:
        if self._may_ask():
            with suppress(FilterUnavailableError), self._using_server():
                return np.asarray(await self.filter.arules_out_many(keys))
        return np.zeros(len(keys), np.bool_)

    def update(self, keys: Keys) -> None:
        filter = self._opened()
        for seconds in _RETRY_SECONDS:
            with suppress(CorruptFileError):
                wait_for(filter.update(keys), "the filter", "aupdate")
                return
            sleep(seconds)
            self._run("restore")
        wait_for(filter.update(keys), "the filter", "aupdate")

    async def aupdate(self, keys: Keys) -> None:
        if self._is_async:
            with suppress(CorruptFileError):
                await self.filter.update(keys)
                return
        await run_on_thread(partial(self.update, keys))

    def _run(self, method: str, *arguments: object) -> Any:
        """Runs a method of the filter's `FillHandle` on the server, and waits for its result."""
        filter = self._opened()
        steps = getattr(filter._handle, method)(*arguments)
        return wait_for(filter._run(steps), "the filter", "aupdate")

    def refresh(self) -> None:
        if monotonic() < self._resting_until:
            raise FilterUnavailableError(self._logged_failure)
        with self._using_server():
            self._run("check_complete")
        self._logged_failure = ""

    def mark_incomplete(self) -> None:
        with self._using_server():
            self._run("mark_incomplete")

    @contextmanager
    def fill_lock(self) -> Iterator[FinishFill | None]:
        with self._using_server():
            token = self._run("begin_refill")
        if not token:
            yield None
            return
        released = threading.Event()

        def renew_lease() -> None:
            """Runs on a thread of its own, since a store can take long to give its first key."""
            while not released.wait(_RENEW_SECONDS):
                with suppress(Exception):
                    self._run("renew", token)

        def finish() -> None:
            with self._using_server():
                self._run("mark_complete", token)

        start_thread(renew_lease)
        try:
            yield finish
        finally:
            released.set()
            with suppress(Exception):  # The lease then lapses by itself.
                self._run("release", token)

    def read_record(self) -> FillRecord:
        with self._using_server():
            return FillRecord.from_bytes(self._run("read_record"))

    def write_record(self, record: FillRecord) -> None:
        with self._using_server():
            self._run("write_record", record.to_bytes())
