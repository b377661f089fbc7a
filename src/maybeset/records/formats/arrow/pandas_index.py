"""An index of evenly spaced ids, which pandas stores as a range in a file's metadata alone.

The range no longer fits once a row is removed, and pandas would then number the rows from 0. So the
readers give such an index a column, as pandas itself does for any other index.
"""

import json
from collections.abc import Collection
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

METADATA_KEY = b"pandas"
_UNNAMED_COLUMN = "__index_level_0__"


class RangeIndex(NamedTuple):
    name: Any
    """The index's name in pandas, or None."""
    column: str
    ids: range

    @property
    def is_default(self) -> bool:
        """Whether it has no name and counts from 0, so that it says nothing about the rows."""
        return self.name is None and self.ids == range(len(self.ids))

    def array(self, ids: range) -> pa.Array:
        """Returns a slice of `self.ids` as an Arrow array, without importing pandas."""
        values = np.arange(len(ids), dtype=np.int64) * ids.step + ids.start
        return pa.Array.from_buffers(pa.int64(), len(ids), [None, pa.py_buffer(values)])

    def added_to(self, rows: Any, first_row: int) -> Any:
        """Returns these rows of the file with their ids as the last column."""
        if len(ids := self.ids[first_row : first_row + len(rows)]) < len(rows):
            raise pa.ArrowInvalid("it holds more rows than its headers say")
        return rows.append_column(self.column, self.array(ids))


def range_index(schema: pa.Schema, row_count: int) -> RangeIndex | None:
    """Returns the file's range index. Like pandas, it ignores one of another length."""
    index = _described_range((schema.metadata or {}).get(METADATA_KEY, b""))
    fits = index and len(index.ids) == row_count and index.column not in schema.names
    return index if fits else None


def _described_range(metadata: bytes) -> RangeIndex | None:
    with suppress(ValueError, LookupError, TypeError, OverflowError, RecursionError):
        about = json.loads(metadata)
        (index,) = about["index_columns"]
        name, ids = index["name"], range(index["start"], index["stop"], index["step"])
        np.array([ids.start, ids.step, ids[-1], len(ids)], np.int64)  # Raises if they do not fit.
        taken = [column["field_name"] for column in about["columns"]]
        return RangeIndex(
            name, _UNNAMED_COLUMN if name is None or str(name) in taken else str(name), ids
        )
    return None


def with_index_column(metadata: bytes, new_columns: Collection[str]) -> bytes:
    """Returns pandas' metadata, changed to take the index from its column if that is a new one."""
    if not (index := _described_range(metadata)) or index.column not in new_columns:
        return metadata
    about = json.loads(metadata)
    types = {"pandas_type": "int64", "numpy_type": "int64", "metadata": None}
    about["columns"] = [
        *about["columns"],
        {"name": index.name, "field_name": index.column, **types},
    ]
    return json.dumps(about | {"index_columns": [index.column]}).encode()
