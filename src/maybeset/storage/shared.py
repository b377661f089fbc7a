"""A container that several processes change in place. docs/format.md has the protocol."""

import mmap
import os
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from maybeset._native import core
from maybeset.storage import container
from maybeset.storage.atomic import StrPath, atomic_write
from maybeset.storage.container import Contents, Header
from maybeset.storage.files import read_header, writers_paused

# Each writer holds a shared lock on this byte for as long as it has the file open.
_PRESENCE_BYTE = 0


def create(path: StrPath, contents: Contents) -> None:
    """Does nothing if the file has appeared meanwhile."""
    with suppress(FileExistsError), atomic_write(path, publish=os.link) as file:
        file.writelines(container.pieces(contents))


class SharedFile:
    """One process's part in writing the file. Changes go through `contents.sections`."""

    def __init__(self, path: StrPath, accept: Callable[[Contents], object]) -> None:
        """`accept` may refuse the contents by raising; the file is then left as it was."""
        self.path = os.path.abspath(path)
        while not self._open(accept):
            pass

    def _open(self, accept: Callable[[Contents], object]) -> bool:
        """False if a save replaced the file before it could be marked."""
        with open(self.path, "r+b") as file, writers_paused(file.fileno(), exclusive=True):
            self._identity = os.fstat(file.fileno())
            if not os.path.samestat(self._identity, os.stat(self.path)):
                return False
            read_header(file.fileno(), self.path)
            self._pages = mmap.mmap(file.fileno(), 0)
            self.contents = container.read(file, self.path, np.frombuffer(self._pages, np.uint8))
            accept(self.contents)
            # The mapping keeps its own open file description alive, in forked children too, so
            # the lasting locks go on another.
            self.lock_fd = os.open(self.path, os.O_RDWR)
            try:
                self._join()
            except BaseException:
                os.close(self.lock_fd)
                raise
        return True

    def _join(self) -> None:
        core.try_lock(self.lock_fd, _PRESENCE_BYTE, False)
        header = read_header(self.lock_fd, self.path)
        if not header.unsealed:
            self._write(header._replace(unsealed=True, payload_checksum=0))

    def _write(self, header: Header) -> None:
        os.pwrite(self.lock_fd, header.pack(), 0)
        os.fsync(self.lock_fd)

    def rejoin_after_fork(self) -> None:
        """Gives a child locks of its own: the inherited ones are the parent's too."""
        fd = os.open(f"/proc/self/fd/{self.lock_fd}", os.O_RDWR)
        os.dup2(fd, self.lock_fd, inheritable=False)
        os.close(fd)
        with writers_paused(self.lock_fd, exclusive=True):
            self._join()

    def flush(self) -> None:
        self._pages.flush()

    def close(self) -> None:
        """The last writer to leave seals the file."""
        try:
            self.flush()
            with writers_paused(self.lock_fd, exclusive=True):
                if core.try_lock(self.lock_fd, _PRESENCE_BYTE, True):
                    self.flush()
                    header = read_header(self.lock_fd, self.path)
                    checksum = core.checksum([memoryview(self._pages)[header.payload_start :]])
                    self._write(header._replace(unsealed=False, payload_checksum=checksum))
                # Before the next closer looks, or both would leave the sealing to the other.
                core.unlock(self.lock_fd, _PRESENCE_BYTE)
        finally:
            os.close(self.lock_fd)
