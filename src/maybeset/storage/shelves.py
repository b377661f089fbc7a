"""Arrays that grow with the input, kept in files so that they take none of the memory budget."""

import os
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from maybeset.storage.append import AppendFile

# Long arrays are worked on this many rows at a time.
PIECE_ROWS = 1 << 18


def pieces(rows: int, step: int = PIECE_ROWS) -> list[slice]:
    return [slice(start, min(start + step, rows)) for start in range(0, rows, step)]


class Shelf:
    """Rows of one type and shape, in a file in `folder` that goes when `stack` is closed."""

    def __init__(self, folder: Path, stack: ExitStack) -> None:
        fd, path = tempfile.mkstemp(dir=folder, prefix="shelf-")
        os.close(fd)
        stack.callback(os.unlink, path)
        self._file = stack.enter_context(closing(AppendFile(Path(path), 0)))
        self._like: npt.NDArray[Any] = np.empty(0)
        self.count = 0

    def append(self, rows: npt.NDArray[Any]) -> None:
        self._file.append(np.ascontiguousarray(rows).reshape(-1).view(np.uint8))
        self._like, self.count = np.empty((0, *rows.shape[1:]), rows.dtype), self.count + len(rows)

    def rows(self) -> npt.NDArray[Any]:
        """All so far, mapped. Changing them in place needs no more room on the disk."""
        if not self.count:
            return self._like
        shape = self.count, *self._like.shape[1:]
        return np.asarray(np.memmap(self._file.path, self._like.dtype, "r+", shape=shape))

    def fill(self, count: int, value: Any) -> npt.NDArray[Any]:
        """Appends `value`, a NumPy scalar, that many times, and gives all rows."""
        for piece in pieces(count) or [slice(0, 0)]:
            self.append(np.full(piece.stop - piece.start, value))
        return self.rows()


class RaggedShelf:
    """As `Shelf`, where each record has any number of rows."""

    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self._rows, self._offsets = Shelf(folder, stack), Shelf(folder, stack)
        self._offsets.append(np.zeros(1, np.int64))
        self._mapped: tuple[npt.NDArray[Any], npt.NDArray[np.int64]] | None = None

    def append(self, rows: npt.NDArray[Any], counts: npt.NDArray[Any]) -> None:
        self._offsets.append(self._rows.count + np.cumsum(counts, dtype=np.int64))
        self._rows.append(rows)

    def take(self, records: npt.NDArray[np.int64]) -> npt.NDArray[Any]:
        """The rows of those records, in that order. Nothing may be appended afterwards."""
        rows, offsets = self._mapped = self._mapped or (self._rows.rows(), self._offsets.rows())
        starts = offsets[records]
        counts = offsets[records + 1] - starts
        shifts = np.repeat(starts - (np.cumsum(counts) - counts), counts)
        taken: npt.NDArray[Any] = rows.take(shifts + np.arange(len(shifts)), axis=0)
        return taken
