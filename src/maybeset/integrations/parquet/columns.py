"""Opens a Parquet file at the column that is searched."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from maybeset.errors import InputError
from maybeset.integrations.parquet.values import TypedKeys, comparable, value_type

_NAMES_SHOWN = 30


def locate(schema: pa.Schema, column: str) -> tuple[list[str], pa.DataType] | None:
    """The path and type of a column such as `id` or `user.id`. Case only breaks ties."""
    return _locate(list(schema), column)


def _locate(fields: Sequence[pa.Field], column: str) -> tuple[list[str], pa.DataType] | None:
    for fold in (str, str.lower):
        for field in fields:
            name, wanted = fold(field.name), fold(column)
            if name == wanted:
                return [field.name], value_type(field.type)
            if wanted.startswith(f"{name}.") and pa.types.is_struct(field.type):
                inner = _locate(list(field.type), column[len(field.name) + 1 :])
                if inner:
                    return [field.name, *inner[0]], inner[1]
    return None


def require_flat(kind: pa.DataType, column: str) -> None:
    if pa.types.is_nested(kind):
        raise InputError(
            f"the column {column!r} holds {kind}; name one with a single value in each row, "
            "or a field of a struct as in user.id"
        )


def missing_column(column: str, schemas: Iterable[pa.Schema]) -> InputError:
    names = list(dict.fromkeys(name for schema in schemas for name in schema.names))
    shown = ", ".join(names[:_NAMES_SHOWN]) + (", ..." if len(names) > _NAMES_SHOWN else "")
    return InputError(f"no file has a column {column!r}; choose one of: {shown}")


def identity(status: os.stat_result) -> list[int]:
    """Differs after any change to a file. Programs can restore an mtime, but not a ctime."""
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]


class ColumnFile:
    """`leaf` is the column's position in each row group, or None if this file lacks it."""

    def __init__(self, source: pa.NativeFile, column: str) -> None:
        self.fd: int = source.fileno()
        self.status = os.fstat(self.fd)
        self.file = pq.ParquetFile(source, pre_buffer=False)
        self.schema: pa.Schema = self.file.schema_arrow
        self.leaf: int | None = None
        if located := locate(self.schema, column):
            self._path, self.kind = located
            require_flat(self.kind, column)
            self.leaf = self.file.reader.column_paths.index(self._path)

    @cached_property
    def metadata(self) -> Any:
        return self.file.metadata

    def _read(self, group: int, leaves: Sequence[int | None] | None) -> pa.Table:
        return self.file.reader.read_row_group(group, leaves, use_threads=leaves != [self.leaf])

    def _comparable(self, table: pa.Table) -> pa.ChunkedArray:
        values = table.column(0)
        for name in self._path[1:]:
            values = pc.struct_field(values, [name])
        chunks = values.chunks or [values.combine_chunks()]
        return pa.chunked_array([comparable(chunk) for chunk in chunks])

    def values(self, group: int) -> pa.ChunkedArray:
        return self._comparable(self._read(group, [self.leaf]))

    def rows(self, group: int, keys: TypedKeys) -> pa.Table | None:
        """The rows that hold one of the keys. The other columns are read only if there are any."""
        searched = self._read(group, [self.leaf])
        hits = keys.matches(self._comparable(searched))
        if not pc.any(hits).as_py():
            return None
        if len(self._path) > 1:
            columns = self._read(group, None).columns
        else:
            others = [leaf for leaf in range(self.metadata.num_columns) if leaf != self.leaf]
            columns = self._read(group, others).columns
            columns.insert(self.schema.names.index(self._path[0]), searched.column(0))
        rows = pc.indices_nonzero(hits)
        return pa.table([_take(column, rows) for column in columns], schema=self.schema)


def _take(column: pa.ChunkedArray, rows: pa.Array) -> pa.Array | pa.ChunkedArray:
    try:
        return column.take(rows)
    except pa.ArrowNotImplementedError:  # Arrow cannot take from string views.
        return pa.array([column[row].as_py() for row in rows.to_pylist()], column.type)


@contextmanager
def opened(path: str, column: str) -> Iterator[ColumnFile]:
    """Whatever Arrow cannot read inside the block becomes an InputError that names the file."""
    with pa.OSFile(path) as source:
        try:
            yield ColumnFile(source, column)
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            if isinstance(error, MemoryError) or getattr(error, "errno", None):
                raise
            cause = " ".join(str(error).split()).rstrip(".")
            raise InputError(
                f"{path} cannot be read as Parquet ({cause}); repair it or leave it out"
            ) from error
