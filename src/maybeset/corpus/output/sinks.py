"""What a format's writer writes to when the output is a file."""

import io
from typing import Any

from maybeset.storage import system
from maybeset.storage.append import write_all


class Draft(io.RawIOBase):
    """Writes to an open file without a buffer. Its errors name the output, and not the draft."""

    def __init__(self, fd: int, name: str) -> None:
        self._fd, self._name, self._written, self._flushed = fd, name, 0, 0

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._written

    def write(self, data: Any) -> int:
        size_bytes = write_all(self._fd, data, self._name)
        self._written += size_bytes
        self.start_flush(1 << 20)
        return size_bytes

    def start_flush(self, least_bytes: int = 1 << 16) -> None:
        """Sets the disk to work now, so that the final sync has little to wait for."""
        if self._written - self._flushed >= least_bytes:
            system.start_writeback(self._fd, self._flushed)
            self._flushed = self._written
