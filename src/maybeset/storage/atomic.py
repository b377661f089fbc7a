"""Files that appear whole or not at all, also after a kill or a power cut."""

import os
import re
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeAlias

from maybeset.errors import printable
from maybeset.storage import system
from maybeset.storage.permissions import ANYONE, Access, access_of, present_limit

StrPath: TypeAlias = str | os.PathLike[str]

# A disk serves many waiting files with one flush.
_SYNCS_AT_ONCE = 16
# For more files than this, flushing their whole file system is the quicker way.
_MOST_SYNCED_SINGLY = 256


def require_local(path: StrPath) -> None:
    """Refuses a URL, which would be taken for a path, and be shown with its secrets."""
    name = os.fsdecode(path)
    # A path object makes one slash of two.
    if re.match(r"(?i)[a-z][a-z0-9+.-]*://|(s3a?|gs|gcs|hdfs|abfss?|https?):/", name):
        raise ValueError(f"{printable(name)} is a URL; this must be a path on this machine")


def sync_folder(folder: StrPath) -> None:
    fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)


def _sync_file(path: str, whole_system: bool = False) -> None:
    fd = os.open(path, os.O_RDONLY)
    try:
        if whole_system:
            import ctypes

            if ctypes.CDLL(None, use_errno=True).syncfs(fd):
                raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        os.fsync(fd)
    except OSError as error:
        error.filename = path
        raise
    finally:
        os.close(fd)


def sync_files(paths: Sequence[str]) -> None:
    """Makes files durable that are all on one file system."""
    if len(paths) > _MOST_SYNCED_SINGLY:
        _sync_file(paths[0], whole_system=True)
    elif len(paths) > 2:
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(2 if system.address_space_is_capped() else _SYNCS_AT_ONCE) as pool:
            list(pool.map(_sync_file, paths))
    else:
        for path in paths:
            _sync_file(path)


def make_folder(folder: Path, access: Access = ANYONE) -> None:
    """Durably, or a power cut could take an output and leave the state that remembers it.
    `access` limits the folder itself if it is new, and not those above it."""
    if folder.is_dir():
        return
    require_local(folder)
    if folder.exists():
        raise ValueError(f"{folder} is a file; it must be a folder")
    make_folder(folder.parent)
    folder.mkdir(access.folder_mode, exist_ok=True)
    access.narrow(folder)
    sync_folder(folder.parent)


@contextmanager
def atomic_write(
    path: StrPath, publish: Callable[[str, str], None] = os.replace
) -> Iterator[BinaryIO]:
    """Yields a file that, if the block succeeds, is made durable and takes the place of `path`.

    A link is followed, and a replaced file's permissions are kept, as far as `limited_to` allows.
    `publish(draft, path)` gives the file its name.
    """
    require_local(path)
    target = os.path.realpath(path)
    folder, name = os.path.split(target)
    draft = os.path.join(folder, f".{name[:40]}.{os.urandom(6).hex()}.part")
    try:
        old = os.stat(target) if os.path.exists(target) else None
        if old and not stat.S_ISREG(old.st_mode):
            raise ValueError(f"cannot write {os.fspath(path)}: it is not a regular file")
        access = present_limit() & access_of(old) if old else present_limit()
        # Whoever opens the draft can read it later, so it is never more open than the file.
        with open(
            draft, "xb", opener=lambda name, flags: os.open(name, flags, access.mode)
        ) as file:
            if old:
                os.fchmod(file.fileno(), old.st_mode & access.mode)
            access.narrow(file.fileno())
            yield file
            file.flush()
            os.fsync(file.fileno())
        publish(draft, target)
        sync_folder(folder)
    except OSError as error:
        if error.errno is not None and error.filename in (None, draft):
            error.filename, error.filename2 = os.fspath(path), None
        raise
    finally:
        with suppress(FileNotFoundError, NotADirectoryError):
            os.unlink(draft)
