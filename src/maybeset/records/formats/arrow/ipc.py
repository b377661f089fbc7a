"""Arrow IPC, as a file (Feather) or a stream. The output keeps the form, schema and codec."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from maybeset.core.keys import Mask
from maybeset.records import fields
from maybeset.records.contract import Block, Writer
from maybeset.records.formats.arrow import added_columns, ipc_headers, pandas_index, record_batches
from maybeset.records.formats.arrow.columnar import ColumnarBlock, ColumnarFile, Rows
from maybeset.records.formats.arrow.data_types import with_leaves, without_view
from maybeset.records.formats.arrow.output import ArrowSink, level_for
from maybeset.records.formats.arrow.ranges import Ranges, ranges_of
from maybeset.records.formats.buffers import BLOCK_BYTES
from maybeset.records.texts import Indexes


@dataclass
class ArrowIpc(ColumnarFile):
    format_name = "Arrow"

    def stored_index(self) -> pandas_index.RangeIndex | None:
        with ranges_of(self) as stored, self.reporting():
            return _range_index(stored)

    def blocks(self) -> Iterator[Block]:
        with ranges_of(self) as stored, self.reporting():
            done_bytes, done_rows, waiting = 0, 0, None
            index = self.index_to_keep(_range_index(stored))
            for rows, end in _batches(stored):
                rows.validate(full=True)
                if index:
                    rows = index.added_to(rows, done_rows)
                done_rows += len(rows)
                cuts, sizes = _cuts(rows)
                for (first, last), size_bytes in zip(pairwise(cuts), sizes, strict=True):
                    if waiting:
                        yield waiting
                    share = max(end - done_bytes, 0) * (last - first) // (len(rows) - first)
                    done_bytes += share
                    waiting = ColumnarBlock(self, [rows[first:last]], True, share, size_bytes)
            if waiting:
                waiting.input_bytes += stored.size_bytes - done_bytes
                yield waiting

    def remaining(self, rows: Any, keep: Mask, edits: Mapping[int, bytes]) -> Any:
        rows = super().remaining(rows, keep, edits)
        for at, field in enumerate(() if self.options.writes_only_checked else rows.schema):
            # A view's buffers are written whole, with the text of other and removed rows.
            if (plain := with_leaves(field.type, without_view)) != field.type:
                with record_batches.naming_column(field):
                    rows = rows.set_column(at, field, rows.column(at).cast(plain).cast(field.type))
        return rows

    def writer(self, sink: BinaryIO, *, compress: bool = True) -> Writer:
        with ranges_of(self) as stored, self.reporting():
            codec = next((header.codec for header in ipc_headers.batch_headers(stored)), None)
            level = codec and level_for(codec, self.options.compression_level)
            schema, is_file = _reader(stored).schema, ipc_headers.is_file_form(stored)
            new = self.new_columns(schema, self.index_to_keep(_range_index(stored)))
        schema = added_columns.widened(self.name, schema, new)
        pruned = self.pruned_columns(schema)
        return _Writer(self, sink, schema, codec and pa.Codec(codec, level), is_file, pruned)


def _reader(stored: Ranges) -> Any:
    options = pa.ipc.IpcReadOptions(use_threads=False)
    opener = pa.ipc.open_file if ipc_headers.is_file_form(stored) else pa.ipc.open_stream
    stored.for_arrow.seek(0)
    return opener(stored.for_arrow, options=options)


def _range_index(stored: Ranges) -> pandas_index.RangeIndex | None:
    headers = ipc_headers.batch_headers(stored)
    # The first header is read before the schema, as it gives the clearer error for a damaged file.
    first = next(headers, None)
    schema = _reader(stored).schema
    if not first or pandas_index.METADATA_KEY not in (schema.metadata or {}):
        return None
    return pandas_index.range_index(schema, first.rows + sum(header.rows for header in headers))


def _batches(stored: Ranges) -> Iterator[tuple[Any, int]]:
    """Yields each record batch with the file offset at which it ends."""
    # All are checked first, so that a cut file is refused before any work on it.
    headers = list(ipc_headers.batch_headers(stored))
    is_file, reader = ipc_headers.is_file_form(stored), _reader(stored)
    for number, header in enumerate(headers):
        stored.expect(header.start, header.end)
        try:
            rows = reader.get_batch(number) if is_file else reader.read_next_batch()
        except (pa.ArrowException, OSError) as error:
            # pyarrow writes a dictionary of a dictionary, and then fails without naming it.
            if names := [f.name for f in reader.schema if "dictionary<" in str(f.type)]:
                raise pa.ArrowInvalid(
                    f"{str(error).rstrip('.')}; it is damaged, or the column "
                    f"{fields.listing(names)} holds a dictionary of a dictionary, "
                    "which must be decoded first"
                ) from error
            raise
        yield rows, header.end


def _cuts(rows: Any) -> tuple[list[int], list[int]]:
    """Returns the rows at which blocks start and end, and the size of each block."""
    if not len(rows):
        return [], []
    ends = _running(sum(map(_expanded_bytes, rows.columns), np.ones(len(rows), np.int64)))
    cuts = [0, *(np.flatnonzero(np.diff(ends[:-1] // BLOCK_BYTES)) + 1).tolist(), len(rows)]
    return cuts, np.diff(ends[cuts]).tolist()


def _running(sizes: Indexes) -> Indexes:
    return np.concatenate([[0], np.cumsum(sizes)])


def _expanded_bytes(array: Any) -> Any:
    """Estimates each value's size with dictionaries and views expanded, or one size for all."""
    kind = array.type
    if isinstance(kind, pa.BaseExtensionType):
        return _expanded_bytes(array.storage)
    if not len(array):
        return 0
    if pa.types.is_dictionary(kind):
        entries = np.broadcast_to(_expanded_bytes(array.dictionary), len(array.dictionary) or 1)
        return entries.take(_integers(array.indices), mode="clip")
    if without_view(kind) != kind:
        views = np.frombuffer(array.buffers()[1], np.uint32, 4 * len(array), 16 * array.offset)
        return views[::4].astype(np.int64)
    if kind in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
        return _integers(pc.binary_length(array)).astype(np.int64)
    if pa.types.is_struct(kind):
        return sum(_expanded_bytes(array.field(at)) for at in range(kind.num_fields))
    if isinstance(array, pa.ListArray | pa.LargeListArray):
        items, offsets = _expanded_bytes(array.values), _integers(array.offsets).astype(np.int64)
        return np.diff(_running(items)[offsets] if np.ndim(items) else items * offsets)
    return array.get_total_buffer_size() // len(array)


def _integers(array: Any) -> Any:
    """Returns the array's integers, which are undefined for nulls.

    `to_numpy` would import pandas.
    """
    kind = np.dtype(str(array.type))
    return np.frombuffer(array.buffers()[1], kind, len(array), kind.itemsize * array.offset)


class _Writer:
    def __init__(
        self,
        source: ArrowIpc,
        sink: BinaryIO,
        schema: Any,
        codec: Any,
        is_file: bool,
        pruned: list[int],
    ) -> None:
        """`pruned` are the columns whose dictionaries differ from batch to batch."""
        self._source, self._pruned = source, pruned
        self._sink, self._spool = sink, ArrowSink()
        # The file form has one dictionary for a column, which is known only at the end.
        self._held: list[Any] | None = [] if is_file and pruned else None
        options = pa.ipc.IpcWriteOptions(compression=codec, use_threads=False)
        opener = pa.ipc.new_file if is_file else pa.ipc.new_stream
        self._file = opener(self._spool.stream, schema, options=options)

    def write(self, rendered: Rows) -> None:
        if not len(rendered.rows):
            return
        if self._held is None:
            with self._source.reporting("written"):
                self._file.write_batch(rendered.rows)
            self._spool.send(self._sink)
        else:
            self._held.append(rendered.rows)

    def finish(self) -> bool:
        if self._held:
            with self._source.reporting("written"):
                table = pa.Table.from_batches(self._held)
                for at in self._pruned:
                    with record_batches.naming_column(field := table.schema.field(at)):
                        table = table.set_column(at, field, table[at].unify_dictionaries())
                self._file.write_table(table)
        self._file.close()
        self._spool.send(self._sink)
        return True
