"""A gate's filter on a server, which may lose it or be away."""

import inspect
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import copy_context
from time import monotonic, sleep
from typing import Any

import numpy as np

from maybeset.errors import CorruptFileError
from maybeset.gate.bridging import waited
from maybeset.gate.screen import Screen, log
from maybeset.keys import Key, Keys, Mask

# After a failure, look-ups leave the server alone for this long at least.
_REST_SECONDS = 1.0
# Well within a fill's lease.
_RENEW_SECONDS = 2.0
# Before each new try at adding to a lost filter, which another client may be making again.
_RETRY_SECONDS = 0, 0.05, 0.2, 1.0


class ServerScreen(Screen):
    """For the filters of `maybeset.integrations.redis`, blocking or not."""

    def __init__(self, filter: Any) -> None:
        self.filter, self._resting_until = filter, 0.0
        self._is_async = inspect.iscoroutinefunction(filter.update)

    @property
    def needs_fill(self) -> bool:
        return self.filter.needs_fill and monotonic() >= self._resting_until

    @contextmanager
    def _tolerating_failure(self) -> Iterator[None]:
        start = monotonic()
        try:
            yield
        except TypeError:
            raise  # The caller's mistake, such as a float for a key.
        except Exception as error:
            # A client can take long to give up, so most of the time is left to the store.
            rest_seconds = max(_REST_SECONDS, 4 * (monotonic() - start))
            self._resting_until = monotonic() + rest_seconds
            log.warning("the gate asks its store, since its filter's server failed: %s", error)

    def _require_blocking(self, instead: str) -> None:
        if self._is_async:
            raise TypeError(f"the filter is asynchronous; use await gate.{instead}(...)")

    def rules_out(self, key: Key) -> bool:
        self._require_blocking("aget")
        if monotonic() >= self._resting_until:
            with self._tolerating_failure():
                return bool(self.filter.rules_out(key))
        return False

    def rules_out_many(self, keys: list[Any]) -> Mask:
        self._require_blocking("aget_many")
        if monotonic() >= self._resting_until:
            with self._tolerating_failure():
                return np.asarray(self.filter.rules_out_many(keys))
        return np.zeros(len(keys), np.bool_)

    async def arules_out(self, key: Key) -> bool:
        if monotonic() >= self._resting_until:
            with self._tolerating_failure():
                return bool(await self.filter.arules_out(key))
        return False

    async def arules_out_many(self, keys: list[Any]) -> Mask:
        if monotonic() >= self._resting_until:
            with self._tolerating_failure():
                return np.asarray(await self.filter.arules_out_many(keys))
        return np.zeros(len(keys), np.bool_)

    def _call(self, method: str, *arguments: object) -> Any:
        return waited(getattr(self.filter, method)(*arguments), "the filter", "aupdate")

    def update(self, keys: Keys) -> None:
        for seconds in _RETRY_SECONDS:
            with suppress(CorruptFileError):
                self._call("update", keys)
                return
            sleep(seconds)
            # This makes a lost filter again, or joins the one that another client made.
            if token := self._call("begin_fill"):
                self._call("abandon_fill", token)
        self._call("update", keys)

    async def aupdate(self, keys: Keys) -> None:
        import asyncio

        if not self._is_async:
            return await asyncio.to_thread(self.update, keys)
        for seconds in _RETRY_SECONDS:
            with suppress(CorruptFileError):
                await self.filter.update(keys)
                return None
            await asyncio.sleep(seconds)
            if token := await self.filter.begin_fill():
                await self.filter.abandon_fill(token)
        await self.filter.update(keys)
        return None

    @contextmanager
    def filling(self) -> Iterator[bool]:
        if not (token := self._call("begin_fill")):
            yield False
            return
        done = threading.Event()

        def renew_lease() -> None:
            """On a thread of its own, since a store can take long over its first key."""
            while not done.wait(_RENEW_SECONDS):
                with suppress(Exception):
                    self._call("renew_fill", token)

        threading.Thread(target=copy_context().run, args=[renew_lease], daemon=True).start()
        try:
            yield True
        except BaseException:
            with suppress(Exception):  # Then the lease lapses.
                self._call("abandon_fill", token)
            raise
        finally:
            done.set()
        self._call("finish_fill", token)
