"""Arrays that grow with the input, kept in files so that they take none of the memory budget."""

import mmap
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

    def rows(self, *, at_random: bool = False) -> npt.NDArray[Any]:
        """Returns all so far, mapped. Changing them in place needs no more room on the disk.
        With `at_random`, the disk reads no more than is asked for."""
        if not self.count:
            return self._like
        pages = mmap.mmap(self._file.fileno(), self._file.size_bytes)
        pages.madvise(mmap.MADV_RANDOM if at_random else mmap.MADV_NORMAL)
        return np.frombuffer(pages, self._like.dtype).reshape(self.count, *self._like.shape[1:])

    def fill(self, count: int, value: Any) -> npt.NDArray[Any]:
        """Appends the row `value` that many times, and gives all rows."""
        for piece in pieces(count) or [slice(0, 0)]:
            self.append(np.full((piece.stop - piece.start, *value.shape), value))
        return self.rows()
