"""Adds columns to Arrow record batches, and to the descriptions that libraries store with them."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from maybeset.errors import InputError
from maybeset.records.contract import AddedField, Choices, Column
from maybeset.records.formats.arrow import pandas_index

_SPARK = b"org.apache.spark.sql.parquet.row.metadata"
_DATASETS = b"huggingface"
# These keys are dropped, since a reader then derives the same from the file's own schema.
_AVRO = (b"parquet.avro.schema", b"avro.schema")


def widened(name: str, schema: Any, added: Sequence[AddedField]) -> Any:
    """Returns `schema` with the added fields that it lacks. `name` is the file's, for messages."""
    new = []
    for field in added:
        if field.name not in schema.names:
            new.append(field)
        elif not field.replaces:
            raise InputError(f"{name}: {field.conflict_message}")
        elif not _holds_counts(kind := schema.field(field.name).type):
            raise InputError(f"{name}: {field.name!r} is of type {kind}, and cannot hold a count")
    if not new:
        return schema
    columns = [pa.field(f.name, pa.type_for_alias(f.arrow_type)) for f in new]
    return pa.schema([*schema, *columns], described(schema.metadata or {}, new) or None)


def _holds_counts(kind: Any) -> bool:
    is_text = kind in (pa.string(), pa.large_string(), pa.string_view())
    return is_text or kind == pa.float64() or bool(pa.types.is_integer(kind))


def described(pairs: Mapping[bytes, bytes], new: Sequence[AddedField]) -> dict[bytes, bytes]:
    """Returns a file's metadata with the `new` columns added to the schemas that it holds."""
    result = {key: value for key, value in pairs.items() if key not in _AVRO}
    if about_pandas := pairs.get(pandas_index.METADATA_KEY):
        names = [field.name for field in new]
        result[pandas_index.METADATA_KEY] = pandas_index.with_index_column(about_pandas, names)
    with suppress(ValueError, LookupError, TypeError):
        spark = json.loads(pairs[_SPARK])
        for field in new:
            kind = {bool: "boolean", int: "long", float: "double", str: "string"}[field.type]
            spark["fields"] += [
                {"name": field.name, "type": kind, "nullable": True, "metadata": {}}
            ]
        result[_SPARK] = json.dumps(spark).encode()
    with suppress(ValueError, LookupError, TypeError):
        about = json.loads(pairs[_DATASETS])
        about["info"]["features"] |= {field.name: field.as_feature for field in new}
        result[_DATASETS] = json.dumps(about).encode()
    return result


def filled(rows: Any, schema: Any, added: Sequence[AddedField], columns: Sequence[Column]) -> Any:
    """Returns `rows` with the values of the added fields. `schema` is the result of `widened`."""
    if not added:
        return rows
    arrays = [*rows.columns, *[None] * (len(schema) - rows.num_columns)]
    for field, values in zip(added, columns, strict=True):
        at = schema.get_field_index(field.name)
        if isinstance(values, Choices):
            arrays[at] = pa.array(values.values, schema.field(at).type).take(values.indexes)
            continue
        # `pa.array` would import pandas, which takes longer than many a whole job.
        stored = pa.py_buffer(values.astype(np.int64))
        numbers = pa.Array.from_buffers(pa.int64(), len(values), [None, stored])
        arrays[at] = numbers.cast(schema.field(at).type)
    return pa.RecordBatch.from_arrays(arrays, schema=schema)
