"""Random access to a stored file, in a form that pyarrow reads quickly."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from maybeset.records.formats.stored import StoredFile

# A header of unknown length is read with what follows it.
_OVERREAD_BYTES = 1 << 10


class Ranges:
    """Reads parts of `file`, a pyarrow file. Give `for_arrow` to pyarrow's own readers."""

    def __init__(self, file: Any) -> None:
        self.for_arrow = self._file = file
        self.size_bytes: int = file.size()

    def read_at(self, start: int, size_bytes: int) -> bytes:
        """Reads up to `size_bytes` bytes: fewer at the file's end, and none from outside it."""
        size_bytes = min(size_bytes, self.size_bytes - start)
        return self._file.read_at(size_bytes, start) if start >= 0 and size_bytes > 0 else b""

    def expect(self, start: int, end: int) -> None:
        """Says that the next reads will lie between those offsets."""


class RemoteRanges(Ranges):
    """Fetches what is expected in one request, however many reads follow."""

    def __init__(self, file: Any) -> None:
        super().__init__(file)
        self._start, self._held = 0, b""
        self.for_arrow = pa.PythonFile(_Cursor(self), "r")

    def read_at(self, start: int, size_bytes: int) -> bytes:
        at = start - self._start
        if 0 <= at <= at + size_bytes <= len(self._held):
            return self._held[at : at + size_bytes]
        return super().read_at(start, size_bytes)

    def expect(self, start: int, end: int) -> None:
        self._start, self._held = start, self.read_at(start, end - start + _OVERREAD_BYTES)


class _Cursor(io.RawIOBase):
    def __init__(self, ranges: Ranges) -> None:
        self._ranges, self._at = ranges, 0

    def readable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._ranges.size_bytes)[whence]
        return self._at

    def read(self, size: int = -1) -> bytes:
        piece = self._ranges.read_at(self._at, size)
        self._at += len(piece)
        return piece


@contextmanager
def ranges_of(source: StoredFile) -> Iterator[Ranges]:
    with source.open() as file:
        if source.remote:
            yield RemoteRanges(file)
        else:
            # Through a Python file, each read would take the GIL. A mapping would end the
            # process if another one cut the file.
            with pa.OSFile(os.fsencode(source.location or "")) as native:
                yield Ranges(native)
