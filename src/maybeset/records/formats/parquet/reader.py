"""Opens a Parquet file for every command: with checksums verified, and in bounded memory."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from maybeset.records.formats.arrow.pandas_index import RangeIndex, range_index
from maybeset.records.formats.arrow.ranges import Ranges
from maybeset.records.formats.parquet.expansion import rows_per_read
from maybeset.records.formats.parquet.footer import FileMetadata

_CHECK_BYTES = 4 << 20


class ParquetReader:
    """Reads a Parquet file. Its calls raise ArrowException or OSError if it cannot be read.

    A *leaf* is a column as Parquet stores it: `user.id`, not `user`. Leaves are given by position.
    """

    def __init__(self, stored: Ranges, int96_unit: str = "ns") -> None:
        self.stored, self.footer = stored, FileMetadata(stored)
        self.file, self.int96_unit = self._open(int96_unit, None), int96_unit
        self.schema: pa.Schema = self.file.schema_arrow
        self.leaves: list[Any] = list(self.file.schema)
        self.int96_leaves = [n for n, c in enumerate(self.leaves) if c.physical_type == "INT96"]
        self._first_rows = [0]

    def _open(self, int96_unit: str, metadata: Any) -> Any:
        return pq.ParquetFile(
            self.stored.for_arrow,
            metadata=metadata,
            buffer_size=1 << 16,
            pre_buffer=False,
            coerce_int96_timestamp_unit=int96_unit,
            page_checksum_verification=True,
        )

    def range_index(self) -> RangeIndex | None:
        """The ids that pandas has left in the metadata, which are in no column of `schema`."""
        return range_index(self.schema, self.file.metadata.num_rows)

    def first_row(self, group: int) -> int:
        """The position in the file of a row group's first row, from 0."""
        while len(self._first_rows) <= group:
            earlier = self.footer.row_group(len(self._first_rows) - 1)
            self._first_rows.append(self._first_rows[-1] + earlier.rows)
        return self._first_rows[group]

    def fit_int96(self, groups: Iterable[int]) -> None:
        """Changes INT96 timestamps in `schema` to microseconds, if these row groups have one that
        nanoseconds would wrap around, such as 9999-12-31. Call it before reading them."""
        if not self.int96_leaves or self.int96_unit == "us":
            return
        fine, coarse = (self._open(unit, self.file.metadata) for unit in ("ns", "us"))
        far = exact = None
        for group in groups:
            for leaf in self.int96_leaves:
                both = (self._read(file, group, [leaf], _CHECK_BYTES) for file in (fine, coarse))
                for nanos, micros in zip(
                    *(map(_timestamp_integers, rows) for rows in both), strict=True
                ):
                    if (nanos // 1000 != micros).any():
                        far = self.leaves[leaf].path
                    if (nanos != micros * 1000).any():  # Both sides wrap alike.
                        exact = self.leaves[leaf].path
        if far and exact:
            raise pa.ArrowInvalid(
                f"column {far} has a date outside the years 1678 to 2261 and column {exact} has "
                "nanoseconds, which no one unit can hold; write them with microseconds"
            )
        if far:
            self.file, self.schema, self.int96_unit = coarse, coarse.schema_arrow, "us"

    def batches(
        self, group: int, leaves: Sequence[int] | None, target_bytes: int, *, threads: bool = False
    ) -> Iterator[Any]:
        """Yields a row group's record batches, of about that size. None for `leaves` means all."""
        chosen = range(len(self.leaves)) if leaves is None else leaves
        return self._read(self.file, group, chosen, target_bytes, threads)

    def _read(
        self, file: Any, group: int, leaves: Sequence[int], target_bytes: int, threads: bool = False
    ) -> Iterator[Any]:
        left, every = self.footer.row_group(group)
        if len(every) != len(self.leaves):
            raise pa.ArrowInvalid("a row group does not hold the columns that the footer says")
        if not left:
            return
        chunks = [every[leaf] for leaf in leaves]
        if chunks:
            self.stored.expect(min(c.start for c in chunks), max(c.end for c in chunks))
        described = [(self.leaves[leaf], every[leaf]) for leaf in leaves]
        step = rows_per_read(self.stored, left, described, target_bytes)
        batches = file.reader.iter_batches(step, [group], leaves, use_threads=threads)
        if step >= left:  # So that its pages are freed before the rows are used.
            batches = chain(list(islice(batches, 2)), batches)
        for rows in batches:
            left -= len(rows)
            yield rows
        if left:
            raise pa.ArrowInvalid("a row group does not hold the rows that the footer says")


def _timestamp_integers(rows: Any) -> Any:
    """Returns the stored integers of a batch's one timestamp leaf, without its nulls."""
    values = rows.column(0)
    while values.type.num_fields:
        values = values.field(0) if pa.types.is_struct(values.type) else values.values
    values = values.drop_null()
    return np.frombuffer(values.buffers()[1] or b"", np.int64, len(values), 8 * values.offset)
