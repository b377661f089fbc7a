"""Joins the rows of files that differ in schema, by column name."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

import pyarrow as pa

from maybeset.errors import InputError
from maybeset.records.formats.arrow.data_types import with_leaves


def union(schemas: Sequence[pa.Schema], tables: Sequence[pa.Table]) -> pa.Table:
    """Concatenates tables under all columns of `schemas`, with nulls where a table lacks one.

    No value is rounded or truncated.
    """
    if len(schemas) == 1:
        return pa.concat_tables(tables) if tables else pa.Table.from_batches([], schemas[0])
    kinds: dict[str, dict[pa.DataType, None]] = {}
    spelling: dict[str, str] = {}
    cased = _told_apart_by_case(schemas)
    for schema in schemas:
        for key, field in zip(_keys(schema, cased), schema, strict=True):
            spelling.setdefault(key, field.name)
            kinds.setdefault(key, {})[field.type] = None
    keyed = [dict(zip(_keys(table.schema, cased), table.columns, strict=True)) for table in tables]
    columns = []
    for key, name in spelling.items():
        parts = [
            table.get(key, pa.chunked_array([pa.nulls(len(whole))]))
            for table, whole in zip(keyed, tables, strict=True)
        ]
        columns.append(_joined(name, list(kinds[key]), parts))
    return pa.table(columns, names=list(spelling.values()))


def _told_apart_by_case(schemas: Sequence[pa.Schema]) -> set[str]:
    """Returns, in lower case, the column names that some file has in several cases."""
    spellings = (Counter(map(str.lower, set(schema.names))) for schema in schemas)
    return {name for counts in spellings for name, count in counts.items() if count > 1}


def _keys(schema: pa.Schema, cased: set[str]) -> list[str]:
    """Returns the keys by which columns are matched: `ID` matches `id`, unless a file has both."""
    keys: dict[str, None] = {}
    for name in schema.names:
        key = name if name.lower() in cased else name.lower()
        while key in keys:
            key += "\0"
        keys[key] = None
    return list(keys)


def _joined(name: str, kinds: list[pa.DataType], parts: list[pa.ChunkedArray]) -> pa.ChunkedArray:
    for kind in _wider_types(kinds):
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError):
            chunks = [_cast(chunk, kind) for part in parts for chunk in part.chunks]
            return pa.chunked_array(chunks, kind)
    raise InputError(
        f"the column {name!r} holds {' in some files and '.join(map(str, kinds[:2]))} in others; "
        "search those files apart"
    )


def _wider_types(kinds: list[pa.DataType]) -> list[pa.DataType]:
    if len(kinds) == 1:
        return kinds
    plain = [kind.value_type if pa.types.is_dictionary(kind) else kind for kind in kinds]
    wider = []
    with suppress(pa.ArrowInvalid, pa.ArrowTypeError):
        schemas = [pa.schema([("", kind)]) for kind in plain]
        wider.append(pa.unify_schemas(schemas, promote_options="permissive").types[0])
    if all(map(pa.types.is_integer, plain)):
        wider.append(pa.decimal128(20))
    # Nanoseconds are the finer unit, but reach only from 1678 to 2261.
    wider += [with_leaves(kind, _without_nanoseconds) for kind in wider]
    return [*wider, pa.string(), pa.binary()]


def _without_nanoseconds(kind: pa.DataType) -> pa.DataType:
    is_fine = pa.types.is_timestamp(kind) and kind.unit == "ns"
    return pa.timestamp("us", kind.tz) if is_fine else kind


def _cast(values: pa.Array, kind: pa.DataType) -> pa.Array:
    if pa.types.is_null(values.type):
        return pa.nulls(len(values), kind)
    if values.type == pa.uuid() != kind:
        values = pa.array([value and str(value) for value in values.to_pylist()], pa.string())
    return values.cast(kind)
