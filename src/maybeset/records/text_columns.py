"""A caller's list or column of texts, as `Texts` of a size that suits one thread."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from maybeset.records.formats.arrow.data_types import TEXT_TYPES
from maybeset.records.texts import Indexes, Texts

PIECE_BYTES = 2 << 20
PIECE_TEXTS = 4096


def pieces(column: Any) -> Iterator[Texts]:
    """Yields the column in pieces, after checking that all of it is text.

    A missing value is empty.
    """
    if isinstance(column, str | bytes):
        raise TypeError(f"a {type(column).__name__} is one text, not a batch; pass [text]")
    if isinstance(column, dict) or hasattr(type(column), "columns"):
        raise TypeError("a table is not a batch of texts; pass one of its columns")
    if isinstance(getattr(column, "dtype", None), np.dtype):
        return _object_pieces(column.tolist())
    if hasattr(column, "__arrow_c_stream__"):
        return _arrow_pieces(pa.chunked_array(column))
    if hasattr(column, "__arrow_c_array__"):
        return _arrow_pieces(pa.chunked_array([pa.array(column)]))
    return _object_pieces(list(column))


def _slices(offsets: Indexes) -> Iterator[slice]:
    start = 0
    while start < len(offsets) - 1:
        full = int(np.searchsorted(offsets, offsets[start] + PIECE_BYTES))
        end = min(full, start + PIECE_TEXTS, len(offsets) - 1)
        yield slice(start, end)
        start = end


def _object_pieces(items: list[Any]) -> Iterator[Texts]:
    if not set(map(type, items)) <= {str, bytes}:
        items = [_text_of(item, position) for position, item in enumerate(items)]
    offsets = np.zeros(len(items) + 1, np.int64)
    np.cumsum(np.fromiter(map(len, items), np.int64, len(items)), out=offsets[1:])
    return (_encoded(items[piece]) for piece in _slices(offsets))


def _text_of(item: object, position: int) -> str | bytes:
    if isinstance(item, str | bytes):
        return item
    if item is None or (isinstance(item, float) and math.isnan(item)):
        return b""
    raise TypeError(f"at position {position}: a text is str or bytes, not {type(item).__name__}")


def _encoded(items: list[str | bytes]) -> Texts:
    return Texts.from_list(
        [item.encode("utf-8", "surrogatepass") if isinstance(item, str) else item for item in items]
    )


def holds_texts(column: pa.ChunkedArray) -> bool:
    kind = column.type
    return (kind.value_type if pa.types.is_dictionary(kind) else kind) in (*TEXT_TYPES, pa.null())


def _arrow_pieces(column: pa.ChunkedArray) -> Iterator[Texts]:
    if not holds_texts(column):
        held = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
        raise TypeError(f"a column of texts holds strings or bytes, not {held}")
    return (piece for chunk in column.chunks if len(chunk) for piece in _chunk_pieces(chunk))


def _chunk_pieces(chunk: pa.Array) -> Iterator[Texts]:
    if pa.types.is_dictionary(chunk.type):
        chunk = chunk.dictionary.cast(pa.large_binary()).take(chunk.indices)
    chunk = chunk.cast(pa.large_binary())
    if chunk.null_count:
        chunk = chunk.fill_null(b"")
    _, offset_bytes, data = chunk.buffers()
    offsets = np.frombuffer(offset_bytes, np.int64, len(chunk) + 1, 8 * chunk.offset)
    texts = Texts.from_offsets(data or b"", offsets)
    return map(texts.take, _slices(offsets))
