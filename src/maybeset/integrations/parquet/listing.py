"""Which files a search covers."""

import glob
import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeAlias

from maybeset.errors import InputError
from maybeset.storage.atomic import StrPath

Paths: TypeAlias = StrPath | Iterable[StrPath]

_SUFFIXES = (".parquet", ".parq", ".pq")


class Listed(NamedTuple):
    folder: str
    name: str
    path: str


def list_files(paths: Paths) -> list[Listed]:
    """Each file once, in the order given; the files of a folder or a glob by name."""
    found: dict[tuple[str, str], Listed] = {}
    absolute: dict[str, str] = {}
    for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
        given = os.fspath(path)
        if not (files := list(_expand(given))):
            raise InputError(f"there is no Parquet file at {given}; check the path")
        for file in files:
            if file.folder not in absolute:
                absolute[file.folder] = os.path.realpath(file.folder)
            found.setdefault((absolute[file.folder], file.name), file)
    if not found:
        raise ValueError("no files were given; name a Parquet file, a folder or a glob")
    return list(found.values())


def _expand(given: str) -> Iterator[Listed]:
    if os.path.isdir(given):
        yield from _walk(given)
    elif os.path.exists(given):
        yield Listed(*os.path.split(given), given)
    else:
        for match in sorted(glob.glob(given, recursive=True)):
            yield from _visit(Listed(*os.path.split(match), match), os.path.isdir(match))


def _walk(folder: str) -> Iterator[Listed]:
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        yield from _visit(Listed(folder, entry.name, entry.path), entry.is_dir())


def _visit(item: Listed, is_folder: bool) -> Iterator[Listed]:
    """Passes over what writers keep beside the data: `_SUCCESS`, `_metadata`, `_temporary/`."""
    if item.name.startswith("."):
        return
    auxiliary = item.name.startswith("_") and "=" not in item.name
    if is_folder:
        if not auxiliary and not _leads_back(item):
            yield from _walk(item.path)
    elif item.name.lower().endswith(_SUFFIXES) or (not auxiliary and _has_magic(item.path)):
        yield item


def _leads_back(item: Listed) -> bool:
    if not os.path.islink(item.path):
        return False
    target = os.path.realpath(item.path)
    return os.path.commonpath([target, os.path.realpath(item.folder)]) == target


def _has_magic(path: str) -> bool:
    """Hive and Trino write files with no suffix."""
    if not os.path.isfile(path):
        return False
    with open(path, "rb", buffering=0) as file:
        return file.read(4) == b"PAR1"
