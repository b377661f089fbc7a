"""Moves the arrays of any object from memory to a temporary file."""

import pickle
import tempfile
from pathlib import Path
from typing import IO, TypeVar

from maybeset.storage.append import write_all
from maybeset.storage.memory import map_file

Value = TypeVar("Value")

_PAGE_BYTES = 1 << 16
"""A multiple of every system's page size, since a mapping must start on a page."""
_ALIGNMENT = 64


class Spool:
    """A file without a name, which is gone once it is closed and nothing from it is in use."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._file: IO[bytes] | None = None
        self._size_bytes = 0

    def park(self, value: Value) -> Value:
        """A copy of `value` whose NumPy arrays are read-only, and mapped from the file."""
        buffers: list[pickle.PickleBuffer] = []
        frame = pickle.dumps(value, 5, buffer_callback=buffers.append)
        self._file = self._file or tempfile.TemporaryFile(buffering=0, dir=self._folder)  # noqa: SIM115
        start, spans, size_bytes = self._size_bytes, [], 0
        for buffer in buffers:
            self._file.seek(start + (at := _rounded_up(size_bytes, _ALIGNMENT)))
            if written := write_all(self._file.fileno(), buffer.raw(), self._folder):
                size_bytes = at + written
            spans.append(slice(at, at + written))
        if not size_bytes:
            return value
        self._size_bytes = _rounded_up(start + size_bytes, _PAGE_BYTES)
        pages = memoryview(map_file(self._file.fileno(), size_bytes, start))
        parked: Value = pickle.loads(frame, buffers=[pages[span] for span in spans])
        return parked

    def close(self) -> None:
        if self._file:
            self._file.close()


def _rounded_up(size_bytes: int, step: int) -> int:
    return -(-size_bytes // step) * step
