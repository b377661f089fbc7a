"""The gate's public calls."""

import os
import threading
import weakref
from collections.abc import (
    AsyncIterable,
    AsyncIterator,
    Awaitable,
    Callable,
    Iterable,
    Iterator,
    Mapping,
)
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, Self, TypeAlias, TypeVar, overload

from maybeset.filters.bloom import BloomFilter
from maybeset.filters.scalable import ScalableBloomFilter
from maybeset.gate import rows
from maybeset.gate.bridging import awaited, plain, with_running_loop
from maybeset.gate.filler import Filler
from maybeset.gate.in_file import FileScreen, GateFilter
from maybeset.gate.on_server import ServerScreen
from maybeset.gate.private import PrivateScreen
from maybeset.gate.screen import KeyFilter, Screen, log
from maybeset.keys import Key, Keys, key_list
from maybeset.storage.atomic import StrPath

if TYPE_CHECKING:
    import typing_extensions

    # With defaults, a bare `Gate` is a whole annotation. `typing` has them from Python 3.13.
    K = typing_extensions.TypeVar("K", bound=Key, default=Any)
    V = typing_extensions.TypeVar("V", default=Any)
else:
    K, V = TypeVar("K"), TypeVar("V")
D = TypeVar("D")

Rows: TypeAlias = "Keys | Iterable[Any]"
"""Keys, or a cursor whose rows hold them."""
KeysFunction: TypeAlias = "Callable[[], Rows | Awaitable[Rows] | AsyncIterable[Any]]"
LookupMany: TypeAlias = Callable[[list[K]], Any]


@dataclass
class GateStats:
    """How this process's look-ups ended."""

    skipped: int = 0
    """Keys that the filter ruled out."""
    found: int = 0
    false_positives: int = 0
    """Keys that were looked up in vain."""


class Gate(Generic[K, V]):
    """Answers as the store behind `lookup` does, without asking it for most absent keys.

    That holds so long as `add` is called before each write to the store. The gate skips a look-up
    only while its filter is known to hold every key, and otherwise asks the store.

    `keys` are all of the store's keys, or a function that reads them. They go into `filter`, or
    into a growing one with `error_rate` that belongs to this process; for several, see `open`.
    A private `filter` without `keys` must hold the store's keys already.

    `lookup(key)` returns None or raises KeyError for an absent key. `lookup_many(keys)`, if given,
    serves batches: it returns a value or None for each key, or a mapping of the keys found.
    """

    @overload
    def __init__(
        self,
        lookup: Callable[[K], Awaitable[V | None]],
        keys: "Rows | KeysFunction | None" = None,
        *,
        filter: KeyFilter | None = None,
        lookup_many: LookupMany[K] | None = None,
        error_rate: float | None = None,
    ) -> None: ...
    @overload
    def __init__(
        self,
        lookup: Callable[[K], V | None],
        keys: "Rows | KeysFunction | None" = None,
        *,
        filter: KeyFilter | None = None,
        lookup_many: LookupMany[K] | None = None,
        error_rate: float | None = None,
    ) -> None: ...
    def __init__(
        self,
        lookup: Callable[[K], Any],
        keys: Any = None,
        *,
        filter: KeyFilter | None = None,
        lookup_many: LookupMany[K] | None = None,
        error_rate: float | None = None,
    ) -> None:
        _require_function("lookup", lookup, "of a key")
        keys_are_listed = keys is not None and not callable(keys)
        if (filter is None and keys is None) or (filter is not None and keys_are_listed):
            raise TypeError(
                "a Gate must know what its store holds: give keys=, all of the store's keys "
                "([] if it is empty), or filter= and, as keys=, a function that reads them"
            )
        if filter is None:
            filter = ScalableBloomFilter(error_rate=0.01 if error_rate is None else error_rate)
        elif error_rate is not None:
            raise TypeError("error_rate goes with keys= alone; a filter has its own")
        screen = _screen(filter, is_filled=not callable(keys))
        self._start(lookup, lookup_many, screen, keys if callable(keys) else None)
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
        lookup_many: LookupMany[K] | None = None,
        error_rate: float | None = None,
        secret: bytes | None = None,
    ) -> "Gate[K, V]": ...
    @overload
    @classmethod
    def open(
        cls,
        path: StrPath,
        lookup: Callable[[K], V | None],
        keys: KeysFunction,
        *,
        lookup_many: LookupMany[K] | None = None,
        error_rate: float | None = None,
        secret: bytes | None = None,
    ) -> "Gate[K, V]": ...
    @classmethod
    def open(
        cls,
        path: StrPath,
        lookup: Callable[[K], Any],
        keys: KeysFunction,
        *,
        lookup_many: LookupMany[K] | None = None,
        error_rate: float | None = None,
        secret: bytes | None = None,
    ) -> "Gate[K, V]":
        """One gate for all the processes of a machine, on a growing filter in the file `path`.

        One of them fills it from `keys()`, while the others ask the store; if it dies, another
        takes over. The store may change while nobody has the file open, so it is then filled again.
        """
        _require_function("lookup", lookup, "of a key")
        _require_function("keys", keys, "that reads all of the store's keys")
        given = {"error_rate": error_rate}
        open_filter = partial(GateFilter._open, os.path.abspath(path), given, secret)
        gate, screen = cls.__new__(cls), FileScreen(open_filter(), open_filter)
        try:
            gate._start(lookup, lookup_many, screen, keys)
        except BaseException:
            screen.close()
            raise
        return gate

    def _start(
        self,
        lookup: Callable[[K], Any],
        lookup_many: LookupMany[K] | None,
        screen: Screen,
        keys: "KeysFunction | None",
    ) -> None:
        self.stats = GateStats()
        self._lookup, self._lookup_many, self._screen = lookup, lookup_many, screen
        self._counting = threading.Lock()
        self._filler = Filler(screen, keys) if keys else None
        _gates.add(self)
        if self._filler:
            self._filler.start()
        elif screen.needs_fill:
            log.warning(
                "a Gate on a shared filter skips nothing until the filter is known to be "
                "complete; give it keys=, a function that reads all of the store's keys"
            )

    @property
    def filter(self) -> Any:
        """The filter in use."""
        return self._screen.filter

    def add(self, key: K) -> None:
        """Call it before the key is written to the store. If it raises, do not write."""
        self.update([key])

    def update(self, keys: Rows, *, skip_nulls: bool = False) -> None:
        """`add` for each key."""
        for chunk in rows.chunks(keys, skip_nulls=skip_nulls):
            self._screen.update(chunk)

    async def aadd(self, key: K) -> None:
        """`add`, without blocking the event loop on a filter in Redis."""
        await self.aupdate([key])

    async def aupdate(self, keys: Rows, *, skip_nulls: bool = False) -> None:
        """`aadd` for each key."""
        for chunk in rows.chunks(keys, skip_nulls=skip_nulls):
            await self._screen.aupdate(chunk)

    @contextmanager
    def adding(self, key: K) -> Iterator[None]:
        """Adds the key before and after a block that writes and commits it.

        However long the block takes, the key then survives the loss and refill of a shared filter.
        """
        self.add(key)
        try:
            yield
        finally:
            self.add(key)

    @asynccontextmanager
    async def aadding(self, key: K) -> AsyncIterator[None]:
        """`adding`, by way of `aadd`."""
        await self.aadd(key)
        try:
            yield
        finally:
            await self.aadd(key)

    def refill(self) -> None:
        """Reads the store's keys again now, as is needed after writes that went past the gate."""
        if not self._filler:
            raise TypeError("only a Gate whose keys= is a function can read them again")
        self._filler.fill(even_if_complete=True)

    async def arefill(self) -> None:
        """`refill` on another thread, for an asynchronous filter or `keys` too."""
        from asyncio import to_thread

        await to_thread(with_running_loop(self.refill))

    @overload
    def get(self, key: K) -> V | None: ...
    @overload
    def get(self, key: K, default: D) -> V | D: ...
    def get(self, key: K, default: Any = None) -> Any:
        """What the store holds for the key, or `default`."""
        if self._screen.rules_out(key) and not _is_like_a_row(key):
            with self._counting:
                self.stats.skipped += 1
            return default
        self._mend(in_background=False)
        return self._counted(plain(self._ask(key), "the look-up", "aget"), default)

    @overload
    async def aget(self, key: K) -> V | None: ...
    @overload
    async def aget(self, key: K, default: D) -> V | D: ...
    async def aget(self, key: K, default: Any = None) -> Any:
        """`get`, which awaits the look-up and a filter in Redis."""
        if not self._doubtful([key], [await self._screen.arules_out(key)])[0]:
            return default
        self._mend(in_background=True)
        return self._counted(await self._aask(key), default)

    @overload
    def get_many(self, keys: Keys) -> list[V | None]: ...
    @overload
    def get_many(self, keys: Keys, default: D) -> list[V | D]: ...
    def get_many(self, keys: Keys, default: Any = None) -> list[Any]:
        """`get` for each key, with at most one call of `lookup_many`."""
        listed = key_list(keys)
        places, asked = self._doubtful(listed, self._screen.rules_out_many(listed).tolist())
        self._mend(in_background=False)
        if asked and self._lookup_many:
            found = plain(self._lookup_many(asked), "the look-up", "aget_many")
        else:
            found = [plain(self._ask(key), "the look-up", "aget_many") for key in asked]
        return self._placed(_in_order(asked, found), places, len(listed), default)

    @overload
    async def aget_many(self, keys: Keys) -> list[V | None]: ...
    @overload
    async def aget_many(self, keys: Keys, default: D) -> list[V | D]: ...
    async def aget_many(self, keys: Keys, default: Any = None) -> list[Any]:
        """`get_many`, which awaits the look-ups and a filter in Redis."""
        listed = key_list(keys)
        ruled_out = await self._screen.arules_out_many(listed)
        places, asked = self._doubtful(listed, ruled_out.tolist())
        self._mend(in_background=True)
        if asked and self._lookup_many:
            found = await awaited(self._lookup_many(asked))
        else:
            found = [await self._aask(key) for key in asked]
        return self._placed(_in_order(asked, found), places, len(listed), default)

    def close(self) -> None:
        """Closes the file of a gate from `open`. A filter that was passed in stays open."""
        self._screen.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _mend(self, *, in_background: bool) -> None:
        if self._filler:
            self._filler.mend(in_background=in_background)

    def _ask(self, key: K) -> Any:
        try:
            return self._lookup(key)
        except KeyError:
            return None

    async def _aask(self, key: K) -> Any:
        try:
            return await awaited(self._lookup(key))
        except KeyError:
            return None

    def _doubtful(self, keys: list[Any], ruled_out: list[bool]) -> tuple[list[int], list[Any]]:
        """The positions of the keys that must be looked up, and those keys. The others are counted
        as skipped."""
        places = [
            place for place, key in enumerate(keys) if not ruled_out[place] or _is_like_a_row(key)
        ]
        with self._counting:
            self.stats.skipped += len(keys) - len(places)
        return places, [keys[place] for place in places]

    def _counted(self, value: Any, default: Any) -> Any:
        with self._counting:
            if value is None:
                self.stats.false_positives += 1
                return default
            self.stats.found += 1
            return value

    def _placed(self, values: list[Any], places: list[int], size: int, default: Any) -> list[Any]:
        answers = [default] * size
        for place, value in zip(places, values, strict=True):
            answers[place] = self._counted(value, default)
        return answers

    def __repr__(self) -> str:
        return f"Gate({self.filter!r}, {self.stats})"


def _is_like_a_row(key: object) -> bool:
    """`add` takes a tuple of one item for a row and adds the item, so the filter lacks the key."""
    return isinstance(key, tuple) and len(key) == 1


def _require_function(name: str, value: object, role: str) -> None:
    if not callable(value):
        raise TypeError(f"{name} must be a function {role}, not {type(value).__name__}")


def _screen(filter: Any, *, is_filled: bool) -> Screen:
    """The screen for this kind of filter. Only a private one needs `is_filled`: a shared filter
    records that itself."""
    forgets = hasattr(filter, "window") or getattr(filter, "ttl", None)
    if forgets or not hasattr(filter, "contains_many"):
        raise TypeError(
            f"a Gate needs a maybeset filter that never forgets, not this {type(filter).__name__}"
        )
    if not is_shared(filter):
        return PrivateScreen(filter, complete=is_filled)
    return (
        FileScreen(filter) if isinstance(filter, BloomFilter | GateFilter) else ServerScreen(filter)
    )


def is_shared(filter: object) -> bool:
    """Whether other processes write to the filter, so that a gate needs `keys` to trust it."""
    in_file = isinstance(filter, BloomFilter | GateFilter) and filter._file is not None
    return in_file or hasattr(filter, "begin_fill")


def _in_order(asked: list[Any], found: Any) -> list[Any]:
    values = list(map(found.get, asked) if isinstance(found, Mapping) else found)
    if len(values) != len(asked):
        raise ValueError(
            f"lookup_many gave {len(values)} values for {len(asked)} keys; "
            "return None for each absent key, or a dict of those found"
        )
    return values


_gates: "weakref.WeakSet[Gate[Any, Any]]" = weakref.WeakSet()


def _after_fork() -> None:
    for gate in list(_gates):
        gate._counting = threading.Lock()
        gate._screen.after_fork()
        if gate._filler:
            gate._filler.after_fork()


os.register_at_fork(after_in_child=_after_fork)
