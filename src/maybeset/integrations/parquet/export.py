"""Writes the rows that a search found, as Parquet or JSON Lines."""

import base64
import io
import json
import math
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from maybeset.errors import InputError
from maybeset.integrations.parquet.listing import Paths, list_files
from maybeset.records.formats.arrow.output import ArrowSink
from maybeset.records.formats.parquet import logical_types
from maybeset.records.formats.parquet.logical_types import Element
from maybeset.storage.atomic import atomic_write

_BATCH_ROWS = 4096


def require_usable(output: Path, inputs: Paths) -> None:
    if output.suffix.lower() != ".parquet":
        raise ValueError(f"{output} must end in .parquet; for JSON Lines, redirect stdout")
    if output.exists() and any(output.samefile(file.path) for file in list_files(inputs)):
        raise ValueError(f"{output} is one of the files searched; write to another path")


def write_parquet(rows: pa.Table, output: Path, stored_schemas: Iterable[Sequence[bytes]]) -> None:
    """Writes the rows, and restores from `stored_schemas` the logical types that Arrow lacks."""
    originals: dict[str, list[Element]] = {}
    for schema in stored_schemas:
        for column in logical_types.schema_of(schema).children:
            originals.setdefault(column.name.lower(), []).append(column)
    trial = io.BytesIO()
    pq.ParquetWriter(trial, rows.schema).close()
    written = logical_types.written_schema(trial.getvalue())
    columns = [_as_found(c, originals.get(c.name.lower(), [])) for c in written.children]
    paths = [column.path for column in pq.ParquetFile(trial).schema]
    kept = [leaf for column in columns for leaf in column.leaves()]
    leaves = zip(paths, written.leaves(), kept, strict=True)
    ordered = [path for path, *pair in leaves if not logical_types.has_other_order(*pair)]
    spool = ArrowSink()
    with atomic_write(output) as file:
        with pq.ParquetWriter(spool.stream, rows.schema, write_statistics=ordered) as writer:
            writer.write_table(rows)
            spool.send(file)
        file.write(logical_types.with_columns(b"".join(spool.take()), columns))


def _as_found(written: Element, originals: list[Element]) -> Element:
    """Returns the column's schema element with the logical type that its source files gave it.

    A type that Arrow has needs no restoring, and may have been widened.
    """
    if not any(map(logical_types.is_beyond_arrow, originals)):
        return written
    first, *others = (logical_types.restored(written, original) for original in originals)
    if first is None or any(other != first for other in others):
        raise InputError(
            f"the column {written.name!r} would not keep its type in one file; "
            "search the files apart"
        )
    return first


def json_lines(rows: pa.Table) -> Iterator[bytes]:
    """Yields each row as JSON.

    Times, decimals, UUIDs, NaN and infinity become text, bytes Base64.
    """
    printable = rows.cast(pa.schema(map(_printable, rows.schema)))
    for batch in printable.to_batches(_BATCH_ROWS):
        for row in batch.to_pylist():
            yield json.dumps(_plain(row), ensure_ascii=False).encode() + b"\n"


def _printable(field: pa.Field) -> pa.Field:
    """Changes time types to strings, so that Arrow formats them: Python's have no nanoseconds."""
    kind = field.type
    if pa.types.is_temporal(kind):
        return field.with_type(pa.string())
    if pa.types.is_struct(kind):
        return field.with_type(pa.struct(map(_printable, kind)))
    if pa.types.is_map(kind):
        return field.with_type(pa.map_(_printable(kind.key_field), _printable(kind.item_field)))
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return field.with_type(pa.large_list(_printable(kind.value_field)))
    return field


def _plain(value: object) -> object:
    match value:
        case str() | int() | None:
            return value
        case float():
            return value if math.isfinite(value) else str(value)
        case dict():
            return {name: _plain(item) for name, item in value.items()}
        case list() | tuple():
            return list(map(_plain, value))
        case bytes():
            return base64.b64encode(value).decode()
        case Decimal():
            return format(value, "f")
    return str(value)
