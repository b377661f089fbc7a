"""Opens a Parquet file at the column that is searched."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from maybeset.errors import InputError
from maybeset.integrations.parquet.values import TypedKeys, comparable, value_type
from maybeset.records.formats.arrow.ranges import Ranges
from maybeset.records.formats.parquet.reader import ParquetReader
from maybeset.records.formats.stored import unchanged
from maybeset.records.texts import Indexes

_NAMES_SHOWN = 30
_READ_BYTES = 8 << 20


def locate(schema: pa.Schema, column: str) -> tuple[list[str], pa.DataType] | None:
    """Returns the path and type of a column such as `id` or `user.id`, or None if there is none.

    Case is ignored, but a column that is spelled exactly so is preferred.
    """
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
    """Returns numbers that any change to a file alters.

    Programs can restore an mtime, not a ctime.
    """
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]


class ColumnFile:
    """An open Parquet file, and the column that is searched in it.

    `leaf` is the column's position in each row group, or None if this file lacks it.
    """

    def __init__(self, source: pa.NativeFile, column: str) -> None:
        self.fd: int = source.fileno()
        self.status = os.fstat(self.fd)
        self.reader = ParquetReader(Ranges(source))
        self.groups = range(len(self.reader.footer))
        self.leaf: int | None = None
        if located := locate(self.schema, column):
            self._path, self.kind = located
            require_flat(self.kind, column)
            if self.schema.names.count(self._path[0]) > 1:
                raise pa.ArrowInvalid(f"several columns are named {self._path[0]!r}")
            self.leaf = self.reader.file.reader.column_paths.index(self._path)
        self._column = column
        index = self.reader.range_index()
        self._index = index if index and index.name is not None else None
        """The named ids that pandas has left in the metadata. Found rows get them as a column."""

    @property
    def row_schema(self) -> pa.Schema:
        """The schema of the rows that `rows` and `all_rows` return."""
        index = self._index
        return self.schema.append(pa.field(index.column, pa.int64())) if index else self.schema

    @property
    def searches_index(self) -> bool:
        """Whether the searched column is pandas' range index."""
        return self.leaf is None and bool(locate(self.row_schema, self._column))

    def _ids(self, group: int) -> pa.Array:
        assert self._index
        first, count = self.reader.first_row(group), self.reader.footer.row_group(group).rows
        return self._index.array(self._index.ids[first : first + count])

    def holds_id(self, group: int, keys: TypedKeys) -> bool:
        """Whether one of the keys is in the range index of that row group."""
        return bool(keys.matches(self._ids(group)).true_count)

    @property
    def schema(self) -> pa.Schema:
        return self.reader.schema

    def prepare(self, groups: Iterable[int]) -> None:
        """Fixes `schema` and `kind` for those row groups, whose INT96 times decide their own unit.

        Call it before reading them.
        """
        self.reader.fit_int96(groups)
        if self.reader.int96_leaves and (located := locate(self.schema, self._column)):
            self.kind = located[1]

    def _searched(self, group: int) -> Iterator[tuple[pa.Array, pa.Array]]:
        """Yields the searched column in chunks, each as its top-level column and the field."""
        assert self.leaf is not None
        for rows in self.reader.batches(group, [self.leaf], _READ_BYTES):
            values = stored = rows.column(0)
            for name in self._path[1:]:
                values = pc.struct_field(values, [name])
            yield stored, values

    def values(self, group: int) -> Iterator[pa.Array]:
        """Yields the column's `comparable` values in chunks, each without repeats or nulls."""
        for _, values in self._searched(group):
            yield comparable(_entries(values)).unique().drop_null()

    def all_rows(self, group: int) -> pa.Table:
        rows = pa.Table.from_batches(self.reader.batches(group, None, _READ_BYTES), self.schema)
        return rows.append_column(self._index.column, self._ids(group)) if self._index else rows

    def rows(self, group: int, keys: TypedKeys) -> pa.Table | None:
        """Returns the rows that hold one of the keys, or None.

        Other columns are read only for those.
        """
        if self.searches_index:
            chosen = pc.indices_nonzero(keys.matches(self._ids(group)))
            return self._table(group, np.array(chosen.to_pylist(), np.int64))
        hits, found, start = [], [], 0
        for stored, values in self._searched(group):
            if len(here := pc.indices_nonzero(_matches(values, keys))):
                hits.append(np.frombuffer(here.buffers()[1], np.int64, len(here)) + start)
                found.append(_take(stored, here))
            start += len(stored)
        if not hits:
            return None
        return self._table(group, np.concatenate(hits), None if self._path[1:] else found)

    def _table(self, group: int, hits: Indexes, searched: list[pa.Array] | None = None) -> pa.Table:
        """Reads the rows at `hits`.

        `searched` is their searched column, if it has been read already.
        """
        leaves = [n for n in range(len(self.reader.leaves)) if not searched or n != self.leaf]
        columns = self._columns(group, leaves, hits) if leaves else []
        if searched:
            columns.insert(self.schema.names.index(self._path[0]), pa.chunked_array(searched))
        if self._index:
            columns.append(self._ids(group).take(hits))
        return pa.table(columns, schema=self.row_schema)

    def _columns(self, group: int, leaves: list[int], hits: Indexes) -> list[pa.ChunkedArray]:
        pieces, start = [], 0
        for rows in self.reader.batches(group, leaves, _READ_BYTES, threads=True):
            first, last = np.searchsorted(hits, [start, start + len(rows)])
            if first < last:
                here = pa.py_buffer(hits[first:last] - start)
                chosen = pa.Array.from_buffers(pa.int64(), last - first, [None, here])
                pieces.append([_take(column, chosen) for column in rows.columns])
            start += len(rows)
            if last == len(hits):
                break
        return [pa.chunked_array(chunks) for chunks in zip(*pieces, strict=True)]


def _entries(values: pa.Array) -> pa.Array:
    """Returns a dictionary array's distinct values, as decoding each row could take far more
    memory.
    """
    if pa.types.is_dictionary(values.type):
        return values.dictionary.take(values.indices.unique())
    return values


def _matches(values: pa.Array, keys: TypedKeys) -> pa.Array:
    if pa.types.is_dictionary(values.type):
        return _matches(values.dictionary, keys).take(values.indices)
    return keys.matches(comparable(values))


def _take(column: pa.Array, rows: pa.Array) -> pa.Array:
    try:
        return column.take(rows)
    except pa.ArrowNotImplementedError:  # Arrow cannot take from string views.
        return pa.array([column[row].as_py() for row in rows.to_pylist()], column.type)


@contextmanager
def opened(path: str, column: str) -> Iterator[ColumnFile]:
    """Opens a file for a `with` block.

    If Arrow cannot read the file or it changes during the block, an InputError names the file.
    """
    with pa.OSFile(path) as source, unchanged(path, source.fileno()):
        try:
            yield ColumnFile(source, column)
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            if isinstance(error, MemoryError) or getattr(error, "errno", None):
                raise
            cause = " ".join(str(error).split()).rstrip(".")
            raise InputError(
                f"{path} cannot be read as Parquet ({cause}); repair it or leave it out"
            ) from error
