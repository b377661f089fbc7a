"""Checksums for each block of a file, so that a reader verifies only the blocks that it needs."""

import os
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import numpy.typing as npt

from maybeset._native import blocks as native
from maybeset.storage.memory import Section

BLOCK_BYTES = 4096
CHECKSUM_BYTES = 4
# A long range is checked in steps of this size, between which Ctrl-C is noticed.
_STEP_BYTES = 1 << 26
# Reading one block by itself takes a disk about as long as reading this many in order.
_RANDOM_READ_BLOCKS = 16


class BlockChecksummer:
    """Computes the checksums of a file's blocks while the file is written in pieces of any size."""

    def __init__(self, blocks: int = 0, tail: bytes = b"") -> None:
        """The file already has that many whole `blocks`, followed by the bytes of `tail`."""
        self._blocks, self.tail = blocks, tail

    def update(self, data: Any) -> bytes:
        """Takes the file's next bytes, and returns the checksums of the blocks that they end."""
        rest, found = np.frombuffer(data, np.uint8), b""
        if self.tail:
            missing = BLOCK_BYTES - len(self.tail)
            self.tail, rest = self.tail + rest[:missing].tobytes(), rest[missing:]
            if len(self.tail) < BLOCK_BYTES:
                return found
            found = self._checksums(self.tail)
        whole = len(rest) - len(rest) % BLOCK_BYTES
        self.tail = rest[whole:].tobytes()
        return found + self._checksums(rest[:whole])

    def finish(self) -> bytes:
        """Returns the checksum of the last block if that is short, and otherwise nothing."""
        return self._checksums(self.tail)

    def _checksums(self, data: bytes | Section) -> bytes:
        found = native.checksums(data, self._blocks)
        self._blocks += len(found) // CHECKSUM_BYTES
        return found


class BlockChecks(NamedTuple):
    """The stored checksums of a file's first blocks, and which of those blocks have passed.

    native/kernel/index/block_checks.hpp does the work. Any number of threads may use it.
    """

    checksums: Section
    passed: Section
    """The number of blocks that have passed, as 8 bytes, and then one bit for each block."""
    path: Section
    """For error messages."""

    @classmethod
    def of(cls, path: Path, checksums: Section | None = None) -> Self:
        """Without `checksums`, the file needs no checks."""
        checksums = np.empty(0, np.uint8) if checksums is None else checksums
        passed = np.zeros(2 + len(checksums) // CHECKSUM_BYTES // 64, np.uint64)
        return cls(checksums, passed.view(np.uint8), np.frombuffer(os.fsencode(path), np.uint8))

    @property
    def blocks(self) -> int:
        return len(self.checksums) // CHECKSUM_BYTES

    @property
    def passed_blocks(self) -> int:
        return int.from_bytes(self.passed[:8].data, "little")

    def repays_reading_all(self, already_read: int = 0) -> bool:
        """Whether the blocks that were read one by one have cost as much as reading the rest in
        order would. `already_read` of those that have passed were not read one by one."""
        passed = self.passed_blocks
        return 0 < self.blocks - passed <= (passed - already_read) * _RANDOM_READ_BLOCKS

    def check(self, file: int | Section, starts: npt.ArrayLike, ends: npt.ArrayLike) -> None:
        """Raises CorruptFileError unless the bytes from each start up to its end are whole.

        `file` is a descriptor, or the file's mapping.
        """
        if len(self.checksums):
            starts, ends = np.ascontiguousarray(starts, "i8"), np.ascontiguousarray(ends, "i8")
            if isinstance(file, int):
                native.check_file(self, file, starts, ends)
            else:
                native.check_mapped(self, file, starts, ends)

    def check_span(self, file: int | Section, start: int = 0, end: int | None = None) -> None:
        """As `check`, for one range of any length. By default that is the whole file."""
        end = self.blocks * BLOCK_BYTES if end is None else min(end, self.blocks * BLOCK_BYTES)
        for at in range(start, end, _STEP_BYTES):
            self.check(file, at, min(at + _STEP_BYTES, end))
