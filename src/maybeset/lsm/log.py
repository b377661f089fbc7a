"""The log: the table's entries in the order of their arrival, so a commit writes only new ones."""

import os
from collections.abc import Iterator
from pathlib import Path

from maybeset._native import core
from maybeset.errors import CorruptFileError
from maybeset.lsm.table import MAX_PIECE
from maybeset.storage.memory import Section


def _word(number: int) -> bytes:
    return number.to_bytes(8, "little")


class Log:
    """A file of frames, each of which is a length and that many bytes of entries.

    `end` has the size of the frames so far, and a checksum that is chained from each to the next.
    """

    def __init__(self, path: Path, size_bytes: int = 0, checksum: int = 0) -> None:
        self.path = path
        self.end = size_bytes, checksum

    def append(self, entries: Section) -> None:
        """Writes one frame. After a failure, another call overwrites what that left."""
        size_bytes, checksum = self.end
        try:
            with open(os.open(self.path, os.O_WRONLY | os.O_CREAT, 0o666), "wb") as file:
                file.seek(size_bytes)
                file.writelines([_word(len(entries)), entries.data])
        except OSError as error:
            error.filename = str(self.path)
            raise
        self.end = size_bytes + 8 + len(entries), core.checksum([_word(checksum), entries])

    def check(self, entry_bytes: int, after: "Log | None" = None) -> None:
        for _ in self.frames(entry_bytes, after):
            pass

    def frames(self, entry_bytes: int, after: "Log | None" = None) -> Iterator[bytes]:
        """Yields all frames, or those that follow an earlier state of this log.

        Damage raises CorruptFileError only after the last frame, so call `check` first.
        """
        size_bytes, checksum = after.end if after else (0, 0)
        with open(self.path, "rb") as file:
            file.seek(size_bytes)
            while size_bytes < self.end[0]:
                length = int.from_bytes(file.read(8), "little")
                if not 0 < length <= MAX_PIECE * entry_bytes or length % entry_bytes:
                    break
                if len(frame := file.read(length)) < length:
                    break
                size_bytes += 8 + length
                checksum = core.checksum([_word(checksum), frame])
                yield frame
        if (size_bytes, checksum) != self.end:
            raise CorruptFileError(f"{self.path} is cut short or damaged")
