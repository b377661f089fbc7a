"""Standard input and output, which the parent process may have closed or made non-blocking.

That mode is shared with the parent, so it is left as it is, and reads and writes wait instead.
"""

import errno
import io
import os
import select
import sys
from typing import Any


def _require_open(stream: object, name: str) -> None:
    """Raises for a closed standard stream, whose descriptor may by now belong to another file."""
    if stream is None:
        raise OSError(errno.EBADF, os.strerror(errno.EBADF), name)


class _Stream(io.RawIOBase):
    def __init__(self, fd: int, name: str) -> None:
        self._fd, self.name = fd, name

    def fileno(self) -> int:
        return self._fd

    def isatty(self) -> bool:
        return os.isatty(self._fd)


class InputStream(_Stream):
    """Standard input, unbuffered. Closing it leaves the descriptor open."""

    def __init__(self) -> None:
        _require_open(sys.stdin, "standard input")
        super().__init__(sys.stdin.fileno(), "standard input")
        self._file = io.FileIO(self._fd, closefd=False)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._file.seekable()

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._file.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        try:
            while (count := self._file.readinto(buffer)) is None:
                select.select([self._fd], [], [])
        except OSError as error:
            error.filename = self.name
            raise
        return count


class OutputStream(_Stream):
    """Standard output or error, unbuffered. A write takes all of its data, or raises."""

    def __init__(self, fd: int = 1, name: str = "standard output") -> None:
        super().__init__(fd, name)
        _require_open(sys.stdout if fd == 1 else sys.stderr, name)

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        given = rest = memoryview(data).cast("B")
        while rest:
            try:
                rest = rest[os.write(self._fd, rest) :]
            except BlockingIOError:
                select.select([], [self._fd], [])
            except OSError as error:
                error.filename = self.name
                raise
        return len(given)
