"""A file that only grows, and that its owner cuts back to the last length it committed."""

import mmap
import os
import zlib
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
import numpy.typing as npt

from maybeset.errors import CorruptFileError
from maybeset.storage import system
from maybeset.storage.manifest import Count

# macOS refuses a write of 2 GiB.
_MOST_WRITE_BYTES = 1 << 30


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
    def __init__(self, path: Path, size_bytes: int) -> None:
        self.path, self.size_bytes = path, size_bytes
        self._synced_bytes = -1
        self._mapped: npt.NDArray[np.uint8] = np.empty(0, np.uint8)
        self._fd = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        if (found := os.fstat(self._fd).st_size) < size_bytes:
            self.close()
            raise CorruptFileError(f"{path} has {found} bytes and should have {size_bytes}")
        os.ftruncate(self._fd, size_bytes)
        os.lseek(self._fd, size_bytes, os.SEEK_SET)

    def fileno(self) -> int:
        return self._fd

    def append(self, data: Any) -> None:
        self.size_bytes += write_all(self._fd, data, self.path)

    def view(self, dtype: npt.DTypeLike) -> npt.NDArray[Any]:
        """The file so far, mapped."""
        if len(mapped := self._mapped) != self.size_bytes:
            del mapped
            self._mapped = np.empty(0, np.uint8)  # Or both mappings would need room at once.
            pages = mmap.mmap(self._fd, self.size_bytes, access=mmap.ACCESS_READ)
            self._mapped = mapped = np.frombuffer(pages, np.uint8)
        return mapped.view(dtype)

    def sync(self) -> int:
        """Makes the contents durable and returns their size."""
        if self._synced_bytes != self.size_bytes:
            system.sync(self._fd)
            self._synced_bytes = self.size_bytes
        return self.size_bytes

    def close(self) -> None:
        os.close(self._fd)


class CheckedSize(TypedDict):
    """The snapshot of a `CheckedFile`."""

    bytes: Count
    crc32: Count


class CheckedFile(AppendFile):
    """An AppendFile whose committed bytes are verified when it is opened."""

    def __init__(self, path: Path, snapshot: CheckedSize | None) -> None:
        """`snapshot` is what `prepare` returned, or None to start empty."""
        super().__init__(path, snapshot["bytes"] if snapshot else 0)
        self._crc = zlib.crc32(self.view(np.uint8).data)
        if snapshot and self._crc != snapshot["crc32"]:
            self.close()
            raise CorruptFileError(f"{path} is damaged: it fails its checksum")

    def append(self, data: Any) -> None:
        super().append(data)
        self._crc = zlib.crc32(data, self._crc)

    def prepare(self) -> CheckedSize:
        return {"bytes": self.sync(), "crc32": self._crc}

    def snapshot_at(self, size_bytes: int) -> CheckedSize:
        """What `prepare` returned, or would have, when the file had that size."""
        return {"bytes": size_bytes, "crc32": zlib.crc32(self.view(np.uint8)[:size_bytes].data)}
