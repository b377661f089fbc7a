"""Rules row groups out by what their own file says: statistics and Bloom filters.

The footer is decoded here, because pyarrow's accessors abort the process on some damaged ones.
"""

import json
import os
import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import cache, cached_property
from typing import Any, Literal, NamedTuple

import pyarrow as pa

from maybeset._native import parquet as native
from maybeset.integrations.parquet.columns import ColumnFile
from maybeset.integrations.parquet.values import TypedKeys
from maybeset.records.texts import Texts

# A BloomFilterHeader in Thrift's compact encoding: the size as a varint, then three unions that
# each hold their first, empty member: split blocks, XXH64, no compression. Any other is not used.
_HEADER = re.compile(rb"\x15([\x80-\xff]{0,4}[\x00-\x7f])(?:\x1c\x1c\x00\x00){3}\x00")
_MAX_HEADER_BYTES = 19
_BLOCK_BYTES = 32
# Writers cut long strings in statistics, but not to under this length.
_UNCUT_BYTES = 12
# Field ids in parquet.thrift.
_ROW_GROUPS, _COLUMN_ORDERS = 4, 7  # FileMetaData
_COLUMNS = 1  # RowGroup
_META_DATA, _OFFSET_INDEX, _COLUMN_INDEX = 3, 4, 6  # ColumnChunk
_DATA_PAGE, _DICTIONARY_PAGE, _STATISTICS, _OFFSET, _LENGTH = 9, 11, 12, 14, 15  # ColumnMetaData
_MAX, _MIN = 5, 6  # Statistics
_ANY = -1
_UNITS = {"milliseconds": "ms", "microseconds": "us", "nanoseconds": "ns"}


class Encoding(NamedTuple):
    """How a file stores the column's values, which are integers here if `width` is not zero."""

    width: int = 0
    signed: bool = True
    order: Literal["little", "big"] = "little"

    def plain(self, value: Any) -> bytes:
        if not self.width:
            return bytes(value)
        return int(value % (1 << 8 * self.width)).to_bytes(self.width, self.order)

    def value(self, plain: bytes) -> Any:
        return int.from_bytes(plain, self.order, signed=self.signed) if self.width else plain


def _encoding(kind: pa.DataType, stored: Any) -> Encoding | None:
    """Returns how the file encodes values, or None if a value's stored bytes are uncertain."""
    width = {"INT32": 4, "INT64": 8}.get(stored.physical_type, 0)
    if pa.types.is_decimal(kind):
        if stored.physical_type == "FIXED_LEN_BYTE_ARRAY":
            return Encoding(stored.length, order="big")
    elif pa.types.is_timestamp(kind) or pa.types.is_time(kind):
        if _UNITS.get(json.loads(stored.logical_type.to_json()).get("timeUnit")) != kind.unit:
            return None
    elif not (pa.types.is_integer(kind) or pa.types.is_date32(kind)):
        is_bytes = stored.physical_type.endswith("BYTE_ARRAY") and not pa.types.is_floating(kind)
        return Encoding() if is_bytes else None
    return Encoding(width, not pa.types.is_unsigned_integer(kind)) if width else None


def _hashes(values: list[Any], encoding: Encoding) -> bytes:
    return native.sorted_hashes(Texts.from_list([encoding.plain(value) for value in values]))


class StoredKeys:
    """The keys as files store them, worked out once for all files that agree."""

    def __init__(self, keys: TypedKeys) -> None:
        self._keys = keys
        self.hashes = cache(lambda encoding: _hashes(self.ordered, encoding))

    @cached_property
    def ordered(self) -> list[Any]:
        values = self._keys.array.to_pylist()
        if pa.types.is_decimal(self._keys.kind):
            values = [int.from_bytes(value, "little", signed=True) for value in values]
        return sorted(values)


class Footer:
    def __init__(self, file: ColumnFile) -> None:
        assert file.leaf is not None
        self._file, self._leaf = file, file.leaf
        self._stored = file.reader.leaves[file.leaf]
        self._encoding = _encoding(file.kind, self._stored)
        self._start, self._raw = file.reader.footer.start, file.reader.footer.encoded
        self._chunks = self._decode({file.leaf: None})

    def _decode(self, columns: dict[int, Any]) -> dict[int, Any]:
        wanted = {_ROW_GROUPS: {_ANY: {_COLUMNS: columns}}, _COLUMN_ORDERS: {self._leaf: None}}
        try:
            return native.read_thrift(self._raw, wanted)
        except ValueError:
            return {}

    def may_hold(self, group: int, keys: StoredKeys) -> bool:
        """Returns False if the row group's statistics or Bloom filter rule out every key."""
        chunk = _at(self._chunks, _ROW_GROUPS, group, _COLUMNS, self._leaf, _META_DATA)
        if (encoding := self._encoding) is None:
            return True
        bounds = self._bounds(chunk, encoding)
        # Only the order that the type defines, the union's first member, is known here.
        if bounds and _at(self._chunks, _COLUMN_ORDERS, self._leaf) == {1: {}}:
            above = bisect_left(keys.ordered, bounds[0])
            if above == len(keys.ordered) or keys.ordered[above] > bounds[1]:
                return False
        if not (bitset := self._bitset(chunk)):
            return True
        if native.file_may_hold(self._file.fd, *bitset, keys.hashes(encoding)):
            return True
        # The minimum and maximum are values of the column, so they test the filter: one that lacks
        # them is blank, misplaced or hashed in another way, and is not trusted.
        return not all(
            native.file_may_hold(self._file.fd, *bitset, _hashes([bound], encoding))
            for bound in bounds
            if encoding.width or len(bound) < _UNCUT_BYTES or len(bound) == self._stored.length
        )

    @staticmethod
    def _bounds(chunk: Any, encoding: Encoding) -> tuple[Any, ...]:
        stored = [_at(chunk, _STATISTICS, field) for field in (_MIN, _MAX)]
        if not all(type(bound) is bytes and encoding.width in (0, len(bound)) for bound in stored):
            return ()
        low, high = map(encoding.value, stored)
        return (low, high) if low <= high else ()

    def _bitset(self, chunk: Any) -> tuple[int, int] | None:
        """Returns the offset and count of the filter's blocks, or None if header and footer
        disagree.
        """
        offset, length = _at(chunk, _OFFSET), _at(chunk, _LENGTH)
        if type(offset) is not int or not 0 < offset < self._start:
            return None
        if not (header := _HEADER.match(os.pread(self._file.fd, _MAX_HEADER_BYTES, offset))):
            return None
        zigzag = sum((byte & 0x7F) << 7 * i for i, byte in enumerate(header[1]))
        blocks, rest = divmod(zigzag, 2 * _BLOCK_BYTES)
        start = offset + header.end()
        end = start + blocks * _BLOCK_BYTES
        agreed = end in self._boundaries if length is None else end - offset == length
        return (start, blocks) if agreed and blocks and not rest else None

    @cached_property
    def _boundaries(self) -> set[int]:
        """The offsets at which anything in the file starts.

        Older footers give no length for a filter, but it must end at one of these.
        """
        inner = dict.fromkeys((_DATA_PAGE, _DICTIONARY_PAGE, _OFFSET))
        wanted = {_META_DATA: inner, _OFFSET_INDEX: None, _COLUMN_INDEX: None}
        return {self._start, *_integers(self._decode({_ANY: wanted}).get(_ROW_GROUPS))}


def _at(decoded: Any, *path: int) -> Any:
    for key in path:
        decoded = decoded.get(key) if isinstance(decoded, dict) else None
    return decoded


def _integers(decoded: object) -> Iterator[int]:
    if isinstance(decoded, int):
        yield decoded
    elif isinstance(decoded, dict):
        for item in decoded.values():
            yield from _integers(item)
