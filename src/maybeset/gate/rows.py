"""A store's keys as its driver gives them: bare, or as the rows of a cursor."""

from collections.abc import AsyncIterable, AsyncIterator, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np

from maybeset.keys import Keys, batch
from maybeset.nulls import is_null, without_nulls

_CHUNK_KEYS = 8192
_PLAIN_TYPES = frozenset([str, bytes, int])


def chunks(keys: Any, *, skip_nulls: bool = False) -> Iterator[Keys]:
    """Batches of the keys. A row of one cell stands for that cell, and for no key if it is NULL."""
    if isinstance(kind := getattr(keys, "dtype", None), np.dtype) and kind.kind == "O":
        keys = keys.tolist()  # Such a column may hold rows.
    if any(hasattr(keys, name) for name in ("dtype", "__arrow_c_stream__", "__arrow_c_array__")):
        yield without_nulls(keys) if skip_nulls else keys
        return
    source: Any = batch(keys)
    rest = iter(source)
    while rows := list(islice(rest, _CHUNK_KEYS)):
        if _PLAIN_TYPES.issuperset(map(type, rows)):
            yield rows
        else:
            yield [key for key in _keys_in(rows) if not (skip_nulls and is_null(key))]


async def lists(rows: AsyncIterable[Any]) -> AsyncIterator[list[Any]]:
    taken = []
    async for row in rows:
        taken.append(row)
        if len(taken) == _CHUNK_KEYS:
            yield taken
            taken = []
    yield taken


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
    """None for what is no row, and so a key or the filter's to refuse."""
    if isinstance(row, str | bytes | bytearray | memoryview):
        return None
    if isinstance(row, Mapping):
        return tuple(row.values()) if len(row) == 1 else None
    if isinstance(row, list) and len(row) != 1:
        return None  # More likely a batch given to `add` than a composite key.
    return tuple(row) if isinstance(row, Sequence) else None
