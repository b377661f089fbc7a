"""A filter in front of a slow look-up."""

import inspect
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from maybeset.errors import FilterFullError
from maybeset.filters.bitset import BitsetFilter
from maybeset.filters.scalable import ScalableBloomFilter
from maybeset.keys import Key, Keys, Mask, batch, key_list
from maybeset.structure import Structure


class KeyFilter(Protocol):
    """Any filter of maybeset's, or a SeenSet."""

    def __contains__(self, key: Key, /) -> bool: ...
    def contains_many(self, keys: Keys, /) -> Mask: ...


@dataclass
class GateStats:
    skipped: int = 0
    """Keys that the filter ruled out."""
    found: int = 0
    false_positives: int = 0
    """Keys that were looked up in vain."""


class Gate:
    """Answers as the store behind `lookup` does, without asking it for most absent keys.

    That holds so long as the filter knows each key of the store. Give either the store's `keys`,
    which go into a growing filter with `error_rate`, or a `filter` that all writers share, and call
    `add` before each write. With a full filter it skips nothing, or if that is in Redis, `add`
    raises FilterFullError.

    `lookup(key)` returns None or raises KeyError for an absent key. `lookup_many(keys)`, if given,
    serves batches: it returns a value or None for each key, or a mapping of the keys found.
    """

    def __init__(
        self,
        lookup: Callable[[Any], Any],
        keys: "Keys | None" = None,
        *,
        filter: KeyFilter | None = None,
        lookup_many: Callable[[list[Any]], Any] | None = None,
        error_rate: float | None = None,
    ) -> None:
        if not callable(lookup):
            raise TypeError(f"lookup must be a function of a key, not {type(lookup).__name__}")
        if filter is None and keys is not None:
            filter = ScalableBloomFilter(error_rate=0.01 if error_rate is None else error_rate)
            filter.update(keys if _is_column(keys) else _with_bare_cells(batch(keys)))
        elif filter is None or keys is not None:
            raise TypeError(
                "a Gate must know what its store holds: give either keys=, all of the store's "
                "keys ([] if it is empty), or filter=, one that all its writers share"
            )
        elif error_rate is not None:
            raise TypeError("error_rate goes with keys=; a filter has its own")
        elif not hasattr(filter, "contains_many") or hasattr(filter, "window"):
            raise TypeError(
                f"a Gate needs a maybeset filter that never forgets, not a {type(filter).__name__}"
            )
        self.filter = filter
        self.stats = GateStats()
        self._lookup, self._lookup_many = lookup, lookup_many
        self._lacks_keys = _fullness_test(filter)
        self._counting = threading.Lock()

    def add(self, key: Key) -> None:
        """Call it before the key is written to the store, so no reader can miss the key."""
        self.update([key])

    def update(self, keys: Keys) -> None:
        """`add` for each key."""
        if not hasattr(self.filter, "update"):
            raise TypeError(f"a {type(self.filter).__name__} takes no more keys")
        try:
            self.filter.update(keys)
        except FilterFullError:
            if not isinstance(self.filter, Structure):
                # Its other readers could not tell, so the write must not happen.
                raise
            vars(self.filter)["_refused_a_key"] = True

    def get(self, key: Key, default: Any = None) -> Any:
        if self._skips(key):
            return default
        return self._counted(_plain(self._ask(key), "aget"), default)

    async def aget(self, key: Key, default: Any = None) -> Any:
        """`get`, for a look-up that returns an awaitable."""
        if self._skips(key):
            return default
        return self._counted(await self._aask(key), default)

    def get_many(self, keys: Keys, default: Any = None) -> list[Any]:
        """`get` for each key, with at most one call of `lookup_many`."""
        listed = key_list(keys)
        places, asked = self._doubtful(listed)
        if asked and self._lookup_many:
            found = _plain(self._lookup_many(asked), "aget_many")
        else:
            found = [_plain(self._ask(key), "aget_many") for key in asked]
        return self._placed(_in_order(asked, found), places, len(listed), default)

    async def aget_many(self, keys: Keys, default: Any = None) -> list[Any]:
        """`get_many`, for look-ups that return awaitables."""
        listed = key_list(keys)
        places, asked = self._doubtful(listed)
        if asked and self._lookup_many:
            found = await _awaited(self._lookup_many(asked))
        else:
            found = [await self._aask(key) for key in asked]
        return self._placed(_in_order(asked, found), places, len(listed), default)

    def _ask(self, key: Key) -> Any:
        try:
            return self._lookup(key)
        except KeyError:
            return None

    async def _aask(self, key: Key) -> Any:
        try:
            return await _awaited(self._lookup(key))
        except KeyError:
            return None

    def _skips(self, key: Key) -> bool:
        if key in self.filter or self._lacks_keys():
            return False
        with self._counting:
            self.stats.skipped += 1
        return True

    def _doubtful(self, keys: list[Any]) -> tuple[list[int], list[Any]]:
        """The keys that must be looked up, after their positions."""
        places = np.flatnonzero(self.filter.contains_many(keys) | self._lacks_keys()).tolist()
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


def _is_column(keys: object) -> bool:
    return any(hasattr(keys, name) for name in ("dtype", "__arrow_c_stream__", "__arrow_c_array__"))


def _with_bare_cells(keys: Any) -> Iterator[Any]:
    """A database cursor gives each key as a row of one cell, which would be another key."""
    for key in keys:
        yield key
        if isinstance(key, tuple) and len(key) == 1:
            yield key[0]


def _fullness_test(filter: KeyFilter) -> Callable[[], bool]:
    """Tells whether the filter may have refused a key that the store now holds."""
    if isinstance(filter, BitsetFilter):
        # The count is part of the filter, so this sees other processes' and earlier runs' adds.
        added, limit = filter._layout.sections[0].data.cast("Q"), filter._params["limit"]
        return lambda: bool(added[0] >= limit)
    return lambda: getattr(filter, "_refused_a_key", False)


def _plain(value: Any, instead: str) -> Any:
    if hasattr(type(value), "__await__"):
        if inspect.iscoroutine(value):
            value.close()
        raise TypeError(f"the look-up is asynchronous; use await gate.{instead}(...)")
    return value


async def _awaited(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value


def _in_order(asked: list[Any], found: Any) -> list[Any]:
    values = list(map(found.get, asked) if isinstance(found, Mapping) else found)
    if len(values) != len(asked):
        raise ValueError(
            f"lookup_many gave {len(values)} values for {len(asked)} keys; "
            "return None for each absent key, or a dict of those found"
        )
    return values
