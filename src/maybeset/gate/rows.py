"""Turns what a user or a database driver gives into the keys that a gate's filter holds."""

import zlib
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np

from maybeset.core.keys import Key, Keys, batch, key_list
from maybeset.core.nulls import is_null, without_nulls

_CHUNK_KEYS = 8192
_PLAIN_TYPES = frozenset([str, bytes, int])

UNKNOWN: Any = object()
"""Stands for the canonical form of a key that has none, so that only the store can answer."""


class CanonicalKeys:
    """Applies a gate's `key` function, if it has one, to single keys, batches and cursors."""

    def __init__(self, function: Callable[[Any], Key] | None) -> None:
        self.function = function

    @property
    def name(self) -> str:
        """Tells most key functions apart, and is the same in every process of one program."""
        if self.function is None:
            return ""
        name: str = getattr(self.function, "__qualname__", type(self.function).__qualname__)
        if code := getattr(self.function, "__code__", None):
            constants = [each for each in code.co_consts if isinstance(each, str | bytes | int)]
            body = repr((code.co_code, code.co_names, constants))
            return f"{name} {zlib.crc32(body.encode()):08x}"
        return name

    def of_asked(self, key: Any) -> Any:
        """Returns the form in which the filter would hold a key that is looked up, or UNKNOWN."""
        if isinstance(key, tuple) and len(key) == 1:
            return UNKNOWN  # `chunks` takes this for a row, and gives the filter its cell.
        if self.function is None:
            return key
        try:
            return self.function(key)
        except Exception:
            return UNKNOWN  # Only the store knows whether it refuses such a key, or finds it.

    def leaves_unchanged(self, keys: list[Any]) -> bool:
        """Returns True only if `of_asked` would give back each of the keys. It is much faster."""
        return self.function is None and _PLAIN_TYPES.issuperset(map(type, keys))

    def as_list(self, keys: Any) -> list[Any]:
        """Returns the items of a batch. With a key function they may be dates or floats too."""
        if self.function and _numpy_kind(keys) in ("M", "m", "f", "b"):
            return list(keys)
        return key_list(keys)

    def chunks(self, keys: Any, *, skip_nulls: bool = False) -> Iterator[Keys]:
        """Yields batches of canonical keys, from keys or from rows.

        A row of one cell stands for that cell, and for no key if the cell is NULL.
        """
        if any(
            hasattr(keys, name) for name in ("dtype", "__arrow_c_stream__", "__arrow_c_array__")
        ):
            if _numpy_kind(keys) == "O":
                keys = keys.tolist()  # Such a column may hold rows.
            elif self.function:
                keys = self.as_list(keys)
            else:
                yield without_nulls(keys) if skip_nulls else keys
                return
        source: Any = batch(keys)
        rest = iter(source)
        while chunk := list(islice(rest, _CHUNK_KEYS)):
            if not _PLAIN_TYPES.issuperset(map(type, chunk)):
                chunk = [key for key in _keys_in(chunk) if not (skip_nulls and is_null(key))]
            yield list(map(self.function, chunk)) if self.function else chunk


async def in_lists(rows: AsyncIterable[Any]) -> AsyncIterator[list[Any]]:
    """Yields the rows in lists of a few thousand."""
    taken = []
    async for row in rows:
        taken.append(row)
        if len(taken) == _CHUNK_KEYS:
            yield taken
            taken = []
    yield taken


def _numpy_kind(keys: object) -> str | None:
    dtype = getattr(keys, "dtype", None)
    return dtype.kind if isinstance(dtype, np.dtype) else None


def _keys_in(rows: list[Any]) -> Iterator[Any]:
    for row in rows:
        cells = row if type(row) is tuple else _cells(row)
        if cells is None:
            yield row
        elif len(cells) != 1:
            yield cells
        elif cells[0] is not None:
            yield cells[0]


def _cells(row: Any) -> tuple[Any, ...] | None:
    """Returns a row's cells, or None if this is no row. The filter refuses it if it is no key."""
    if isinstance(row, str | bytes | bytearray | memoryview):
        return None
    if isinstance(row, Mapping):
        return tuple(row.values()) if len(row) == 1 else None
    if isinstance(row, list) and len(row) != 1:
        return None  # More likely a batch given to `add` than a composite key.
    return tuple(row) if isinstance(row, Sequence) else None
