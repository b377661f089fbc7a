"""Single rows of a table as Python objects, for `records/renames.py`."""

from typing import Any

import pyarrow as pa


def row_at(rows: Any, index: int) -> dict[str, Any]:
    """Returns a row's strings, structs and lists. Other values are None, and so never converted."""
    return {name: _value(rows.column(at)[index]) for at, name in enumerate(rows.schema.names)}


def _value(scalar: Any) -> Any:
    if not scalar.is_valid:
        return None
    if isinstance(scalar, pa.DictionaryScalar):
        return _value(scalar.value)
    if isinstance(scalar, pa.StringScalar):
        return str(scalar.as_buffer(), "utf-8", "replace")
    if isinstance(scalar, pa.StructScalar):
        return {field.name: _value(scalar[at]) for at, field in enumerate(scalar.type)}
    if isinstance(scalar, pa.ListScalar):
        return [_value(item) for item in scalar.values[:8]]
    return None
