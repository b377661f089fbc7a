"""The few things that a run does to a folder of output or evidence, on this machine or remote."""

import errno
import os
import shutil
from collections import defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TypeAlias, cast

from maybeset.errors import MaybesetError
from maybeset.records import locations
from maybeset.storage import system
from maybeset.storage.atomic import atomic_write, make_folder, sync_folder
from maybeset.storage.permissions import ANYONE, Access, access_of, access_to_replace, limited_to

Stamp: TypeAlias = list[int]
"""What tells a file from another of its name: its size and, on this machine, its time."""

# Up to this many names in one folder are asked for one by one; more, by listing the folder.
_FEW_NAMES = 8
_UPLOADS_AT_ONCE = 8
_COPY_BYTES = 8 << 20
# The most that S3 copies in one request.
_MOST_COPIED_BYTES = 5 * 10**9


class Found(NamedTuple):
    stamp: Stamp
    access: Access = ANYONE
    """For what replaces it."""


class Move(NamedTuple):
    draft: str
    name: str
    staged: bool = False
    """Whether the draft is in the remote store already, and not on this machine."""


def _by_folder(names: Iterable[str]) -> dict[str, list[str]]:
    """The keys end in a slash, but for the top folder's, which is empty."""
    groups = defaultdict(list)
    for name in names:
        groups[name[: name.rfind("/") + 1]].append(name)
    return groups


class LocalFolder:
    def __init__(self, path: str) -> None:
        self.location = system.real_path(path)
        self.path = Path(self.location)
        if os.path.lexists(path) and not self.path.is_dir():
            raise ValueError(f"{path} is a file; it must be a folder")

    def child(self, name: str) -> "LocalFolder":
        return LocalFolder(f"{self.location}/{name}")

    def access(self) -> Access:
        """Who may enter it."""
        return access_of(self.path.stat()) if self.path.exists() else ANYONE

    def require_writable(self) -> None:
        """Raises if files cannot be put there. It need not exist yet."""
        nearest = next(path for path in (self.path, *self.path.parents) if path.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
            raise MaybesetError(f"cannot write to {self.location}: {nearest} is not writable")

    def stamp_of(self, status: os.stat_result) -> Stamp:
        """What a draft's stamp will be, once it is moved in."""
        return [status.st_size, status.st_mtime_ns]

    def find(self, names: Iterable[str]) -> dict[str, Found]:
        """Those of the names that exist."""
        found = {}
        for folder, group in _by_folder(names).items():
            if len(group) > _FEW_NAMES:
                try:
                    listed = set(os.listdir(f"{self.location}/{folder}"))
                except FileNotFoundError:
                    continue
                group = [name for name in group if name[len(folder) :] in listed]
            for name in group:
                with suppress(FileNotFoundError):
                    status = os.lstat(f"{self.location}/{name}")
                    found[name] = Found(self.stamp_of(status), access_to_replace(status))
        return found

    def open(self, name: str) -> BinaryIO:
        return open(self.path / name, "rb")

    def move_in(self, moves: Sequence[Move], access: Access) -> None:
        """Each durable draft appears whole under its name, and is durable there. `access` is for
        the folders that this makes."""
        folders = [self.path / folder for folder in _by_folder(move.name for move in moves)]
        for folder in folders:
            make_folder(folder, access)
        for draft, name, _ in moves:
            target = f"{self.location}/{name}"
            try:
                os.replace(draft, target)
            except OSError as error:
                if error.errno != errno.EXDEV:
                    error.filename = target
                    del error.filename2  # None would be printed.
                    raise
                _copy_over(draft, target)
        for folder in folders:
            sync_folder(folder)

    def delete(self, name: str) -> None:
        (self.path / name).unlink(missing_ok=True)

    def delete_folder(self, name: str) -> None:
        shutil.rmtree(self.path / name, ignore_errors=True)


def _copy_over(draft: str, target: str) -> None:
    """A move to another file system, which keeps the draft's stamp."""
    status = os.stat(draft)
    with limited_to(access_of(status)), atomic_write(target) as copy, open(draft, "rb") as file:
        shutil.copyfileobj(file, copy, _COPY_BYTES)
        copy.flush()
        os.utime(copy.fileno(), ns=(status.st_atime_ns, status.st_mtime_ns))
    os.unlink(draft)


class RemoteFolder:
    """A folder behind a URL."""

    def __init__(self, location: str, system: Any, path: str) -> None:
        """`location` is the URL without its secrets, and `path` is within the pyarrow `system`."""
        self.location, self.system, self.path = location.rstrip("/"), system, path.rstrip("/")

    def child(self, name: str) -> "RemoteFolder":
        return RemoteFolder(f"{self.location}/{name}", self.system, f"{self.path}/{name}")

    def access(self) -> Access:
        return ANYONE

    @property
    def _has_objects(self) -> bool:
        """Whether an upload replaces the earlier file only once it is whole."""
        return self.system.type_name in ("s3", "gcs")

    def require_bucket(self) -> None:
        bucket = self.path.partition("/")[0]
        has_buckets = self._has_objects or self.system.type_name == "abfs"
        with suppress(OSError):  # Some may write to a bucket and not ask about it.
            if has_buckets and self.system.get_file_info(bucket).type.name == "NotFound":
                raise MaybesetError(f"cannot write to {self.location}: there is no such bucket")

    def require_writable(self) -> None:
        """Raises if the store refuses a file there."""
        name = ".maybeset-trial"
        try:
            if not self._has_objects:
                self.system.create_dir(self.path)
            self.system.open_output_stream(f"{self.path}/{name}").close()
        except OSError as error:
            raise self._refused(self.location, error) from None
        with suppress(OSError):
            self.delete(name)

    @staticmethod
    def _refused(location: str, error: OSError) -> MaybesetError:
        return MaybesetError(f"cannot write to {location}: {' '.join(str(error).split())}")

    def stamp_of(self, status: os.stat_result) -> Stamp:
        return [status.st_size]

    def find(self, names: Iterable[str]) -> dict[str, Found]:
        from pyarrow.fs import FileSelector

        found = {}
        for folder, group in _by_folder(names).items():
            paths = {f"{self.path}/{name}": name for name in group}
            listing = FileSelector(f"{self.path}/{folder}".rstrip("/"), allow_not_found=True)
            for info in self.system.get_file_info(listing if len(group) > _FEW_NAMES else [*paths]):
                if info.path in paths and info.type.name != "NotFound":
                    found[paths[info.path]] = Found([info.size if info.is_file else -1])
        return found

    def open(self, name: str) -> BinaryIO:
        return cast(BinaryIO, self.system.open_input_file(f"{self.path}/{name}"))

    def move_in(self, moves: Sequence[Move], access: Access) -> None:
        # Not on the caller's thread: Ctrl-C there would close a stream, and so publish half a file.
        with ThreadPoolExecutor(_UPLOADS_AT_ONCE) as pool:
            list(pool.map(self._put, moves))

    def _put(self, move: Move) -> None:
        """If the store refuses, the earlier file of that name stays."""
        target = f"{self.path}/{move.name}"
        try:
            if not self._has_objects:
                folder, _, name = target.rpartition("/")
                self.system.create_dir(folder)
                whole = move.draft if move.staged else f"{folder}/.{name}.part"
                if not move.staged:
                    self._upload(move, whole)
                self._rename(whole, target)
            elif move.staged and self.system.get_file_info(move.draft).size <= _MOST_COPIED_BYTES:
                self.system.copy_file(move.draft, target)
            else:
                self._upload(move, target)
        except OSError as error:
            raise self._refused(f"{self.location}/{move.name}", error) from None
        if not move.staged:
            os.unlink(move.draft)

    def _rename(self, whole: str, target: str) -> None:
        """An Azure account without a hierarchical namespace cannot rename, and an upload would
        empty the earlier file at its start. So the store copies the whole file."""
        try:
            self.system.move(whole, target)
        except NotImplementedError:
            self.system.copy_file(whole, target)
            self.system.delete_file(whole)

    def _upload(self, move: Move, target: str) -> None:
        with (
            self.system.open_input_file(move.draft)
            if move.staged
            else open(move.draft, "rb") as file
        ):
            upload = self.system.open_output_stream(target, compression=None)
            try:
                shutil.copyfileobj(file, upload, _COPY_BYTES)
            except BaseException:
                # A stream cannot be given up. Closing it fails, or else publishes a cut file.
                with suppress(OSError):
                    upload.close()
                    self.system.delete_file(target)
                raise
            upload.close()

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self.system.delete_file(f"{self.path}/{name}")

    def delete_folder(self, name: str) -> None:
        with suppress(OSError):
            if self.find([name]):
                self.system.delete_dir(f"{self.path}/{name}")


Folder: TypeAlias = LocalFolder | RemoteFolder


def open_folder(location: str) -> Folder:
    if not locations.is_remote(location):
        return LocalFolder(location)
    folder = RemoteFolder(locations.shown(location), *locations.resolve(location))
    folder.require_bucket()
    return folder
