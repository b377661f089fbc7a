"""A run: a table of digests that never changes, in a file with its Bloom filter."""

import mmap
import os
import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO, Self, TypeAlias

import numpy as np

from maybeset._native import core, index
from maybeset.errors import CorruptFileError
from maybeset.filters import geometry
from maybeset.lsm.table import entry_bytes
from maybeset.storage.memory import LINE_BYTES, Section, allocate, map_file

# A false "maybe" costs one read of the run. This rate takes one line of 12 bits a key.
ERROR_RATE = 0.005
LOAD = 0.85
# By whether the entries have marks.
_MAGIC = {False: b"MSETRUN1", True: b"MSETRUN2"}
# After the magic: bytes in an entry, entries, home slots, all slots, regions, blocks in a region.
_FOOTER = struct.Struct("<8s6Q")
# Whole lines of either kind of entry.
_WINDOW_STEP = 3 * LINE_BYTES
_MAX_WINDOW_BYTES = 4096 * _WINDOW_STEP
_UNMAPPED: Section = np.empty(0, np.uint8)

# `fill(homes, first, window)` gives the slots from `first` on, and whether entries remain.
Fill: TypeAlias = Callable[[int, int, Section], bool]


def _params(homes: int, regions: int, region_blocks: int, marked: bool) -> dict[str, int]:
    shape = {"regions": regions, "region_blocks": region_blocks, "block_words": 8, "probes": 1}
    return {"homes": homes, "marked": marked, **shape}


class SortedRun:
    """`slots` are mapped, and so is `filter` unless it has been given memory of its own."""

    def __init__(self, path: Path, checksum: int, values: bool) -> None:
        self.path, self.checksum = path, checksum
        with open(path, "rb") as file:
            if (size_bytes := os.fstat(file.fileno()).st_size) < _FOOTER.size:
                raise CorruptFileError(f"{path} is cut short")
            self._pages = map_file(file.fileno(), size_bytes)
        magic, entry, count, homes, slots, regions, region_blocks = _FOOTER.unpack(
            self._pages[-_FOOTER.size :]
        )
        self.count: int = count
        self.size_bytes = len(self._pages)
        marked = magic == _MAGIC[True]
        self.params = _params(homes, regions, region_blocks, marked)
        self._filter_start = slots * entry
        filter_bytes = regions * region_blocks * LINE_BYTES
        if (
            (magic, entry) != (_MAGIC[marked], entry_bytes(values))
            or not count <= homes < slots
            or self._filter_start % LINE_BYTES
            or self._filter_start + filter_bytes + _FOOTER.size != self.size_bytes
        ):
            raise CorruptFileError(f"{path} is cut short or damaged")
        self._find_sections()
        self.filter = self.mapped_filter

    def _find_sections(self) -> None:
        whole = np.frombuffer(self._pages, np.uint8)
        self.slots = whole[: self._filter_start]
        self.mapped_filter = whole[self._filter_start : -_FOOTER.size]

    def unmap(self) -> None:
        """Gives back the address space. Nothing can be looked up until `map`."""
        if self.filter is self.mapped_filter:
            self.filter = _UNMAPPED
        self.slots = self.mapped_filter = _UNMAPPED
        del self._pages

    def map(self) -> None:
        with open(self.path, "rb") as file:
            self._pages = map_file(file.fileno(), self.size_bytes)
        was_mapped = self.filter is self.mapped_filter
        self._find_sections()
        if was_mapped:
            self.filter = self.mapped_filter
        self.expect_sweep(False)

    @classmethod
    def open(cls, path: Path, checksum: int, values: bool) -> Self:
        """Reads the whole file to check it."""
        run = cls(path, checksum, values)
        pages, step = memoryview(run._pages), 1 << 26
        if core.checksum(pages[at : at + step] for at in range(0, len(pages), step)) != checksum:
            raise CorruptFileError(f"{path} is damaged: its checksum differs")
        run.expect_sweep(False)
        return run

    @classmethod
    def write(
        cls,
        path: Path,
        count: int,
        values: bool,
        fill: Fill,
        scratch: Section,
        marked: bool,
    ) -> Self:
        """Nothing is written through a mapping, where a full disk would kill the process."""
        window = scratch[: min(len(scratch) // _WINDOW_STEP * _WINDOW_STEP, _MAX_WINDOW_BYTES)]
        try:
            with open(path, "w+b") as file:
                checksum = core.checksum(_write_pieces(file, count, values, fill, window, marked))
            run = cls(path, checksum, values)
        except BaseException as error:
            path.unlink(missing_ok=True)
            if isinstance(error, OSError):
                error.filename = str(path)
            raise
        run.expect_sweep(False)
        return run

    def expect_sweep(self, sweep: bool) -> None:
        """Reading ahead serves a merge, and wastes the disk's time on a look-up."""
        self._pages.madvise(mmap.MADV_NORMAL if sweep else mmap.MADV_RANDOM, 0, self._filter_start)

    def load_filter(self) -> None:
        if self.filter is self.mapped_filter:
            bits = allocate(self.filter.nbytes)
            bits[:] = self.filter
            self.filter = bits


def _write_pieces(
    file: BinaryIO,
    count: int,
    values: bool,
    fill: Fill,
    window: Section,
    marked: bool,
) -> Iterator[object]:
    """Yields what it writes."""
    entry, homes = entry_bytes(values), int(count / LOAD) + 1
    slots, more = 0, True
    while more or slots <= homes:
        lines = -(-max(homes + 1 - slots, 1) * entry // _WINDOW_STEP)
        piece = window[: lines * _WINDOW_STEP]
        more = fill(homes, slots, piece)
        slots += len(piece) // entry
        file.write(piece.data)
        yield piece
    file.flush()

    # The filter's blocks follow the order of the slots, so it needs no more than a window either.
    shape = geometry.size(count, ERROR_RATE)
    params = _params(homes, shape.regions, shape.region_blocks, marked)
    pages = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    at = 0
    for start in range(0, shape.size_bytes, len(window)):
        piece = window[: shape.size_bytes - start]
        at = index.fill_filter(params, pages, values, at, start // LINE_BYTES, piece)
        file.write(piece.data)
        yield piece

    footer = _FOOTER.pack(
        _MAGIC[marked], entry, count, homes, slots, shape.regions, shape.region_blocks
    )
    file.write(footer)
    yield footer
