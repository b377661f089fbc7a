"""Writes rows as a Parquet file like the one that they came from."""

import base64
import io
from collections.abc import Sequence
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from maybeset.records.contract import AddedField
from maybeset.records.formats.arrow import added_columns
from maybeset.records.formats.arrow.columnar import Rows
from maybeset.records.formats.arrow.data_types import with_leaves
from maybeset.records.formats.arrow.output import ArrowSink, level_for
from maybeset.records.formats.parquet import logical_types, page_headers
from maybeset.records.formats.parquet.logical_types import Element
from maybeset.records.formats.parquet.reader import ParquetReader

# A row group that is larger in memory is written as several.
_MOST_GROUP_BYTES = 64 << 20
# A dictionary of such long values, each all but unique, costs hashing and saves nothing.
_LONG_VALUE_BYTES = 256
# pyarrow ends a page of 1 MiB only between batches of values. Its usual 1,024 documents make
# pages of many MiB, which leave the processor's cache and take an eighth longer to pack.
_PAGE_STEP_BYTES = 128 << 10
_ARROW_SCHEMA = b"ARROW:schema"
# Readers have given up Hadoop's framing of LZ4, and pyarrow's "lz4" is the raw form.
_CODECS = {"legacy lz4": "lz4", "lz4_raw": "lz4"}


class ParquetWriter:
    """Writes a Parquet file. It raises ArrowInvalid at once if it cannot keep a column's type."""

    def __init__(
        self,
        sink: BinaryIO,
        original: ParquetReader,
        level: int | None,
        new: Sequence[AddedField] = (),
    ) -> None:
        """The rows will have the `new` columns after the original's."""
        self._sink, self._spool = sink, ArrowSink()
        self._waiting: list[Any] = []
        self._waiting_bytes = 0
        pairs = dict(original.file.metadata.metadata or {})
        pairs = _with_columns(pairs, new) if new else pairs
        self._schema = added_columns.widened("", _without_int64_timestamps(original), new)
        trial = _without_rows(self._schema, settings := _layout(original))
        written = logical_types.written_schema(trial)
        stored = logical_types.schema_of(original.footer.schema)
        stored.children.extend(written.children[len(stored.children) :])
        self._columns = list(map(_restored, written.children, stored.children))
        # Settings go by path, and pyarrow may name the levels of a list differently.
        paths = [column.path for column in pq.ParquetFile(io.BytesIO(trial)).schema]
        leaves = zip(paths, written.leaves(), stored.leaves(), strict=True)
        ordered = [path for path, *pair in leaves if not logical_types.has_other_order(*pair)]
        settings |= _packing(original, paths, level)
        self._file = pq.ParquetWriter(
            self._spool.stream, self._schema, write_statistics=ordered, **settings
        )
        if pairs:
            self._file.add_key_value_metadata(pairs)

    def write(self, rendered: Rows) -> None:
        rows = rendered.rows
        if len(rows):
            if rows.schema != self._schema:
                views = [c.view(f.type) for c, f in zip(rows.columns, self._schema, strict=True)]
                rows = pa.RecordBatch.from_arrays(views, schema=self._schema)
            self._waiting.append(rows)
            self._waiting_bytes += rows.get_total_buffer_size()
        if rendered.ends_group or self._waiting_bytes >= _MOST_GROUP_BYTES:
            self._flush()

    def _flush(self) -> None:
        if self._waiting:
            group = pa.Table.from_batches(self._waiting)
            self._waiting, self._waiting_bytes = [], 0
            self._file.write_table(group, len(group))
        self._spool.send(self._sink)

    def finish(self) -> bool:
        self._flush()
        self._file.close()
        self._sink.write(logical_types.with_columns(b"".join(self._spool.take()), self._columns))
        return True


def require_types_kept(original: ParquetReader) -> None:
    """Raises what `ParquetWriter` would for a column's type, from the footer alone."""
    written = logical_types.written_schema(
        _without_rows(_without_int64_timestamps(original), _layout(original))
    )
    stored = logical_types.schema_of(original.footer.schema)
    for columns in zip(written.children, stored.children, strict=False):
        _restored(*columns)


def _without_rows(schema: pa.Schema, layout: dict[str, Any]) -> bytes:
    """Returns an empty Parquet file, whose schema shows how pyarrow would write these columns."""
    trial = io.BytesIO()
    pq.ParquetWriter(trial, schema, **layout).close()
    return trial.getvalue()


def _with_columns(pairs: dict[bytes, bytes], new: Sequence[AddedField]) -> dict[bytes, bytes]:
    """Adds the new columns to the metadata, as pyarrow ignores a stored schema without them."""
    pairs = added_columns.described(pairs, new)
    if _ARROW_SCHEMA in pairs:
        stored = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(pairs[_ARROW_SCHEMA])))
        pairs[_ARROW_SCHEMA] = base64.b64encode(added_columns.widened("", stored, new).serialize())
    return pairs


def _restored(written: Element, original: Element) -> Element:
    if (column := logical_types.restored(written, original)) is None:
        raise pa.ArrowInvalid(
            f"the column {original.name!r} would not keep its type; leave it out or convert it"
        )
    return column


def _without_int64_timestamps(original: ParquetReader) -> pa.Schema:
    """pyarrow writes all timestamps as INT96 or none, so beside INT96 the others go as integers."""
    if not original.int96_leaves:
        return original.schema
    leaves = iter(original.leaves)

    def bare(kind: pa.DataType) -> pa.DataType:
        is_int64 = next(leaves).physical_type == "INT64"
        return pa.int64() if is_int64 and pa.types.is_timestamp(kind) else kind

    return pa.schema([field.with_type(with_leaves(field.type, bare)) for field in original.schema])


def _layout(original: ParquetReader) -> dict[str, Any]:
    leaves = original.leaves
    decimals = {leaf.physical_type for leaf in leaves if leaf.logical_type.type == "DECIMAL"}
    return {
        "store_schema": False,  # The original's is copied with its other metadata.
        "use_deprecated_int96_timestamps": bool(original.int96_leaves),
        "use_compliant_nested_type": not any(".list.item" in leaf.path for leaf in leaves),
        "store_decimal_as_integer": bool(decimals & {"INT32", "INT64"}),
    }


def _packing(original: ParquetReader, paths: list[str], level: int | None) -> dict[str, Any]:
    """Returns the settings for codecs, pages, dictionaries and checksums that the original has.

    They are taken from its first row group that has rows.
    """
    groups = map(original.footer.row_group, range(len(original.footer)))
    if not (first := next((group for group in groups if group.rows), None)):
        return {}
    chunks = dict(zip(paths, first.chunks, strict=False))
    codecs = {path: _CODECS.get(chunk.codec, chunk.codec) for path, chunk in chunks.items()}
    codecs |= dict.fromkeys(paths[len(chunks) :], next(iter(codecs.values()), "none"))
    levels = {path: level_for(codec, level) for path, codec in codecs.items()}
    pages = (page for chunk in first.chunks for page in page_headers.pages(original.stored, chunk))
    values = sum(chunk.values for chunk in first.chunks)
    unpacked_bytes = sum(chunk.unpacked_bytes for chunk in first.chunks)
    return {
        "write_batch_size": min(max(_PAGE_STEP_BYTES * values // (unpacked_bytes + 1), 1), 1024),
        "compression": codecs,
        "compression_level": {path: n for path, n in levels.items() if n is not None},
        "use_dictionary": [
            path
            for path, chunk in chunks.items()
            if chunk.unpacked_bytes <= _LONG_VALUE_BYTES * chunk.values
        ],
        "write_page_checksum": next((page.has_checksum for page in pages), False),
    }
