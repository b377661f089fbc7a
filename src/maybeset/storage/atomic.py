"""Files that appear whole or not at all, also after a kill or a power cut."""

import os
import re
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeAlias

from maybeset.errors import printable
from maybeset.storage import system
from maybeset.storage.permissions import ANYONE, Access, access_of, current_limit

StrPath: TypeAlias = str | os.PathLike[str]


def require_local(path: StrPath) -> None:
    """Refuses a URL, which would be taken for a path, and be shown with its secrets."""
    name = os.fsdecode(path)
    # `pathlib` turns the two slashes after a scheme into one.
    if re.match(r"(?i)[a-z][a-z0-9+.-]*://|(s3a?|gs|gcs|hdfs|abfss?|https?):/", name):
        raise ValueError(f"{printable(name)} is a URL; this must be a path on this machine")


def sync_folder(folder: StrPath) -> None:
    fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        system.sync(fd)
    finally:
        os.close(fd)


def make_folder(folder: Path, access: Access = ANYONE) -> None:
    """Creates a folder and its parents so that they survive a power cut.

    Otherwise a power cut could lose an output but keep the state that records it. `access` limits
    the permissions of the folder itself if it is new, and not those of its parents.
    """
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
        access = current_limit() & access_of(old) if old else current_limit()
        # Whoever opens the draft can read it later, so it is never more open than the file.
        with open(
            draft, "xb", opener=lambda name, flags: os.open(name, flags, access.mode)
        ) as file:
            if old:
                os.fchmod(file.fileno(), old.st_mode & access.mode)
            access.narrow(file.fileno())
            yield file
            file.flush()
            system.sync(file.fileno())
        publish(draft, target)
        sync_folder(folder)
    except OSError as error:
        if error.errno is not None and error.filename in (None, draft):
            error.filename = os.fspath(path)
            del error.filename2  # None would be printed.
        raise
    finally:
        with suppress(FileNotFoundError, NotADirectoryError):
            os.unlink(draft)
