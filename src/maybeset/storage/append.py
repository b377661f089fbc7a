"""A file that only grows, and that its owner cuts back to the last length it committed."""

import mmap
import os
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import numpy as np
import numpy.typing as npt

from maybeset.errors import CorruptFileError
from maybeset.storage import system
from maybeset.storage.blocks import BLOCK_BYTES, CHECKSUM_BYTES, BlockChecks, BlockChecksummer
from maybeset.storage.manifest import Count
from maybeset.storage.memory import map_file

# macOS refuses a write of 2 GiB.
_MOST_WRITE_BYTES = 1 << 30
# A job that has read no more blocks of a file than this may well be a small one.
_FEW_BLOCKS = 1024


def write_all(fd: int, data: Any, name: object, offset: int | None = None) -> int:
    """Writes any contiguous buffer and returns its size. An error names the file."""
    rest = np.frombuffer(data, np.uint8).data
    size_bytes = len(rest)
    try:
        while rest:
            if offset is None:
                rest = rest[os.write(fd, rest) :]
            else:
                position = offset + size_bytes - len(rest)
                rest = rest[os.pwrite(fd, rest[:_MOST_WRITE_BYTES], position) :]
    except OSError as error:
        error.filename = str(name)
        raise
    return size_bytes


class AppendFile:
    _advice = mmap.MADV_NORMAL

    def __init__(self, path: Path, size_bytes: int) -> None:
        self.path, self.size_bytes = path, size_bytes
        self._synced_bytes = -1
        self._mapped: npt.NDArray[np.uint8] = np.empty(0, np.uint8)
        self._fd = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        if (found := os.fstat(self._fd).st_size) < size_bytes:
            os.close(self._fd)
            raise CorruptFileError(f"{path} has {found} bytes and should have {size_bytes}")
        os.ftruncate(self._fd, size_bytes)
        os.lseek(self._fd, size_bytes, os.SEEK_SET)

    def fileno(self) -> int:
        return self._fd

    def append(self, data: Any) -> None:
        self.size_bytes += write_all(self._fd, data, self.path)

    def view(self, dtype: npt.DTypeLike) -> npt.NDArray[Any]:
        """The file so far, mapped."""
        if self.size_bytes % np.dtype(dtype).itemsize:
            raise CorruptFileError(f"{self.path} is damaged: its last row is cut")
        if len(mapped := self._mapped) != self.size_bytes:
            del mapped
            self._mapped = np.empty(0, np.uint8)  # Or both mappings would need room at once.
            pages = mmap.mmap(self._fd, self.size_bytes, access=mmap.ACCESS_READ)
            pages.madvise(self._advice)
            self._mapped = mapped = np.frombuffer(pages, np.uint8)
        return mapped.view(dtype)

    def sync(self) -> int:
        """Makes the contents durable and returns their size."""
        if self._synced_bytes != self.size_bytes:
            system.sync(self._fd)
            self._synced_bytes = self.size_bytes
        return self.size_bytes

    def close(self) -> None:
        self._mapped = np.empty(0, np.uint8)
        os.close(self._fd)


class CheckedSize(TypedDict):
    """The snapshot of a `CheckedFile`."""

    bytes: Count
    tail_crc32: NotRequired[Count]
    """Of the bytes after the last whole block."""
    crc32: NotRequired[Count]
    """Of all the bytes. Only 0.1.0 and 0.2.0 stored it, and they kept no checksums of blocks."""


class CheckedFile(AppendFile):
    """An AppendFile with a checksum for each whole block, in a second file beside it.

    Opening it reads only its last bytes. Whoever reads others must `check` them before relying on
    them, which costs little for a block that has passed before.
    """

    _advice = mmap.MADV_RANDOM

    def __init__(self, path: Path, snapshot: CheckedSize | None) -> None:
        """`snapshot` is what `prepare` returned, or None to start empty."""
        snapshot = snapshot or {"bytes": 0, "tail_crc32": 0}
        super().__init__(path, snapshot["bytes"])
        with ExitStack() as on_error:
            on_error.callback(super().close)
            blocks = 0 if "crc32" in snapshot else self.size_bytes // BLOCK_BYTES
            self._checksums = AppendFile(_checksums_path(path), blocks * CHECKSUM_BYTES)
            on_error.callback(self._checksums.close)
            self._checksummer = BlockChecksummer(blocks)
            for piece in _unblocked_pieces(self._fd, path, snapshot):
                self._checksums.append(self._checksummer.update(piece))
            self._checks = _stored_checks(path, blocks)
            system.expect_random_reads(self._fd)
            on_error.pop_all()

    @property
    def checks(self) -> BlockChecks:
        """For native code that reads the file. The first use after many single blocks have been
        read checks all others, since reading in order is faster."""
        if self._checks.passed_blocks > _FEW_BLOCKS and self._checks.repays_reading_all():
            self._checks.check_span(self._fd)
        return self._checks

    def check(self, starts: npt.ArrayLike, ends: npt.ArrayLike) -> None:
        """Raises CorruptFileError unless the bytes from each start up to its end are whole."""
        self.checks.check(self._fd, starts, ends)

    def append(self, data: Any) -> None:
        super().append(data)
        self._checksums.append(self._checksummer.update(data))

    def prepare(self) -> CheckedSize:
        if self._checksums.size_bytes:
            self._checksums.sync()
        return {"bytes": self.sync(), "tail_crc32": zlib.crc32(self._checksummer.tail)}

    def snapshot_at(self, size_bytes: int) -> CheckedSize:
        """Returns what `prepare` did, or would have, when the file had that size."""
        self.prepare()
        self.check(start := size_bytes - size_bytes % BLOCK_BYTES, size_bytes)
        tail = os.pread(self._fd, size_bytes - start, start)
        return {"bytes": size_bytes, "tail_crc32": zlib.crc32(tail)}

    def close(self) -> None:
        self._checksums.close()
        super().close()


def verify(path: Path, snapshot: CheckedSize) -> None:
    """Reads all of a `CheckedFile`, and changes nothing. Raises CorruptFileError."""
    with open(path, "rb") as file:
        for _ in _unblocked_pieces(file.fileno(), path, snapshot):
            pass
        if "crc32" not in snapshot:
            _stored_checks(path, snapshot["bytes"] // BLOCK_BYTES).check_span(file.fileno())


def _checksums_path(path: Path) -> Path:
    return path.with_name(f"{path.name}-checksums")


def _stored_checks(path: Path, blocks: int) -> BlockChecks:
    if not blocks:
        return BlockChecks.of(path)
    with open(_checksums_path(path), "rb") as file:
        if os.fstat(file.fileno()).st_size < blocks * CHECKSUM_BYTES:
            raise CorruptFileError(f"{file.name} is cut short")
        pages = map_file(file.fileno(), blocks * CHECKSUM_BYTES)
    pages.madvise(mmap.MADV_RANDOM)
    return BlockChecks.of(path, np.frombuffer(pages, np.uint8))


def _unblocked_pieces(fd: int, path: Path, snapshot: CheckedSize) -> Iterator[bytes]:
    """Yields the bytes that have no checksums of blocks, and then raises if they are damaged."""
    end, crc = snapshot["bytes"], 0
    start = 0 if "crc32" in snapshot else end - end % BLOCK_BYTES
    while start < end and (piece := os.pread(fd, min(end - start, 1 << 22), start)):
        start, crc = start + len(piece), zlib.crc32(piece, crc)
        yield piece
    if start < end or crc != snapshot.get("crc32", snapshot.get("tail_crc32")):
        raise CorruptFileError(f"{path} is damaged: it fails its checksum")
