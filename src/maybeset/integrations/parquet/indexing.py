"""Builds side indexes, and brings them up to date."""

import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import BinaryIO

import pyarrow as pa

from maybeset.core.arguments import probability, thread_count
from maybeset.errors import InputError
from maybeset.integrations.parquet import columns
from maybeset.integrations.parquet.listing import Paths, list_files
from maybeset.integrations.parquet.side_index import (
    GroupFilter,
    IndexWriter,
    SideIndex,
    index_path,
    path_among_data,
)
from maybeset.storage.atomic import StrPath
from maybeset.storage.permissions import access_of_paths, limited_to

# The coarsest step in which a file system's clock moves: two seconds, on FAT.
_TICK_NS = 2 * 10**9


@dataclass
class IndexReport:
    """What one call of `index` did."""

    indexed: int = 0
    """The number of files that were read."""
    unchanged: int = 0
    """The number of files that the index already covered."""
    size_bytes: int = 0
    """The total size of the index files."""


def index(
    paths: Paths, column: str, *, error_rate: float = 1e-4, index_dir: StrPath | None = None
) -> IndexReport:
    """Builds or updates an index that lets `find` skip row groups by `column`.

    Only new and changed files are read, and none is modified. Each folder gets one index file for
    the column.

    Args:
        paths: Local Parquet files, folders or globs; one or several.
        column: The column's name, such as "id" or "user.id".
        error_rate: The chance, for each key, that a row group is read in vain.
        index_dir: The folder for the index files. The default is in the user's cache folder.

    Returns:
        An `IndexReport` with the numbers of files read and unchanged, and the index's size.

    Raises:
        InputError: No file has the column, a file cannot be read, or the index cannot be written.

    Example:
        >>> import pyarrow as pa, pyarrow.parquet as pq
        >>> from maybeset.integrations import parquet
        >>> pq.write_table(pa.table({"id": [7, 42]}), "users.parquet")
        >>> parquet.index("users.parquet", "id", index_dir="indexes").indexed
        1
    """
    error_rate = probability("error_rate", error_rate)
    listed = list_files(paths)
    _require_column([file.path for file in listed], column)
    folders: dict[str, dict[str, None]] = {}
    for file in listed:
        folders.setdefault(file.folder, {})[file.name] = None
    report = IndexReport()
    for folder, names in folders.items():
        path = index_path(folder, column, index_dir)
        old = SideIndex.of(folder, column, index_dir, verify=True)
        with _spool_beside(path, 0o700 if index_dir is None else 0o777) as spool:
            _update(path, old, folder, list(names), column, error_rate, spool, report)
        if index_dir is None:
            with suppress(OSError):
                os.remove(path_among_data(folder, column))
        report.size_bytes += os.path.getsize(path)
    return report


def _require_column(paths: list[str], column: str) -> None:
    schemas = []
    for path in paths:
        with columns.opened(path, column) as file:
            if file.leaf is not None:
                return
            schemas.append(file.schema)
    raise columns.missing_column(column, schemas)


def _spool_beside(path: str, folder_mode: int) -> BinaryIO:
    folder = os.path.dirname(path) or "."
    try:
        os.makedirs(folder, folder_mode, exist_ok=True)
        return tempfile.TemporaryFile(dir=folder, prefix=".")
    except OSError as error:
        raise InputError(
            f"cannot write an index in {folder} ({error.strerror}); name another folder "
            "with --index-dir"
        ) from error


def _update(
    path: str,
    old: SideIndex,
    folder: str,
    names: list[str],
    column: str,
    error_rate: float,
    spool: BinaryIO,
    report: IndexReport,
) -> None:
    writer = IndexWriter(spool)
    wanted, kept = set(names), set()
    for name, entry in old.entries.items():
        file = os.path.join(folder, name)
        current = os.path.isfile(file) and columns.identity(os.stat(file)) == entry.identity
        if current and (entry.error_rate == error_rate or name not in wanted):
            kept.add(name)
    fresh = [name for name in names if name not in kept]
    report.indexed += len(fresh)
    report.unchanged += len(names) - len(fresh)
    if not fresh and len(kept) == len(old.entries) and os.path.exists(path):
        return
    for name in sorted(kept):
        identity, schema, rate, groups = old.entries[name]
        writer.add(name, identity, old.schemas[schema], rate, list(map(old.stored, groups)))

    # Taken before the files are read, so that any later change leaves an entry stale.
    statuses = {name: os.stat(os.path.join(folder, name)) for name in fresh}
    for status in statuses.values():
        _wait_for_new_timestamp(status.st_ctime_ns, spool.fileno())

    def summarise(name: str) -> tuple[list[int], pa.Schema, float, list[GroupFilter]]:
        with columns.opened(os.path.join(folder, name), column) as file:
            if file.leaf in file.reader.int96_leaves:
                file.prepare(file.groups)
            filters = [
                GroupFilter({}, b"")
                if file.leaf is None
                else GroupFilter.of(partial(file.values, group), error_rate)
                for group in file.groups
            ]
            return columns.identity(statuses[name]), file.schema, error_rate, filters

    with ThreadPoolExecutor(thread_count("threads", None)) as pool:
        for name, summary in zip(fresh, pool.map(summarise, fresh), strict=True):
            writer.add(name, *summary)
    # An index tells whether a key is in the files, so it is for those who may read them.
    covered = [os.path.join(folder, name) for name in (*kept, *fresh)]
    with limited_to(access_of_paths([folder or ".", *covered])):
        writer.save(path, column)


def _wait_for_new_timestamp(changed_ns: int, clock_fd: int) -> None:
    """Waits until a further change to a file would get another time stamp than its last one."""
    while 0 <= changed_ns - os.fstat(clock_fd).st_ctime_ns <= _TICK_NS:
        time.sleep(0.002)
        os.utime(clock_fd)
