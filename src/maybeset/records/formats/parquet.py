"""Parquet: each row is a record. The output keeps the schema, metadata, codecs and row groups."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, BinaryIO, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from maybeset.errors import InputError
from maybeset.keys import Mask
from maybeset.records import fields
from maybeset.records.contract import Batch, Block, Problem, Writer
from maybeset.records.formats import arrow
from maybeset.records.formats.buffers import BLOCK_BYTES
from maybeset.records.formats.compression import Outbox
from maybeset.records.formats.expansion import rows_per_read
from maybeset.records.formats.stored import StoredFile, describe

# A row group that is larger in memory is written as several.
_MOST_GROUP_BYTES = 64 << 20
_CODECS = {"UNCOMPRESSED": "NONE", "LZ4_RAW": "LZ4", "LZ4_HADOOP": "LZ4"}


class _Rendered(NamedTuple):
    rows: Any
    ends_group: bool


@dataclass
class Parquet(StoredFile):
    groups: range | None = None
    """The row groups that this part of the file covers."""

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        with self.open() as file:
            try:
                yield _open(file, _int96_unit(file), far=bool(self.remote))
            except (pa.ArrowException, OSError) as error:
                raise self.unreadable(error) from error

    def unreadable(self, error: Exception, where: str = "") -> InputError:
        return InputError(f"{self.name}{where}: cannot be read as Parquet: {describe(error)}")

    def blocks(self) -> Iterator[Block]:
        if not self.size_bytes:
            return
        with self._opened() as file:
            groups = self.groups or range(file.num_row_groups)
            total = sum(file.metadata.row_group(group).num_rows for group in groups)
            done = 0
            try:
                for pieces, ends_group in _gather(file, groups):
                    before = self.size_bytes * done // total
                    done += sum(map(len, pieces))
                    yield _Block(self, pieces, ends_group, self.size_bytes * done // total - before)
            except (pa.ArrowException, OSError) as error:
                raise self.unreadable(error, f", row {done + 1} or soon after") from error

    def writer(self, sink: BinaryIO, *, compress: bool = True) -> Writer:
        if not self.size_bytes:
            return _Writer(sink, None)
        with self._opened() as file:
            return _Writer(sink, file)

    def split(self, target_bytes: int) -> list[Any]:
        if self.groups or (self.size_bytes or 0) <= target_bytes:
            return [self]
        with self._opened() as file:
            metadata = file.metadata
        parts, first, size = [], 0, 0
        for group in range(metadata.num_row_groups):
            size += sum(chunk.total_compressed_size for chunk in _chunks(metadata, group))
            if size >= target_bytes or group + 1 == metadata.num_row_groups:
                parts.append(replace(self, groups=range(first, group + 1), size_bytes=size or 1))
                first, size = group + 1, 0
        return parts or [self]

    def join(self, parts: Iterable[BinaryIO], sink: BinaryIO) -> None:
        if not self.size_bytes:
            return
        writer = self.writer(sink)
        with self.open() as original:
            unit = _int96_unit(original)
        for part in parts:
            file = _open(part, unit)
            for pieces, ends_group in _gather(file, range(file.num_row_groups)):
                writer.write(_Rendered(pa.concat_batches(pieces), ends_group))
        writer.finish()


class _File(pq.ParquetFile):  # type: ignore[misc]
    def __init__(self, stored: Any, **options: Any) -> None:
        super().__init__(stored, **options)
        self.stored = stored


def _open(file: Any, int96_unit: str, *, far: bool = False) -> Any:
    """From `far`, a row group is fetched in few requests; otherwise a page at a time."""
    return _File(
        file,
        buffer_size=1 << 20,
        pre_buffer=far,
        coerce_int96_timestamp_unit=int96_unit,
        page_checksum_verification=True,
    )


def _int96_unit(file: Any) -> str:
    """Read as nanoseconds, a date such as 9999-12-31 would silently wrap around."""
    fine = _open(file, "ns")
    paths = [column.path for column in fine.schema if column.physical_type == "INT96"]
    if not paths:
        return "ns"
    names = list(
        dict.fromkeys(
            path if path in fine.schema_arrow.names else path.split(".")[0] for path in paths
        )
    )
    schema = pa.schema(map(fine.schema_arrow.field, names))
    try:
        for rows in _open(file, "us").iter_batches(columns=names, use_threads=False):
            rows.cast(schema)
    except pa.ArrowInvalid:
        return "us"
    return "ns"


def _chunks(metadata: Any, group: int) -> list[Any]:
    return list(map(metadata.row_group(group).column, range(metadata.num_columns)))


def _gather(file: Any, groups: range) -> Iterator[tuple[list[Any], bool]]:
    """Record batches that fill about a block, and whether they end their row group."""
    for group in groups:
        left, size = file.metadata.row_group(group).num_rows, 0
        step = rows_per_read(file.stored, file.metadata, group)
        pieces = []
        for piece in file.iter_batches(step, [group], use_threads=False):
            pieces.append(piece)
            left, size = left - len(piece), size + piece.get_total_buffer_size()
            if size >= BLOCK_BYTES or not left:
                yield pieces, not left
                pieces, size = [], 0
        if left:
            raise pa.ArrowInvalid("a row group does not hold the rows that the footer says")


@dataclass
class _Block:
    source: Parquet
    pieces: list[Any]
    ends_group: bool
    input_bytes: int

    def parse(self) -> Batch:
        try:
            return _Batch(self.source, pa.concat_batches(self.pieces), self.ends_group)
        except pa.ArrowException as error:
            raise self.source.unreadable(error) from error


class _Batch:
    def __init__(self, source: Parquet, rows: Any, ends_group: bool) -> None:
        self._rows, self._ends_group, self._options = rows, ends_group, source.options
        picked = arrow.pick_fields(rows, source.options)
        self.values, self.texts, self.status = picked.values, picked.texts, picked.status
        self.ids, self.lines = arrow.ids(rows), len(rows)
        self.size_bytes: int = rows.get_total_buffer_size()
        self.fields_found = picked.fields_found(source.options)
        self.problems = [Problem(at, at + 1, why) for at, why in sorted(picked.reasons.items())]

    def render(self, keep: Mask, edits: Mapping[int, bytes], *, compress: bool = True) -> _Rendered:
        rows = self._rows
        if edits:
            rows = arrow.edited(rows, fields.paths_of(self._options)[0], edits)
        return _Rendered(rows if keep.all() else arrow.kept(rows, keep), self._ends_group)


class _Writer:
    def __init__(self, sink: BinaryIO, original: Any) -> None:
        """`original` is None for an empty file, which stays empty."""
        self._sink, self._outbox = sink, Outbox()
        self._waiting: list[Any] = []
        self._waiting_bytes = 0
        self._file = original and _writer_like(original, self._outbox)

    def write(self, rendered: _Rendered) -> None:
        if len(rendered.rows):
            self._waiting.append(rendered.rows)
            self._waiting_bytes += rendered.rows.get_total_buffer_size()
        if rendered.ends_group or self._waiting_bytes >= _MOST_GROUP_BYTES:
            self._flush()

    def _flush(self) -> None:
        if self._waiting:
            group = pa.Table.from_batches(self._waiting)
            self._waiting, self._waiting_bytes = [], 0
            self._file.write_table(group, len(group))
        self._outbox.send(self._sink)

    def finish(self) -> bool:
        if self._file:
            self._flush()
            self._file.close()
            self._outbox.send(self._sink)
        return True


def _writer_like(original: Any, sink: Any) -> Any:
    schema, metadata, columns = original.schema_arrow, original.metadata, list(original.schema)
    decimals = {c.physical_type for c in columns if c.logical_type.type == "DECIMAL"}
    pairs = dict(metadata.metadata or {})
    settings = {
        "store_schema": pairs.pop(b"ARROW:schema", None) is not None,
        "use_deprecated_int96_timestamps": any(c.physical_type == "INT96" for c in columns),
        "use_compliant_nested_type": not any(".list.item" in c.path for c in columns),
        "store_decimal_as_integer": bool(decimals & {"INT32", "INT64"}),
    }
    # Codecs are set by path, and pyarrow may name the levels of a list differently.
    trial = pa.BufferOutputStream()
    pq.ParquetWriter(trial, schema, **settings).close()
    paths = [column.path for column in pq.ParquetFile(trial.getvalue()).schema]
    chunks = _chunks(metadata, 0) if metadata.num_row_groups else []
    codecs = [_CODECS.get(chunk.compression, chunk.compression) for chunk in chunks]
    writer = pq.ParquetWriter(
        sink, schema, compression=dict(zip(paths, codecs, strict=False)), **settings
    )
    if pairs:
        writer.add_key_value_metadata(pairs)
    return writer
