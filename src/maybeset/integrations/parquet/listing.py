"""Which files a search covers."""

import os
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeAlias

from maybeset.errors import InputError
from maybeset.records import locations
from maybeset.records.formats.names import by_name
from maybeset.records.walking import FoundFile, walk
from maybeset.storage.atomic import StrPath

Paths: TypeAlias = StrPath | Iterable[StrPath]

_AUXILIARY_FOLDER = re.compile(r"(?:^|/)_[^/=]*/")


class Listed(NamedTuple):
    folder: str
    name: str
    path: str


def list_files(paths: Paths) -> list[Listed]:
    """Lists each file once, in the order given.

    The files of a folder or a glob are sorted by name.
    """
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
    if locations.is_remote(given):
        raise InputError(f"{locations.shown(given)} is not on this machine; copy or mount it")
    files, searched, _ = walk(given)
    for file in files:
        if not searched or _is_data(file):
            folder, slash, name = file.name.rpartition("/")
            yield Listed(folder or slash, name, file.name)


def _is_data(file: FoundFile) -> bool:
    """Returns False for what writers keep beside the data, such as `_SUCCESS` and `_temporary/`."""
    if file.size_bytes is None or _AUXILIARY_FOLDER.search(name := file.output_name):
        return False
    if name.endswith(".parquet") or by_name(name)[0] == "parquet":
        return True
    return not _AUXILIARY_FOLDER.search(name + "/") and _has_magic(file.name)


def _has_magic(path: str) -> bool:
    """Returns whether the file begins as Parquet does.

    Hive and Trino write files with no suffix.
    """
    with open(path, "rb", buffering=0) as file:
        return file.read(4) == b"PAR1"
