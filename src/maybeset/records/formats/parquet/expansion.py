"""How many rows of a Parquet row group may be decoded at once, however far they expand."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from maybeset.records.contract import MOST_RECORD_BYTES
from maybeset.records.formats.arrow.ranges import Ranges
from maybeset.records.formats.parquet import page_headers
from maybeset.records.formats.parquet.footer import ColumnChunk
from maybeset.records.formats.parquet.page_headers import (
    DELTA_BYTE_ARRAY,
    DELTA_LENGTH_BYTE_ARRAY,
    DICTIONARY_ENCODINGS,
    Page,
)

MOST_READ_BYTES = 16 << 20
"""What one read may take if each of its rows is as long as the longest."""
# A read may take this much more from dictionaries that stay this small when they are expanded.
_MOST_EXPANDED_BYTES = 32 << 20
# Text packs about 4 to 1, and gzip cannot pass 1,032 to 1.
_MOST_RATIO = 500
_VALUE_BYTES, _LENGTH_BYTES = 8, 4
# Lists that pack no better than usual are not measured, so long ones may hide among short ones.
_MOST_ROWS_WITH_LISTS = 1024
_LIMIT = f"the limit of {MOST_RECORD_BYTES >> 20} MiB"


def require_no_bomb(what: str, packed_bytes: int, unpacked_bytes: int) -> None:
    if unpacked_bytes > max(MOST_RECORD_BYTES, _MOST_RATIO * packed_bytes):
        raise pa.ArrowInvalid(
            f"{packed_bytes:,} bytes of {what} unpack to {unpacked_bytes:,}, past {_LIMIT} and "
            f"{_MOST_RATIO} to 1; write it again in smaller pieces"
        )


def rows_per_read(
    stored: Ranges, rows: int, chunks: Sequence[tuple[Any, ColumnChunk]], target_bytes: int
) -> int:
    """Returns how many rows to decode at once. A decompression bomb raises ArrowInvalid.

    That many rows usually fill `target_bytes`, and at worst about MOST_READ_BYTES. All rows are
    read at once if they fill at most twice the target. Each of `chunks` comes with pyarrow's
    ColumnSchema.
    """
    columns = [_Column(stored, schema, chunk, rows) for schema, chunk in chunks]
    if not columns:
        return rows
    # A reader holds one page and the dictionary of every column.
    held = [page for column in columns for page in column.held]
    name = max(columns, key=lambda column: sum(map(_memory_bytes, column.held))).schema.path
    require_no_bomb(
        f"the pages of column {name}" + (" and others" if columns[1:] else ""),
        sum(page.packed_bytes for page in held),
        sum(map(_memory_bytes, held)),
    )
    for column in columns:
        column.measure_lists()
    usual = sum(column.usual_row_bytes for column in columns)
    step = target_bytes // (usual + 1) + 1
    step = rows if rows <= 2 * step else step  # Every read costs some work under the GIL.
    if any(column.schema.max_repetition_level for column in columns):
        step = min(step, _MOST_ROWS_WITH_LISTS)
    # Unpacking a page twice has a cost, so the columns that may expand most are looked at first.
    most, room_bytes = sum(column.most_row_bytes for column in columns), _MOST_EXPANDED_BYTES
    for column in sorted(columns, key=lambda column: -column.most_row_bytes):
        if step * most > MOST_READ_BYTES:
            most -= column.most_row_bytes
            room_bytes -= column.measure_copies(room_bytes)
            most += column.most_row_bytes
    if max(usual, *(column.longest_row_bytes for column in columns)) > MOST_RECORD_BYTES:
        raise pa.ArrowInvalid(f"a row is longer than {_LIMIT}")
    return max(1, min(step, MOST_READ_BYTES // (most + 1)))


def _cannot_expand(schema: Any, chunk: ColumnChunk) -> bool:
    """Returns True for one number a row in Snappy, which cannot pass 22 to 1, or uncompressed."""
    is_number = not schema.physical_type.endswith("BYTE_ARRAY")
    return is_number and not schema.max_repetition_level and chunk.codec in ("none", "snappy")


def _memory_bytes(page: Page) -> int:
    """Returns the memory for an open page, including any lengths or entries decoded at once."""
    eager = page.is_dictionary or page.encoding in (DELTA_BYTE_ARRAY, DELTA_LENGTH_BYTE_ARRAY)
    return page.unpacked_bytes + eager * _VALUE_BYTES * page.values


class _Column:
    """What the page headers of a column chunk tell of the memory that its rows take."""

    def __init__(self, stored: Ranges, schema: Any, chunk: ColumnChunk, rows: int) -> None:
        self._stored, self.schema = stored, schema
        every = [] if _cannot_expand(schema, chunk) else list(page_headers.pages(stored, chunk))
        dictionaries = [page for page in every if page.is_dictionary]
        data = [page for page in every if not page.is_dictionary]
        self.held = dictionaries + sorted(data, key=_memory_bytes)[-1:]
        self._width = max(_VALUE_BYTES, schema.length or 0)
        self._copying, entry_bytes = [], 0
        if schema.physical_type == "BYTE_ARRAY":
            self._copying = dictionaries + [p for p in data if p.encoding == DELTA_BYTE_ARRAY]
            entry_bytes = sum(page.unpacked_bytes // max(page.values, 1) for page in dictionaries)
        values = max(rows, sum(page.values for page in data))
        copies = sum(page.values for page in data if page.encoding in DICTIONARY_ENCODINGS)
        own_bytes = max(sum(page.unpacked_bytes for page in data), self._width * values)
        self.usual_row_bytes = (own_bytes + entry_bytes * copies) // rows
        self._values_per_row = -(-values // rows)
        self._data, self._expanded_bytes = data, self._width * values
        self.densest_bytes = max((p.unpacked_bytes // max(p.values, 1) for p in data), default=0)
        """A value's size, in the page where values are longest."""
        self.copy_bytes = max((page.unpacked_bytes for page in self._copying), default=0)
        """At least what any value takes from the dictionary, or from the value before it."""

    @property
    def most_row_bytes(self) -> int:
        return self._values_per_row * (max(self._width, self.densest_bytes) + self.copy_bytes)

    @property
    def longest_row_bytes(self) -> int:
        return max(self._values_per_row * self._width, self.copy_bytes + self.densest_bytes)

    def measure_lists(self) -> None:
        """Measures the longest row if the lists are suspiciously well compressed.

        Runs of nulls or of one value take next to no room, and may all lie in one row.
        """
        packed_bytes = sum(page.packed_bytes for page in self._data)
        is_suspect = self._expanded_bytes > max(MOST_READ_BYTES, _MOST_RATIO * packed_bytes)
        if self.schema.max_repetition_level and is_suspect:
            longest = page_headers.longest_row(self._stored, self._data, self.schema)
            self._values_per_row = max(self._values_per_row, longest)

    def measure_copies(self, room_bytes: int) -> int:
        """Tightens `copy_bytes`, and returns how much of `room_bytes` that has used.

        If all copies from the dictionary together fit in the room, `copy_bytes` becomes 0. That
        spares decompressing a dictionary of documents, which is all of the text.
        """
        users = [page for page in self._data if page.encoding in DICTIONARY_ENCODINGS]
        if len(self._copying) == 1 and (held := self._copying[0]).is_dictionary:
            allowed_uses = room_bytes // (held.unpacked_bytes + 1)
            entries = min(held.values, held.unpacked_bytes // _LENGTH_BYTES)
            if sum(page.values for page in users) <= allowed_uses * entries:
                uses = page_headers.most_uses(self._stored, users, entries, self.schema)
                if uses is not None and uses <= allowed_uses:
                    self.copy_bytes = 0
                    return uses * held.unpacked_bytes
        lengths = (page_headers.longest_copy(self._stored, p, self.schema) for p in self._copying)
        self.copy_bytes = max(lengths, default=0)
        return 0
