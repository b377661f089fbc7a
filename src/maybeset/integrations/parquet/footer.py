"""Rules row groups out by what their own file says: statistics and Bloom filters."""

import json
import os
import re
from bisect import bisect_left
from functools import cache, cached_property
from typing import Any, NamedTuple

import pyarrow as pa

from maybeset._native import parquet as native
from maybeset.corpus.texts import Texts
from maybeset.integrations.parquet.columns import ColumnFile
from maybeset.integrations.parquet.values import TypedKeys

# A BloomFilterHeader in Thrift's compact encoding: the size as a varint, then three unions that
# each hold their first, empty member: split blocks, XXH64, no compression. Any other is not used.
_HEADER = re.compile(rb"\x15([\x80-\xff]{0,4}[\x00-\x7f])(?:\x1c\x1c\x00\x00){3}\x00")
_MAX_HEADER_BYTES = 19
_BLOCK_BYTES = 32
# Writers cut long strings in statistics, but not to under this length.
_UNCUT_BYTES = 12
_UNITS = {"milliseconds": "ms", "microseconds": "us", "nanoseconds": "ns"}


class Encoding(NamedTuple):
    """How a file stores the column's values, which are integers here if `width` is not zero."""

    width: int = 0
    signed: bool = True
    big_endian: bool = False

    def plain(self, value: Any) -> bytes:
        if not self.width:
            return bytes(value)
        wrapped: int = value % (1 << 8 * self.width)
        return wrapped.to_bytes(self.width, "big" if self.big_endian else "little")

    def value(self, statistic: Any) -> Any:
        if self.big_endian:
            return int.from_bytes(statistic, "big", signed=True)
        return statistic if self.signed else statistic % (1 << 8 * self.width)


def _encoding(kind: pa.DataType, stored: Any) -> Encoding | None:
    """None where the stored bytes do not follow from a value for certain."""
    width = {"INT32": 4, "INT64": 8}.get(stored.physical_type, 0)
    if pa.types.is_decimal(kind):
        if stored.physical_type == "FIXED_LEN_BYTE_ARRAY":
            return Encoding(stored.length, big_endian=True)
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
        self._file = file
        self._stored = file.metadata.schema.column(file.leaf)
        self._encoding = _encoding(file.kind, self._stored)

    def may_hold(self, group: int, keys: StoredKeys) -> bool:
        """False is certain, so far as the file agrees with itself."""
        if (encoding := self._encoding) is None:
            return True
        chunk = self._file.metadata.row_group(group).column(self._file.leaf)
        bounds = self._bounds(chunk, encoding)
        if bounds:
            above = bisect_left(keys.ordered, bounds[0])
            if above == len(keys.ordered) or keys.ordered[above] > bounds[1]:
                return False
        if not (bitset := self._bitset(chunk)):
            return True
        if native.file_may_hold(self._file.fd, *bitset, keys.hashes(encoding)):
            return True
        # The bounds are values of the column. A filter that denies one is blank, misplaced, or
        # was hashed in another way.
        return not all(
            native.file_may_hold(self._file.fd, *bitset, _hashes([bound], encoding))
            for bound in bounds
            if encoding.width or len(bound) < _UNCUT_BYTES or len(bound) == self._stored.length
        )

    @staticmethod
    def _bounds(chunk: Any, encoding: Encoding) -> tuple[Any, ...]:
        statistics = chunk.statistics
        if statistics is None or not statistics.has_min_max:
            return ()
        low, high = encoding.value(statistics.min_raw), encoding.value(statistics.max_raw)
        return (low, high) if low <= high else ()

    def _bitset(self, chunk: Any) -> tuple[int, int] | None:
        """Where the filter's blocks start and how many there are, if header and footer agree."""
        offset, length = chunk.bloom_filter_offset, chunk.bloom_filter_length
        if offset is None or not 0 < offset < self._file.status.st_size:
            return None
        if not (header := _HEADER.match(os.pread(self._file.fd, _MAX_HEADER_BYTES, offset))):
            return None
        zigzag = sum((byte & 0x7F) << 7 * i for i, byte in enumerate(header[1]))
        blocks, rest = divmod(zigzag, 2 * _BLOCK_BYTES)
        start = offset + header.end()
        end = start + blocks * _BLOCK_BYTES
        agreed = end in self._boundaries if length is None else end == offset + length
        return (start, blocks) if agreed and blocks and not rest else None

    @cached_property
    def _boundaries(self) -> set[int]:
        """Older footers give no length, but a filter ends where something else starts."""
        metadata = self._file.metadata
        starts = {self._file.status.st_size - 8 - metadata.serialized_size}
        for group in map(metadata.row_group, range(metadata.num_row_groups)):
            for chunk in map(group.column, range(group.num_columns)):
                starts.add(chunk.bloom_filter_offset)
                starts.add(chunk.dictionary_page_offset or chunk.data_page_offset)
        return starts
