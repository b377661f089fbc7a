"""Parquet: each row is a record. The output keeps the schema, metadata, codecs and row groups."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, BinaryIO

import pyarrow as pa

from maybeset.records.contract import Block, Writer
from maybeset.records.formats.arrow.columnar import ColumnarBlock, ColumnarFile, Rows
from maybeset.records.formats.arrow.pandas_index import RangeIndex
from maybeset.records.formats.arrow.ranges import Ranges, ranges_of
from maybeset.records.formats.buffers import BLOCK_BYTES
from maybeset.records.formats.parquet.reader import ParquetReader
from maybeset.records.formats.parquet.writer import ParquetWriter, require_types_kept


@dataclass
class Parquet(ColumnarFile):
    format_name = "Parquet"

    groups: range | None = None
    """The row groups that this part of the file covers."""

    @contextmanager
    def _opened(self) -> Iterator[ParquetReader]:
        with ranges_of(self) as stored, self.reporting():
            reader = ParquetReader(stored)
            reader.fit_int96(range(len(reader.footer)))
            yield reader

    def stored_index(self) -> RangeIndex | None:
        with ranges_of(self) as stored, self.reporting():
            return ParquetReader(stored).range_index()

    def blocks(self) -> Iterator[Block]:
        with self._opened() as reader:
            groups = self.groups or range(len(reader.footer))
            total = sum(reader.footer.row_group(group).rows for group in groups)
            done, stored_bytes = 0, self.size_bytes or 0
            index = self.index_to_keep(reader.range_index())
            try:
                for pieces, ends_group, size_bytes in _gather(reader, groups, index):
                    before = stored_bytes * done // total
                    done += sum(map(len, pieces))
                    share = stored_bytes * done // total - before
                    yield ColumnarBlock(self, pieces, ends_group, share, size_bytes)
            except (pa.ArrowException, OSError) as error:
                raise self.unusable(error, f", row {done + 1} or soon after") from error

    def require_writable(self) -> None:
        if self.remote:  # Its footer would cost several requests.
            return
        with ranges_of(self) as stored:
            try:
                reader = ParquetReader(stored)
            except (pa.ArrowException, OSError, UnicodeDecodeError):
                return  # Damage is reported in its turn, so that the files before it get done.
            with self.reporting("written"):
                require_types_kept(reader)

    def writer(self, sink: BinaryIO, *, compress: bool = True) -> Writer:
        with self._opened() as reader, self.reporting("written"):
            new = self.new_columns(reader.schema, self.index_to_keep(reader.range_index()))
            return ParquetWriter(sink, reader, self.options.compression_level, new)

    def split(self, target_bytes: int) -> list[Any]:
        if self.groups or (self.size_bytes or 0) <= target_bytes:
            return [self]
        parts, first, size = [], 0, 0
        with ranges_of(self) as stored, self.reporting():
            footer = ParquetReader(stored).footer
            for group in range(len(footer)):
                size += sum(chunk.end - chunk.start for chunk in footer.row_group(group).chunks)
                if size >= target_bytes or group + 1 == len(footer):
                    part = replace(self, groups=range(first, group + 1), size_bytes=size or 1)
                    parts.append(part)
                    first, size = group + 1, 0
        return parts or [self]

    def join(self, parts: Iterable[BinaryIO], sink: BinaryIO) -> None:
        writer = self.writer(sink)
        with self._opened() as original:
            unit = original.int96_unit
        for part in parts:
            reader = ParquetReader(Ranges(pa.PythonFile(part, "r")), unit)
            for pieces, ends_group, _ in _gather(reader, range(len(reader.footer))):
                writer.write(Rows(pa.concat_batches(pieces), ends_group))
        writer.finish()


def _gather(
    reader: ParquetReader, groups: range, index: RangeIndex | None = None
) -> Iterator[tuple[list[Any], bool, int]]:
    """Yields about a block of record batches, whether they end their row group, and their size."""
    row = reader.first_row(groups.start) if index else 0
    for group in groups:
        left, size, pieces = reader.footer.row_group(group).rows, 0, []
        for piece in reader.batches(group, None, BLOCK_BYTES):
            pieces.append(index.added_to(piece, row) if index else piece)
            row += len(piece)
            left, size = left - len(piece), size + piece.get_total_buffer_size()
            if 2 * size >= BLOCK_BYTES or not left:
                yield pieces, not left, size
                pieces, size = [], 0
