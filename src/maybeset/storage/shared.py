"""A container that several processes change in place. docs/format.md has the protocol.

Sections keep their size, so a structure grows by putting a successor in its file's place. The
header's note is one word that the writers share. It lasts only while one of them has the file
open, so it never outlives a power cut.
"""

import mmap
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from maybeset._native import core
from maybeset.errors import MaybesetError
from maybeset.storage import container, system
from maybeset.storage.atomic import StrPath, atomic_write
from maybeset.storage.container import NOTE_OFFSET, ContainerHeader, Contents
from maybeset.storage.files import WRITER_BYTE, read_header, wait_for_writers, writers_paused

# Each writer holds a shared lock on this byte for as long as it has the file open.
_PRESENCE_BYTE = 0
# Whoever fills the filter for a gate holds an exclusive lock on this one.
_FILL_BYTE = 3
# The top bit of a note: a successor has taken the file's name, or is about to.
SUPERSEDED = 1 << 63


class ReplacedFileError(MaybesetError):
    """The path of an open, shared file names another file, or none."""


def create(path: StrPath, contents: Contents) -> None:
    """Creates a shared file, unless another process has created it meanwhile."""
    with suppress(FileExistsError), atomic_write(path, publish=os.link) as file:
        file.writelines(container.serialize(contents))


def _names(path: str, identity: os.stat_result) -> bool:
    try:
        return os.path.samestat(identity, os.stat(path))
    except (FileNotFoundError, NotADirectoryError):
        return False


def _write_header(fd: int, header: ContainerHeader) -> None:
    os.pwrite(fd, header.pack(), 0)


def _unlock_and_close(fd: int) -> None:
    """Unlocks the file first, since a child of another thread's fork would keep the lock."""
    with suppress(OSError):
        core.unlock(fd, WRITER_BYTE)
    os.close(fd)


def _announce_writer(fd: int) -> None:
    """Registers this process as a writer, and unseals the file.

    The caller holds the writers' lock.
    """
    core.try_lock(fd, _PRESENCE_BYTE, False)
    header = read_header(fd, "a shared file")
    if not header.unsealed:
        _write_header(fd, header._replace(unsealed=True, payload_checksum=0, note=0))
        system.sync(fd)


class _Mapped(NamedTuple):
    identity: os.stat_result
    pages: mmap.mmap
    note: memoryview
    contents: Contents


class SharedFile:
    """One process's handle on a shared file. Changes are made through `contents.sections`."""

    is_detached = False
    """True in a forked child that could not reopen the file, because it was deleted or replaced.

    Until `follow` finds a file to open, `lock_fd` is a placeholder, and nothing may be changed.
    """

    def __init__(self, path: StrPath, accept: Callable[[Contents], object]) -> None:
        """Opens the file. If `accept(contents)` raises, the file is left as it was."""
        self.path, self._accept, self._filling = os.path.abspath(path), accept, False
        # `lock_fd` keeps its number, and its hold on the writers' lock, from file to successor.
        self.lock_fd, self._mapped = self._lock_and_map(self.path)
        try:
            alone = core.try_lock(self.lock_fd, _PRESENCE_BYTE, True)
            self.was_abandoned = alone and read_header(self.lock_fd, self.path).unsealed
            """Its last writer died, or its machine did."""
            _announce_writer(self.lock_fd)
            if self.was_abandoned:
                self.write_note(0)
            core.unlock(self.lock_fd, WRITER_BYTE)
        except BaseException:
            _unlock_and_close(self.lock_fd)
            raise

    def _lock_and_map(self, path: str) -> tuple[int, _Mapped]:
        """Returns a descriptor of the file that holds the writers' lock, and the file's mapping."""
        while True:
            fd = os.open(path, os.O_RDWR)
            try:
                wait_for_writers(fd, exclusive=True)
                # A mapping keeps its open file description alive, in forked children too, and with
                # it any locks. So the file is opened a second time for the mapping.
                with open(path, "r+b") as file:
                    identity = os.fstat(file.fileno())
                    if os.path.samestat(identity, os.fstat(fd)):
                        read_header(fd, self.path)  # An empty file cannot be mapped.
                        pages = mmap.mmap(file.fileno(), 0)
                        contents = container.read(file, self.path, np.frombuffer(pages, np.uint8))
                        note = memoryview(pages)[NOTE_OFFSET : NOTE_OFFSET + 8].cast("Q")
                        self._accept(contents)
                        return fd, _Mapped(identity, pages, note, contents)
            except BaseException:
                _unlock_and_close(fd)
                raise
            _unlock_and_close(fd)  # It was replaced during the wait.

    @property
    def contents(self) -> Contents:
        return self._mapped.contents

    @property
    def note(self) -> memoryview:
        """The header's shared word, which may be read without a lock."""
        return self._mapped.note

    def is_current(self) -> bool:
        return not self.note[0] & SUPERSEDED and _names(self.path, self._mapped.identity)

    def write_note(self, note: int) -> None:
        """Stores the header's shared word. The caller holds the writers' lock."""
        _write_header(self.lock_fd, read_header(self.lock_fd, self.path)._replace(note=note))

    def follow(self) -> None:
        """Switches to the file's successor, if it has one. The caller holds the writers' lock.

        It raises ReplacedFileError if the file was replaced in any other way.
        """
        superseded = self.note[0] & SUPERSEDED
        if _names(self.path, self._mapped.identity):
            if self.is_detached:
                self._move_to(self.path, lambda: None)
            if self.note[0] & SUPERSEDED:  # A writer set the bit and died before its rename.
                self.write_note(self.note[0] & ~SUPERSEDED)
            return None
        if superseded:
            with suppress(FileNotFoundError):
                return self._move_to(self.path, lambda: None)
        raise ReplacedFileError(
            f"{self.path} was replaced, moved or deleted while it was open, so nobody who opens "
            "it now would see this change; open it again"
        )

    def supersede(self, contents: Contents) -> None:
        """Replaces the file with one that has these contents. The caller holds the writers' lock.

        Other writers switch to the new file before their next change.
        """

        def publish(draft: str, target: str) -> None:
            def rename() -> None:
                self.write_note(self.note[0] | SUPERSEDED)
                os.replace(draft, target)

            self._move_to(draft, rename)

        sealed, *rest = container.serialize(contents)
        header = ContainerHeader.unpack(sealed, self.path)
        header = header._replace(unsealed=True, payload_checksum=0, note=self.note[0])
        with atomic_write(self.path, publish) as file:
            file.writelines([header.pack(), *rest])

    def _move_to(self, path: str, once_joined: Callable[[], None]) -> None:
        fd, mapped = self._lock_and_map(path)
        try:
            _announce_writer(fd)
            if self._filling:
                core.try_lock(fd, _FILL_BYTE, True)
            once_joined()
            core.unlock(self.lock_fd, WRITER_BYTE)
        except BaseException:
            _unlock_and_close(fd)
            raise
        try:
            # No call comes between these two lines, so Ctrl-C cannot separate them.
            self._mapped, self.was_abandoned, self.is_detached = mapped, False, False
            os.dup2(fd, self.lock_fd, inheritable=False)
        finally:
            os.close(fd)

    def try_to_be_filler(self) -> bool:
        """Tries to take the lock for a gate's fill.

        It lasts until `stop_filling` or the process ends.
        """
        if self._filling:
            return False  # The lock itself does not keep this process's threads apart.
        self._filling = core.try_lock(self.lock_fd, _FILL_BYTE, True)
        return self._filling

    def stop_filling(self) -> None:
        core.unlock(self.lock_fd, _FILL_BYTE)
        self._filling = False

    def rejoin_after_fork(self) -> None:
        """Gives a child locks of its own: the inherited ones are the parent's too."""
        self._filling = False
        if (fd := system.reopen(self.lock_fd, self.path)) is None:
            with tempfile.TemporaryFile() as stand_in:
                os.dup2(stand_in.fileno(), self.lock_fd, inheritable=False)
            self.is_detached = True
            return
        os.dup2(fd, self.lock_fd, inheritable=False)
        os.close(fd)
        with writers_paused(self.lock_fd, exclusive=True):
            _announce_writer(self.lock_fd)

    def flush(self) -> None:
        system.sync_mapping(self._mapped.pages, self.lock_fd)

    def close(self) -> None:
        """Closes the file, and seals it with a checksum if this was its last writer."""
        try:
            self.flush()
            with writers_paused(self.lock_fd, exclusive=True):
                left_behind = self.is_detached or (
                    self.note[0] & SUPERSEDED and not _names(self.path, self._mapped.identity)
                )
                if not left_behind and core.try_lock(self.lock_fd, _PRESENCE_BYTE, True):
                    self._seal()
                # Unlock before the next writer closes, or each would leave the sealing to the
                # other.
                core.unlock(self.lock_fd, _PRESENCE_BYTE)
        finally:
            os.close(self.lock_fd)

    def _seal(self) -> None:
        self.flush()
        header = read_header(self.lock_fd, self.path)
        checksum = core.checksum([memoryview(self._mapped.pages)[header.payload_start :]])
        _write_header(
            self.lock_fd, header._replace(unsealed=False, payload_checksum=checksum, note=0)
        )
        system.sync(self.lock_fd)
