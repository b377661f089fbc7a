"""`Gate`: how one is made, and the calls that write to its filter."""

import atexit
import os
import sys
import threading
import weakref
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    asynccontextmanager,
    contextmanager,
)
from functools import partial
from typing import Any, Generic, Self, TypeAlias, TypedDict, Unpack, overload

from maybeset.core.arguments import one_of, positive_int, positive_seconds
from maybeset.core.keys import Key, Keys
from maybeset.filters.scalable import ScalableBloomFilter
from maybeset.gate.audit import Audit
from maybeset.gate.doubts import Doubts
from maybeset.gate.event_loop import run_on_thread, start_thread, with_running_loop
from maybeset.gate.file_tracker import FileTracker, GateFilter
from maybeset.gate.lookups import GateLookups, GateStats, K, V
from maybeset.gate.refiller import Refiller, RefillMode
from maybeset.gate.rows import CanonicalKeys
from maybeset.gate.store_calls import StoreCalls
from maybeset.gate.tracker_choice import tracker_for
from maybeset.gate.tracking import KeyFilter, Tracker, log
from maybeset.storage.atomic import StrPath

Rows: TypeAlias = "Keys | Iterable[Any]"
"""Keys, or a cursor whose rows hold them."""
KeysFunction: TypeAlias = "Callable[[], Rows | Awaitable[Rows] | AsyncIterable[Any]]"
FilterArgument: TypeAlias = KeyFilter | Callable[[], Any] | None


class _GateOptions(TypedDict, Generic[K], total=False):
    """The keyword arguments that `Gate` and `Gate.open` share, for their overloads."""

    lookup_many: Callable[[list[K]], Any] | None
    error_rate: float | None
    key: Callable[[Any], Key] | None
    audit: int | None
    refill: RefillMode
    refill_every: float | None


class Gate(GateLookups[K, V]):
    """Answers as the store behind `lookup` does, without asking it for most absent keys.

    That holds so long as every writer calls `add` before it writes a key to the store. The gate
    skips a look-up only while its filter is known to hold every key, and otherwise asks the store.
    A gate made with `keys` alone serves one process; for several, use `Gate.open` or Redis.

    Args:
        lookup: Returns a key's value. For an absent key it returns None or raises KeyError. It may
            be asynchronous.
        keys: All of the store's keys or, better, a function that reads them, so that the gate can
            refill its filter. The function may be asynchronous, and may return a cursor.
        filter: The filter to use, in place of a growing one in this process. Without `keys`, a
            private one must hold the store's keys already. A function that opens a filter in Redis
            is called until it succeeds, so the gate can be made while Redis is away.
        lookup_many: Serves batches. It returns a value or None for each key, or a dict of the keys
            that it found.
        error_rate: The share of absent keys that the gate's own filter lets through; 0.01 if None.
        key: Gives one form for all keys that the store takes as equal, such as `str.lower`. The
            filter holds that form. It also admits keys of other types, such as dates.
        audit: One in so many ruled-out keys is looked up anyway, to find rows that the filter
            lacks. None turns that off.
        refill: Where `keys()` is read: "inline", in the constructor or in a call of `get`;
            "background", on a new thread; or "manual", only in `refill()`.
        refill_every: The seconds after which the filter is refilled, even if it seems complete.

    Raises:
        TypeError: Neither `keys` nor `filter` is given, or the filter is one that forgets.
        ValueError: An option is out of range. An error of `keys()` is passed on if the filter has
            never been filled, and is otherwise logged.

    Example:
        >>> from maybeset import Gate
        >>> emails = {"cat": "cat@example.com"}
        >>> gate = Gate(emails.get, keys=emails.keys)
        >>> with gate.adding("dog"):
        ...     emails["dog"] = "dog@example.com"
        >>> gate.get_many(["dog", "owl"]), gate.stats.skipped
        (['dog@example.com', None], 1)
    """

    @overload
    def __init__(
        self,
        lookup: Callable[[K], Awaitable[V | None]],
        keys: "Rows | KeysFunction | None" = None,
        *,
        filter: FilterArgument = None,
        **options: Unpack[_GateOptions[K]],
    ) -> None: ...
    @overload
    def __init__(
        self,
        lookup: Callable[[K], V | None],
        keys: "Rows | KeysFunction | None" = None,
        *,
        filter: FilterArgument = None,
        **options: Unpack[_GateOptions[K]],
    ) -> None: ...
    def __init__(
        self,
        lookup: Callable[[K], Any],
        keys: Any = None,
        *,
        filter: FilterArgument = None,
        lookup_many: Callable[[list[K]], Any] | None = None,
        error_rate: float | None = None,
        key: Callable[[Any], Key] | None = None,
        audit: int | None = 1000,
        refill: RefillMode = "inline",
        refill_every: float | None = None,
    ) -> None:
        read_keys = keys if callable(keys) else None
        keys_are_listed = keys is not None and read_keys is None
        _check_options(lookup, read_keys, key, audit, refill, refill_every)
        if (filter is None and keys is None) or (filter is not None and keys_are_listed):
            raise TypeError(
                "a Gate must know what its store holds: give keys=, all of the store's keys "
                "([] if it is empty), or filter= and, as keys=, a function that reads them"
            )
        if filter is None:
            filter = ScalableBloomFilter(error_rate=0.01 if error_rate is None else error_rate)
        elif error_rate is not None:
            raise TypeError("error_rate goes with keys= alone; a filter has its own")
        tracker = tracker_for(filter, holds_keys_already=read_keys is None)
        self._start(tracker, lookup, lookup_many, read_keys, key, audit, refill, refill_every)
        if keys_are_listed:
            self.update(keys, skip_nulls=True)

    @overload
    @classmethod
    def open(
        cls,
        path: StrPath,
        lookup: Callable[[K], Awaitable[V | None]],
        keys: KeysFunction,
        *,
        secret: bytes | None = None,
        **options: Unpack[_GateOptions[K]],
    ) -> "Gate[K, V]": ...
    @overload
    @classmethod
    def open(
        cls,
        path: StrPath,
        lookup: Callable[[K], V | None],
        keys: KeysFunction,
        *,
        secret: bytes | None = None,
        **options: Unpack[_GateOptions[K]],
    ) -> "Gate[K, V]": ...
    @classmethod
    def open(
        cls,
        path: StrPath,
        lookup: Callable[[K], Any],
        keys: KeysFunction,
        *,
        secret: bytes | None = None,
        lookup_many: Callable[[list[K]], Any] | None = None,
        error_rate: float | None = None,
        key: Callable[[Any], Key] | None = None,
        audit: int | None = 1000,
        refill: RefillMode = "inline",
        refill_every: float | None = None,
    ) -> "Gate[K, V]":
        """Opens a gate that all processes of a machine share, on a growing filter in a file.

        One process at a time fills the filter from `keys()`; if it dies, another takes over.
        Opening refills it, unless another process has it open and the last fill was recent.

        Args:
            path: The file, which is created if need be, and again if it is deleted.
            lookup: As for `Gate`.
            keys: A function that reads all of the store's keys.
            secret: 16 bytes or more. Nobody who lacks them can craft keys that pass the filter.
            lookup_many: As for `Gate`.
            error_rate: As for `Gate`. The default for an existing file is its own.
            key: As for `Gate`.
            audit: As for `Gate`.
            refill: As for `Gate`.
            refill_every: As for `Gate`.

        Returns:
            The gate. Close it, or use it in a `with` block.

        Raises:
            IncompatibleError: The file has another kind of filter, error rate or secret.
            CorruptFileError: The file is damaged. Deleting it loses nothing.
        """
        _require_function("keys", keys, "that reads all of the store's keys")
        _check_options(lookup, keys, key, audit, refill, refill_every)
        given = {"error_rate": error_rate}
        open_filter = partial(GateFilter._open, os.path.abspath(path), given, secret)
        gate, tracker = cls.__new__(cls), FileTracker(open_filter(), open_filter)
        try:
            gate._start(tracker, lookup, lookup_many, keys, key, audit, refill, refill_every)
        except BaseException:
            tracker.close()
            raise
        return gate

    def _start(
        self,
        tracker: Tracker,
        lookup: Callable[[K], Any],
        lookup_many: Callable[[list[K]], Any] | None,
        read_keys: "KeysFunction | None",
        key: Callable[[Any], Key] | None,
        audit: int | None,
        refill: RefillMode,
        refill_every: float | None,
    ) -> None:
        self.stats, self._counting = GateStats(), threading.RLock()
        self._has_key_or_period = key is not None or refill_every is not None
        self._until_audit = self._audit_interval = int(audit or sys.maxsize)
        self._tracker, self._doubts = tracker, Doubts(tracker)
        self._canonical = canonical = CanonicalKeys(key)
        self._store = StoreCalls(lookup, lookup_many, canonical)
        self._audit = Audit(tracker, self._doubts, canonical.name, can_refill=read_keys is not None)
        self._refiller = Refiller(tracker, self._doubts, read_keys, canonical, refill, refill_every)
        _gates.add(self)
        self._refiller.start()
        if read_keys is None and tracker.needs_fill:
            log.warning(
                "a Gate on a shared filter skips nothing until the filter is known to be "
                "complete; give it keys=, a function that reads all of the store's keys"
            )

    @property
    def filter(self) -> Any:
        """The filter in use; None while a function given as `filter` has not yet opened it."""
        return self._tracker.filter

    def add(self, key: K) -> None:
        """Adds a key to the filter. Call it before the key is written to the store.

        Args:
            key: The key, as the store takes it.

        Raises:
            Exception: The key is of a type that no filter takes, Redis is away, or a filter in
                Redis is full. The key must then not be written.
        """
        self.update([key])

    def update(self, keys: Rows, *, skip_nulls: bool = False) -> None:
        """Acts as `add` for each key.

        Args:
            keys: Any iterable or column of keys, or a cursor whose rows hold them.
            skip_nulls: Whether to pass over None and NaN, which otherwise raise TypeError.

        Raises:
            Exception: As for `add`. The keys must then not be written.
        """
        for chunk in self._canonical.chunks(keys, skip_nulls=skip_nulls):
            self._tracker.update(chunk)

    async def aadd(self, key: K) -> None:
        """Acts as `add`, without blocking the event loop on a filter in Redis.

        Args:
            key: The key, as the store takes it.

        Raises:
            Exception: As for `add`. The key must then not be written.
        """
        await self.aupdate([key])

    async def aupdate(self, keys: Rows, *, skip_nulls: bool = False) -> None:
        """Acts as `update`, without blocking the event loop on a filter in Redis.

        Args:
            keys: Any iterable or column of keys, or a cursor whose rows hold them.
            skip_nulls: Whether to pass over None and NaN, which otherwise raise TypeError.

        Raises:
            Exception: As for `add`. The keys must then not be written.
        """
        for chunk in self._canonical.chunks(keys, skip_nulls=skip_nulls):
            await self._tracker.aupdate(chunk)

    def adding(self, key: K) -> AbstractContextManager[None]:
        """Adds a key before and after a `with` block that writes and commits it.

        However long the block takes, the key then survives the loss and refill of a shared filter.

        Args:
            key: The key that the block writes.

        Returns:
            A context manager.

        Raises:
            Exception: As for `add`, and only before the block. If the second add fails, the gates
                on this filter ask the store until a refill.
        """
        return self._adding([key])

    def aadding(self, key: K) -> AbstractAsyncContextManager[None]:
        """Acts as `adding`, in an `async with` block.

        Args:
            key: The key that the block writes.

        Returns:
            An asynchronous context manager.

        Raises:
            Exception: As for `adding`.
        """
        return self._aadding([key])

    @contextmanager
    def _adding(self, keys: list[Any]) -> Iterator[None]:
        self.update(keys)
        try:
            yield
        finally:
            try:
                self.update(keys)
            except Exception as error:
                self._distrust_filter(error, self._refiller.keep_sharing_loss)

    @asynccontextmanager
    async def _aadding(self, keys: list[Any]) -> AsyncIterator[None]:
        await self.aupdate(keys)
        try:
            yield
        finally:
            try:
                await self.aupdate(keys)
            except BaseException as error:
                self._distrust_filter(error, with_running_loop(self._refiller.keep_sharing_loss))
                if not isinstance(error, Exception):
                    raise  # The task was cancelled.

    def _distrust_filter(self, error: BaseException, tell_others: Callable[[], object]) -> None:
        self._doubts.suspect_loss()
        start_thread(tell_others)
        log.warning(
            "the gate asks its store until a refill, since it could not add a key after its write: "
            "%r",
            error,
        )

    def refill(self) -> None:
        """Reads the store's keys again now, on this thread.

        Once it returns, rows that were written past the gate before the call are found.

        Raises:
            TypeError: The gate has no `keys` function, or that or the filter is asynchronous.
                Errors of `keys()` and of Redis are passed on.
        """
        self._refiller.refill_now()

    async def arefill(self) -> None:
        """Acts as `refill` on another thread. The filter and `keys` may be asynchronous.

        Raises:
            TypeError: The gate has no `keys` function. Errors of `keys()` and of Redis are passed
                on.
        """
        await run_on_thread(self.refill)

    def close(self) -> None:
        """Ends the gate's refills, and closes the file of `Gate.open`, but no given filter."""
        self._refiller.close()
        self._tracker.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __del__(self) -> None:
        if hasattr(self, "_refiller"):
            self._refiller.close()

    def __repr__(self) -> str:
        return f"Gate({self.filter!r}, {self.stats})"


def _check_options(
    lookup: object,
    read_keys: object,
    key: object,
    audit: int | None,
    refill: str,
    refill_every: float | None,
) -> None:
    _require_function("lookup", lookup, "of a key")
    if key is not None:
        _require_function("key", key, "that gives a key's canonical form")
    if audit not in (None, 0):
        positive_int("audit", audit)
    one_of("refill", refill, RefillMode)
    if refill_every is not None:
        positive_seconds("refill_every", refill_every)
        if refill == "manual":
            raise ValueError('refill_every does not go with refill="manual"')
    if read_keys is None and (refill_every is not None or refill == "background"):
        raise TypeError("a Gate can refill only if keys= is a function that reads the store's keys")


def _require_function(name: str, value: object, role: str) -> None:
    if not callable(value):
        raise TypeError(f"{name} must be a function {role}, not {type(value).__name__}")


_gates: "weakref.WeakSet[Gate[Any, Any]]" = weakref.WeakSet()


@atexit.register
def _end_refills() -> None:
    """Gives fills in the background a moment to stop, or other processes would count a death."""
    for gate in list(_gates):
        gate._refiller.close()
        gate._refiller.wait_until_idle(1.0)


def _after_fork() -> None:
    """Gives a child new locks, since the threads that may hold the old ones are not forked."""
    for gate in list(_gates):
        gate._counting = threading.RLock()
        for part in gate._tracker, gate._doubts, gate._refiller:
            part.after_fork()


os.register_at_fork(after_in_child=_after_fork)
