"""Files that appear whole or not at all, also after a kill or a power cut."""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO, TypeAlias

StrPath: TypeAlias = str | os.PathLike[str]


def sync_folder(folder: StrPath) -> None:
    fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)


@contextmanager
def atomic_write(
    path: StrPath, publish: Callable[[str, str], None] = os.replace
) -> Iterator[BinaryIO]:
    """Yields a file that, if the block succeeds, is made durable and takes the place of `path`.

    A link is followed, and a replaced file's permissions are kept. `publish(draft, path)` gives
    the file its name.
    """
    target = os.path.realpath(path)
    folder, name = os.path.split(target)
    draft = os.path.join(folder, f".{name[:40]}.{os.urandom(6).hex()}.part")
    try:
        with open(draft, "xb") as file:
            with suppress(FileNotFoundError):
                mode = os.stat(target).st_mode
                if not stat.S_ISREG(mode):
                    raise ValueError(f"cannot write {os.fspath(path)}: it is not a regular file")
                os.fchmod(file.fileno(), stat.S_IMODE(mode))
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
