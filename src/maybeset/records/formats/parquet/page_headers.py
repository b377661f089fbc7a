"""The pages of a Parquet column chunk. Their headers, not the footer, decide what is unpacked."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from maybeset._native import parquet as native
from maybeset.records.formats.arrow.ranges import Ranges
from maybeset.records.formats.parquet.footer import ColumnChunk, counts, decode

DELTA_LENGTH_BYTE_ARRAY, DELTA_BYTE_ARRAY = 6, 7
DICTIONARY_ENCODINGS = (2, 8)
# Field ids in parquet.thrift.
_TYPE, _UNPACKED, _PACKED, _CRC = 1, 2, 3, 4  # PageHeader
_VALUES, _ENCODING = 1, 2  # DataPageHeader and DictionaryPageHeader
_V2_ENCODING, _DEFINITION_BYTES, _REPETITION_BYTES, _IS_PACKED = 4, 5, 6, 7  # DataPageHeaderV2
_DATA, _DICTIONARY, _DATA_V2 = 0, 2, 3  # PageType
_DETAILS = {_DATA: 5, _DICTIONARY: 7, _DATA_V2: 8}
_WANTED = dict.fromkeys([_TYPE, _UNPACKED, _PACKED, _CRC, *_DETAILS.values()])
_UNPACKABLE = ("none", "snappy", "gzip", "brotli", "zstd", "lz4_raw")
# Statistics can make a header long. The last size is pyarrow's own limit.
_HEADER_BYTES = (1 << 10, 1 << 16, 16 << 20)


class Page(NamedTuple):
    is_dictionary: bool
    encoding: int
    values: int
    start: int
    packed_bytes: int
    unpacked_bytes: int
    has_checksum: bool
    level_bytes: int | None
    """In a version 2 page, the size of the levels before the values, which are never compressed."""
    codec: str


def pages(stored: Ranges, chunk: ColumnChunk) -> Iterator[Page]:
    """Yields the pages that a reader would decompress. A damaged header raises ArrowInvalid."""
    at, left = chunk.start, chunk.values
    while left > 0:
        encoded = _header(stored, at)
        header = decode(encoded, _WANTED)
        kind, unpacked, packed = counts(header, _TYPE, _UNPACKED, _PACKED)
        start = at + len(encoded)
        if (at := start + packed) > stored.size_bytes:
            raise pa.ArrowInvalid("a page ends after the file does")
        if kind not in _DETAILS:
            continue
        details: Any = header.get(_DETAILS[kind])
        values, encoding = counts(details, _VALUES, _V2_ENCODING if kind == _DATA_V2 else _ENCODING)
        levels, codec = None, chunk.codec
        if kind == _DATA_V2:
            levels = sum(counts(details, _DEFINITION_BYTES, _REPETITION_BYTES))
            codec = codec if details.get(_IS_PACKED, True) else "none"
        if codec == "none":
            unpacked = packed
        is_dictionary, checked = kind == _DICTIONARY, _CRC in header
        left -= 0 if is_dictionary else values
        yield Page(is_dictionary, encoding, values, start, packed, unpacked, checked, levels, codec)


def _header(stored: Ranges, at: int) -> bytes:
    for size_bytes in _HEADER_BYTES:
        head = stored.read_at(at, size_bytes)
        try:
            return head[: native.thrift_size(head)]
        except ValueError:
            continue
    raise pa.ArrowInvalid("a page's header is damaged")


def longest_copy(stored: Ranges, page: Page, column: Any) -> int:
    """Returns the most bytes that one value copies from elsewhere, by decompressing the page.

    That is a dictionary's longest entry, or the longest prefix in a DELTA_BYTE_ARRAY page. `column`
    is pyarrow's ColumnSchema.
    """
    if page.codec not in _UNPACKABLE:
        return page.unpacked_bytes
    body = _unpacked(stored, page)
    try:
        if page.is_dictionary:
            return native.longest_entry(body)
        body = _after_levels(body, page, column)
        return native.longest_prefix(body, page.values) if body else 0
    except ValueError as error:
        raise pa.ArrowInvalid(str(error)) from error


def most_uses(stored: Ranges, data: Iterable[Page], entries: int, column: Any) -> int | None:
    """Returns an upper bound on how often the pages use one dictionary entry, or None if unknown.

    It decompresses the pages, but not the dictionary.
    """
    uses = np.zeros(entries, np.uint64)
    for page in data:
        if page.codec not in _UNPACKABLE:
            return None
        indexes = _after_levels(_unpacked(stored, page), page, column)
        if not native.count_uses(indexes, page.values, uses):
            return None
    return int(uses.max(initial=0))


def _after_levels(body: memoryview, page: Page, column: Any) -> memoryview:
    if page.level_bytes is None:
        for _ in filter(None, (column.max_repetition_level, column.max_definition_level)):
            body = body[4 + int.from_bytes(body[:4], "little") :]
    return body


def longest_row(stored: Ranges, data: Iterable[Page], column: Any) -> int:
    """Returns the most values in one row of a list column. It may decompress the pages."""
    longest = last = 0
    for page in data:
        if page.level_bytes is not None:
            levels: Any = stored.read_at(page.start, page.level_bytes)
        elif page.codec in _UNPACKABLE:
            levels = _unpacked(stored, page)[4:]
        else:
            continue
        width = column.max_repetition_level.bit_length()
        try:
            here, last = native.row_lengths(levels, page.values, width, last)
        except (ValueError, OverflowError) as error:
            raise pa.ArrowInvalid(str(error)) from error
        longest = max(longest, here)
    return longest


def _unpacked(stored: Ranges, page: Page) -> memoryview:
    """Returns the page's decompressed body which, in version 2, excludes the levels."""
    skipped = page.level_bytes or 0
    body = stored.read_at(page.start + skipped, page.packed_bytes - skipped)
    if body and page.unpacked_bytes > skipped and page.codec != "none":
        body = pa.Codec(page.codec).decompress(body, page.unpacked_bytes - skipped)
    return memoryview(body).cast("B")
