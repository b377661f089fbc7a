"""Lists the files that a path, folder, glob or URL names, for every command."""

import glob
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import unquote

from maybeset.errors import InputError
from maybeset.records import locations
from maybeset.records.formats.stored import describe
from maybeset.storage import system
from maybeset.storage.permissions import ANYONE, Access, access_of

# A Delta, Hudi or Iceberg table also holds files that its log has removed. This maps the folder
# that marks such a table to the format's name, and a call that lists its live files.
_TABLES = {
    "_delta_log": ("a Delta", "deltalake's DeltaTable(path).file_uris()"),
    ".hoodie": ("a Hudi", "hudi's get_file_slices()"),
    "metadata": ("an Iceberg", "pyiceberg's table.scan().plan_files()"),
}
_ICEBERG_METADATA = "*.metadata.json*"


@dataclass
class FoundFile:
    """A file that was listed. The fields mean what they do in a `Source`."""

    name: str
    location: str | None
    output_name: str
    size_bytes: int | None = None
    modified_ns: int | None = None
    remote: tuple[Any, str] | None = None
    access: Access = ANYONE


class Listing(NamedTuple):
    files: list[FoundFile]
    """The files, sorted by path, without hidden ones."""
    searched: bool
    """Whether the files come from a folder or a glob, so that the user did not name each."""
    hidden_files: int = 0
    """How many files were left out as hidden. They are counted only with `whole_files`."""


def walk(name: str, *, whole_files: bool = False) -> Listing:
    """Lists the files that `name` stands for. A glob may match nothing.

    It raises InputError if `name` is missing or unreadable. Unless `whole_files` is set, it also
    refuses a folder or a glob of a Delta, Iceberg or Hudi table.
    """
    remote = locations.is_remote(name)
    try:
        return (_remote if remote else _local)(name, whole_files)
    except OSError as error:
        culprit = locations.shown(name) if remote else error.filename or name
        cure = "; check the path" if isinstance(error, FileNotFoundError) else ""
        raise InputError(f"{culprit}: {describe(error)}{cure}") from error


def _local(name: str, whole_files: bool) -> Listing:
    hidden: list[str] = []
    if os.path.isdir(name):
        files = list(_folder(name, "", (), hidden))
    elif os.path.lexists(name) or not _is_glob(name):
        return Listing([_local_file(name, os.path.basename(name))], searched=False)
    else:
        files = list({file.output_name: file for file in _glob(name, hidden)}.values())
        if whole_files:
            matches = partial(glob.iglob, name, recursive=True)
            hidden += set(matches(include_hidden=True)).difference(matches())
    if whole_files:
        return Listing(files, searched=True, hidden_files=_count_files(hidden))
    for folder in _folders_above(file.location or "" for file in files):
        for mark in _TABLES:
            if os.path.isdir(path := f"{folder}/{mark}") and (
                mark != "metadata" or glob.glob(_ICEBERG_METADATA, root_dir=path)
            ):
                raise _table_error(folder, mark)
    return Listing(files, searched=True)


def _count_files(paths: Iterable[str]) -> int:
    """Counts the distinct files that are among these paths, or in the folders among them."""
    found = set()
    for path in map(os.path.normpath, paths):
        if os.path.isdir(path):
            found |= {f"{folder}/{name}" for folder, _, names in os.walk(path) for name in names}
        else:
            found.add(path)
    return len(found)


def _glob(pattern: str, hidden: list[str]) -> Iterator[FoundFile]:
    base = fixed_folder(pattern) or "."
    for match in sorted(glob.glob(pattern, recursive=True), key=_path_order):
        relative = os.path.relpath(match, base)
        if os.path.isdir(match):
            yield from _folder(match, "" if relative == "." else relative + "/", (), hidden)
        else:
            yield _local_file(match, relative)


def _local_file(path: str, output_name: str, real: str | None = None) -> FoundFile:
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        return FoundFile(path, os.path.abspath(path), output_name)
    real = real or system.real_path(path)
    return FoundFile(
        path, real, output_name, status.st_size, status.st_mtime_ns, None, access_of(status)
    )


def _folder(
    folder: str, prefix: str, above: tuple[str, ...], hidden: list[str]
) -> Iterator[FoundFile]:
    """Yields a folder's files recursively, and appends the hidden paths that it skips to `hidden`.

    It follows links, except one that leads back to a folder above.
    """
    real = system.real_path(folder)
    if any(os.path.commonpath([real, outer]) == real for outer in above):
        return
    real_prefix = os.path.join(real, "")
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.name.startswith("."):
            hidden.append(entry.path)
        elif entry.is_dir():
            yield from _folder(entry.path, f"{prefix}{entry.name}/", (*above, real), hidden)
        else:
            known = None if entry.is_symlink() else real_prefix + entry.name
            yield _local_file(entry.path, prefix + entry.name, known)


def _remote(url: str, whole_files: bool) -> Listing:
    """Lists the files of a URL, whose path is taken literally, as in the cloud's own tools.

    If nothing has that name, `%20` and the like are decoded.
    """
    scheme, _, rest = locations.shown(url).partition("://")
    host, _, path = rest.partition("/")
    address, mark, options = url.partition("?")
    # Only the server goes through a URL parser, which takes no space or bracket.
    filesystem, root = locations.resolve(
        f"{address.removesuffix(path).removesuffix('/')}/{mark}{options}"
    )
    server = _Server(filesystem, root and root.rstrip("/") + "/", f"{scheme}://{host}/", url)
    for spelling in dict.fromkeys([path.rstrip("/"), unquote(path).rstrip("/")]):
        if listing := server.search(spelling, whole_files):
            return listing
    raise InputError(
        f"{locations.shown(url).rstrip('/')}: No such file or directory; check the path"
    )


@dataclass
class _Server:
    filesystem: Any
    root: str
    """The filesystem's path for `shown_root`, such as a bucket's name, with a final slash. It is
    empty for an Azure account, whose paths start with a container's name."""
    shown_root: str
    url: str

    def search(self, path: str, whole_files: bool) -> Listing | None:
        from pyarrow import fs

        base = (self.root + path).rstrip("/")
        info, pattern = self.filesystem.get_file_info(base), []
        if info.is_file:
            stored = []
            if not info.size:  # Some tools mark a folder with an empty object of its name.
                with suppress(OSError):
                    stored = self._files_under(base)
            if not stored:
                return Listing([self._found(info, info.base_name)], searched=False)
        else:
            if info.type == fs.FileType.NotFound:
                if not _is_glob(path):
                    return None
                whole, base = base, fixed_folder(base)
                pattern = whole[len(base) :].strip("/").split("/")
            stored = self._files_under(base)
        folders = set(_folders_above(info.path for info in stored))
        found, hidden_files = {}, 0
        for info in stored:
            relative = info.path[len(base) :].lstrip("/")
            parts = relative.split("/")
            marker = not info.size and (info.path in folders or relative.endswith("_$folder$"))
            if not marker and is_listed(parts, pattern):
                found[info.path] = self._found(info, relative)
            elif whole_files and not marker:
                hidden_files += is_listed(parts, pattern, with_hidden=True)
        if pattern and not found:
            return None
        if not whole_files:
            self._refuse_tables(base, stored, set(_folders_above(found)))
        files = sorted(found.values(), key=lambda file: _path_order(file.output_name))
        return Listing(files, searched=True, hidden_files=hidden_files)

    def _files_under(self, folder: str, *, recursive: bool = True) -> list[Any]:
        from pyarrow import fs

        infos = self.filesystem.get_file_info(fs.FileSelector(folder, True, recursive))
        return [info for info in infos if info.is_file]

    def _refuse_tables(self, base: str, stored: list[Any], folders: set[str]) -> None:
        """Raises if one of `folders` is a table with a log. `stored` is everything under `base`."""
        marks = [f"{folder}/{mark}" for folder in _folders_above([base]) for mark in _TABLES]
        for mark in marks:
            with suppress(OSError):  # The user may have no right to look above `base`.
                stored = stored + self._files_under(mark, recursive=False)
        for info in stored:
            folder, mark = os.path.split(os.path.dirname(info.path))
            is_log = mark != "metadata" or fnmatchcase(info.base_name, _ICEBERG_METADATA)
            if mark in _TABLES and folder in folders and is_log:
                raise _table_error(self._shown(folder), mark)

    def _shown(self, path: str) -> str:
        return (self.shown_root + path[len(self.root) :]).rstrip("/")

    def _found(self, info: Any, output_name: str) -> FoundFile:
        name, remote = self._shown(info.path), (self.filesystem, info.path)
        location = name + locations.server_options(self.url)
        access = access_of(os.stat(info.path)) if self.filesystem.type_name == "local" else ANYONE
        return FoundFile(name, location, output_name, info.size, info.mtime_ns, remote, access)


def _table_error(folder: str, mark: str) -> InputError:
    kind, call = _TABLES[mark]
    return InputError(
        f"{folder} is {kind} table, whose files also hold deleted rows; export it to plain "
        f"Parquet, or, if it marks no rows as deleted, name the files that {call} lists"
    )


def _folders_above(paths: Iterable[str]) -> list[str]:
    folders = set[str]()
    for path in paths:
        while (path := path.rpartition("/")[0]) and path not in folders:
            folders.add(path)
    return sorted(folders)


def is_listed(parts: list[str], pattern: list[str], with_hidden: bool = False) -> bool:
    """Whether a glob takes in a path, because it fits the path or a folder above it. Both are split
    at their slashes. A hidden name fits only where the pattern has its dot, or `with_hidden`."""
    if not pattern:
        return with_hidden or not any(part.startswith(".") for part in parts)
    if not parts:
        return False
    fits = partial(is_listed, with_hidden=with_hidden)
    visible = with_hidden or pattern[0].startswith(".") or not parts[0].startswith(".")
    if pattern[0] == "**":
        return fits(parts, pattern[1:]) or (visible and fits(parts[1:], pattern))
    return visible and fnmatchcase(parts[0], pattern[0]) and fits(parts[1:], pattern[1:])


def _is_glob(path: str) -> bool:
    return any(mark in path for mark in "*?[")


def fixed_folder(pattern: str) -> str:
    """Returns the part of a pattern before its first name with a wildcard, if any."""
    while _is_glob(pattern):
        pattern = os.path.dirname(pattern)
    return pattern


def _path_order(path: str) -> list[str]:
    return path.split("/")
