"""The look-up: choose row groups, read them, join their rows."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from maybeset.core.arguments import thread_count
from maybeset.core.keys import Keys, encode_many
from maybeset.integrations.parquet import columns
from maybeset.integrations.parquet.footer import Footer, StoredKeys
from maybeset.integrations.parquet.listing import Listed, Paths, list_files
from maybeset.integrations.parquet.partitions import partition_values
from maybeset.integrations.parquet.side_index import SideIndex
from maybeset.integrations.parquet.union import union
from maybeset.integrations.parquet.values import TypedKeys, comparable
from maybeset.storage.atomic import StrPath


def find(paths: Paths, column: str, keys: Keys, *, index_dir: StrPath | None = None) -> pa.Table:
    """Finds every row whose `column` holds one of `keys`, and no other row.

    A row group is skipped only if its index (see `index`), its own Bloom filter or its statistics
    rule every key out. A file that is new, has changed, or whose index is damaged is searched as if
    there were no index.

    Args:
        paths: Local Parquet files, folders or globs; one or several.
        column: The column's name, such as "id" or "user.id".
        keys: An iterable or a column of the values to look for. Dates and decimals are given as
            text.
        index_dir: The folder that was given to `index`, if any.

    Returns:
        A `pyarrow.Table` of the rows, in file order, with the columns of all files.

    Raises:
        InputError: No file has the column, or a file cannot be read as Parquet.
        ValueError: A key cannot be read as a value of the column's type.

    Example:
        >>> import pyarrow as pa, pyarrow.parquet as pq
        >>> from maybeset.integrations import parquet
        >>> pq.write_table(pa.table({"id": [7, 42], "name": ["ada", "bob"]}), "users.parquet")
        >>> parquet.find("users.parquet", "id", [42]).to_pylist()
        [{'id': 42, 'name': 'bob'}]
    """
    return Search(column, keys, index_dir).run(paths)


@dataclass
class SearchCounts:
    files: int = 0
    indexed_files: int = 0
    row_groups: int = 0
    read_row_groups: int = 0


class _Task(NamedTuple):
    file: Listed
    identity: list[int] | None
    """The file's `columns.identity` when the index chose `groups`; None without an index."""
    groups: list[int]


class _Outcome(NamedTuple):
    schema: pa.Schema
    tables: list[pa.Table]
    row_groups: int
    read_row_groups: int
    indexed: bool


class Search:
    """One call of `find`, with counts of what it read."""

    def __init__(self, column: str, keys: Keys, index_dir: StrPath | None = None) -> None:
        self.counts = SearchCounts()
        self.stored_schemas: set[tuple[bytes, ...]] = set()
        """The encoded Parquet schemas of the files in which rows were found."""
        self._column, self._index_dir = column, index_dir
        self._partitions: dict[str, dict[str, pa.Scalar]] = {}
        spelled = list(set(encode_many(keys)))
        self._typed = cache(lambda kind: TypedKeys(spelled, kind, column))
        self._stored = cache(lambda kind: StoredKeys(self._typed(kind)))

    def run(self, paths: Paths) -> pa.Table:
        files = list_files(paths)
        self._partitions = partition_values(file.folder for file in files)
        plan = list(self._plan(files))
        tasks = [step for step in plan if isinstance(step, _Task)]
        if len(tasks) > 1:
            with ThreadPoolExecutor(thread_count("threads", None)) as pool:
                done = iter(list(pool.map(self._read, tasks)))
        else:
            done = map(self._read, tasks)
        outcomes = [next(done) if isinstance(step, _Task) else step for step in plan]
        self.counts = SearchCounts(
            len(files),
            sum(outcome.indexed for outcome in outcomes),
            sum(outcome.row_groups for outcome in outcomes),
            sum(outcome.read_row_groups for outcome in outcomes),
        )
        return self._join(files, outcomes)

    def _plan(self, files: list[Listed]) -> Iterator[_Task | _Outcome]:
        """Yields a task for each file to open, and an outcome for each that the index rules out."""
        folder = None
        for file in files:
            if file.folder != folder:
                folder = file.folder
                index, keys_of = self._open_index(folder)
            entry = index.entries.get(file.name)
            groups = None
            if entry and entry.identity == columns.identity(os.stat(file.path)):
                keys = keys_of.get(entry.schema)
                if keys and not keys.may_have_wrapped:
                    groups = index.candidates(entry, keys.hashes)
            if entry is None or groups is None:
                yield _Task(file, None, [])
            elif groups:
                yield _Task(file, entry.identity, groups)
            else:
                yield _Outcome(index.schemas[entry.schema], [], len(entry.groups), 0, True)

    def _open_index(self, folder: str) -> tuple[SideIndex, dict[int, TypedKeys]]:
        """Returns the folder's index, and the typed keys for each schema with the column."""
        index = SideIndex.of(folder, self._column, self._index_dir)
        located = [columns.locate(schema, self._column) for schema in index.schemas]
        return index, {i: self._typed(found[1]) for i, found in enumerate(located) if found}

    def _read(self, task: _Task) -> _Outcome:
        with columns.opened(task.file.path, self._column) as file:
            indexed = task.identity == columns.identity(file.status)
            if file.searches_index:
                keys = self._typed(pa.int64())
                chosen = [group for group in file.groups if file.holds_id(group, keys)]
                file.prepare(chosen)
                tables = [file.rows(group, keys) for group in chosen]
            elif file.leaf is None:
                chosen = list(file.groups) if self._partition_matches(task.file.folder) else []
                file.prepare(chosen)
                tables = [file.all_rows(group) for group in chosen]
            else:
                chosen = task.groups if indexed else self._by_footer(file)
                file.prepare(chosen)
                tables = [file.rows(group, self._typed(file.kind)) for group in chosen]
            if found := list(filter(None, tables)):
                self.stored_schemas.add(tuple(file.reader.footer.schema))
            return _Outcome(file.row_schema, found, len(file.groups), len(chosen), indexed)

    def _by_footer(self, file: columns.ColumnFile) -> list[int]:
        if file.leaf in file.reader.int96_leaves:
            return list(file.groups)
        if not len(self._typed(file.kind).array):
            return []
        footer, keys = Footer(file), self._stored(file.kind)
        return [group for group in file.groups if footer.may_hold(group, keys)]

    def _partition_matches(self, folder: str) -> bool:
        for name, value in self._partitions[folder].items():
            if name.lower() == self._column.lower():
                keys = self._typed(value.type).array
                return bool(pc.is_in(comparable(pa.repeat(value, 1)), keys)[0].as_py())
        return False

    def _join(self, files: list[Listed], outcomes: list[_Outcome]) -> pa.Table:
        schemas: list[pa.Schema] = []
        tables = []
        seen = set()
        for file, outcome in zip(files, outcomes, strict=True):
            if not outcome.tables and (id(outcome.schema), file.folder) in seen:
                continue
            seen.add((id(outcome.schema), file.folder))
            schema = outcome.schema.remove_metadata()
            own = set(map(str.lower, schema.names))
            extra = {k: v for k, v in self._partitions[file.folder].items() if k.lower() not in own}
            for name, value in extra.items():
                schema = schema.append(pa.field(name, value.type))
            if schema not in schemas:
                schemas.append(schema)
            for table in outcome.tables:
                constants = [pa.repeat(value, len(table)) for value in extra.values()]
                tables.append(pa.table([*table.columns, *constants], schema=schema))
        if not any(columns.locate(schema, self._column) for schema in schemas):
            raise columns.missing_column(self._column, schemas)
        return union(schemas, tables)
