"""What a format's writer writes to: a draft on disk, or standard output."""

import codecs
import io
import os
import queue
import stat
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, cast

from maybeset.records.contract import Source, Writer
from maybeset.storage.append import write_all


class _Sink(io.RawIOBase):
    """Unbuffered, and with errors that name the file."""

    def __init__(self, fd: int, name: str) -> None:
        self._fd, self._name, self._written = fd, name, 0

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._written

    def write(self, data: Any) -> int:
        size_bytes = write_all(self._fd, data, self._name)
        self._written += size_bytes
        return size_bytes


class Draft(_Sink):
    _flushed = 0

    def write(self, data: Any) -> int:
        size_bytes = super().write(data)
        self.start_flush(1 << 20)
        return size_bytes

    def start_flush(self, least_bytes: int = 1 << 16) -> None:
        """Sets the disk to work now, so that the final sync has little to wait for."""
        if self._written - self._flushed >= least_bytes:
            os.posix_fadvise(self._fd, self._flushed, 0, os.POSIX_FADV_DONTNEED)
            self._flushed = self._written


class _Stream(_Sink):
    """Joins several inputs' lines into one stream."""

    def __init__(self) -> None:
        super().__init__(1, "standard output")
        self._ends_line = self._at_file_start = True
        self._outcomes: queue.SimpleQueue[Exception | None] = queue.SimpleQueue()

    def interrupt(self) -> None:
        self._outcomes.put(InterruptedError())

    def _send(self, data: memoryview | bytes) -> None:
        def attempt() -> None:
            try:
                _Sink.write(self, data)
                self._outcomes.put(None)
            except Exception as error:
                self._outcomes.put(error)

        # A daemon, since nothing can interrupt its write to a pipe that nobody reads.
        threading.Thread(target=attempt, name="maybeset output", daemon=True).start()
        if error := self._outcomes.get():
            raise error

    def next_file(self) -> None:
        self._at_file_start = True

    def write(self, data: Any) -> int:
        given = rest = memoryview(data).cast("B")
        if self._at_file_start and self._written and bytes(rest[:3]) == codecs.BOM_UTF8:
            rest = rest[3:]
        if rest:
            if self._at_file_start and not self._ends_line:
                self._send(b"\n")
            self._send(rest)
            self._at_file_start, self._ends_line = False, rest[-1] == ord("\n")
        return len(given)


class StandardOutput:
    compresses = False

    def __init__(self) -> None:
        sys.stdout.flush()
        self._stream = _Stream()

    def interrupt(self) -> None:
        """Makes the present write fail at once, or else the next."""
        self._stream.interrupt()

    @contextmanager
    def writing(self, source: Source) -> Iterator[Writer]:
        self._stream.next_file()
        writer = source.writer(cast(BinaryIO, self._stream), compress=self.compresses)
        yield writer
        writer.finish()

    def sync(self) -> None:
        if stat.S_ISREG(os.fstat(1).st_mode):
            os.fsync(1)
