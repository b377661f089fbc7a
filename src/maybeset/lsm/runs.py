"""A run: a file of sorted entries that never change, with their Bloom filter and checksums.

native/kernel/index/run.hpp searches it, and docs/format.md describes the bytes.
"""

import mmap
import os
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any, NamedTuple, Self, TypeAlias

import numpy as np

from maybeset._native import core, index
from maybeset.errors import CorruptFileError
from maybeset.filters import geometry
from maybeset.lsm.entries import Entries, EntryType, scattered, table_entries
from maybeset.storage.blocks import BLOCK_BYTES, CHECKSUM_BYTES, BlockChecks, BlockChecksummer
from maybeset.storage.memory import LINE_BYTES, Section, allocate, duplicate, map_file

# A false "maybe" costs one read of the run. This rate takes one line of 12 bits a key.
ERROR_RATE = 0.005
# The share of a run's home slots that hold an entry.
LOAD = 0.85

# The magic, a checksum of the blocks' checksums, the `EntryType`, and the fields of `_Shape`.
_MAGIC, _FOOTER = b"MSETRUN3", struct.Struct("<8s8Q")
# The runs of 0.1.0 and 0.2.0 have no checksums of blocks. Their magic tells whether entries have
# marks, and is followed by the bytes in an entry, the entries, home slots, all slots and the
# filter's shape.
_OLD_MAGICS, _OLD_FOOTER = (b"MSETRUN1", b"MSETRUN2"), struct.Struct("<8s6Q")
# A whole number of cache lines, and of entries of any size.
_WINDOW_STEP = 3 * LINE_BYTES
_MAX_WINDOW_BYTES = 4096 * _WINDOW_STEP
_UNMAPPED: Section = np.empty(0, np.uint8)

Fill: TypeAlias = Callable[[int, int, Section], bool]
"""`fill(homes, first, window)` writes a run's next slots, from number `first` on, or its next
packed blocks into `window`. It returns whether entries remain."""


class _Shape(NamedTuple):
    marked: int
    """1 if the entries have marks."""
    entries: int
    homes: int
    """The number of home slots, or 0 if the entries are packed."""
    entries_bytes: int
    regions: int
    region_blocks: int

    @property
    def filter_end(self) -> int:
        return self.entries_bytes + self.regions * self.region_blocks * LINE_BYTES

    def params(self, entry_type: EntryType) -> dict[str, int]:
        """Returns what native code needs to know of the run."""
        return {**self._asdict(), "entry_type": entry_type, "block_words": 8, "probes": 1}


class SortedRun:
    """A run whose file is mapped. Opening it reads only the footer, and native code checks each
    block when a look-up first needs it.

    Attributes:
        checksum: What a snapshot knows the file by.
        filter: Its Bloom filter, in the mapped file unless it has been given memory of its own.
        is_old: Whether it is of 0.1.0 or 0.2.0, and so must be read whole to be opened.
    """

    def __init__(self, path: Path, entry_type: EntryType) -> None:
        """Use `open` or `write`: this verifies no checksum."""
        self.path, self._entry_type = path, entry_type
        with open(path, "rb") as file:
            self.size_bytes = os.fstat(file.fileno()).st_size
            if self.size_bytes < _FOOTER.size:
                raise CorruptFileError(f"{path} is cut short")
            self._map(file)
        footer = self._pages[-_FOOTER.size :]
        self.is_old = not footer.startswith(_MAGIC)
        self.checksum = core.checksum([footer])
        self._shape = shape = self._read_old(footer) if self.is_old else self._read(footer)
        self.count, self.params = shape.entries, shape.params(entry_type)
        self.filter_bytes = shape.filter_end - shape.entries_bytes
        self.checks, self._loaded_filter = BlockChecks.of(path), _UNMAPPED

    def _read(self, footer: bytes) -> _Shape:
        _, _, entry_type, *fields = _FOOTER.unpack(footer)
        shape = _Shape(*fields)
        first_keys = shape.entries_bytes // BLOCK_BYTES * self._entry_type.has_short_keys
        self._body_bytes = shape.filter_end + 8 * first_keys
        checksums = -(-self._body_bytes // BLOCK_BYTES) * CHECKSUM_BYTES
        return self._validated(shape, entry_type == self._entry_type, checksums + _FOOTER.size)

    def _read_old(self, footer: bytes) -> _Shape:
        magic, entry, count, homes, slots, *rest = _OLD_FOOTER.unpack(footer[-_OLD_FOOTER.size :])
        shape = _Shape(magic == _OLD_MAGICS[1], count, homes, slots * entry, *rest)
        self._body_bytes = shape.filter_end
        is_known = magic in _OLD_MAGICS and not self._entry_type.has_short_keys
        is_known &= entry == self._entry_type.size_bytes
        return self._validated(shape, is_known, _OLD_FOOTER.size)

    def _validated(self, shape: _Shape, is_known: bool, trailer_bytes: int) -> _Shape:
        if self._entry_type.has_short_keys:
            fits = not shape.homes and not shape.entries_bytes % BLOCK_BYTES
            fits &= shape.entries <= shape.entries_bytes
        else:
            fits = shape.entries <= shape.homes < shape.entries_bytes // self._entry_type.size_bytes
            fits &= not shape.entries_bytes % LINE_BYTES
        is_whole = self._body_bytes + trailer_bytes == self.size_bytes
        if not (is_known and fits and is_whole and shape.marked <= 1):
            raise CorruptFileError(f"{self.path} is cut short or damaged")
        return shape

    @classmethod
    def open(cls, path: Path, checksum: int, entry_type: EntryType) -> Self:
        """Opens the run that a snapshot names with that checksum, or raises CorruptFileError."""
        run = cls(path, entry_type)
        if run.is_old:
            with run.read_in_order():
                pieces = range(0, run.size_bytes, step := 1 << 26)
                run.checksum = core.checksum(run._file[at : at + step] for at in pieces)
        else:
            run.checks = BlockChecks.of(path, run._checksums)
        if run.checksum != checksum:
            raise CorruptFileError(f"{path} is damaged: its checksum differs")
        return run

    @classmethod
    def write(
        cls,
        path: Path,
        count: int,
        entry_type: EntryType,
        fill: Fill,
        scratch: Section,
        marked: bool,
    ) -> Self:
        """Writes a run of the `count` entries that `fill` gives, using `scratch` as its buffer."""
        try:
            # Nothing is written through a mapping, where a full disk would kill the process.
            with (
                open(path, "w+b") as file,
                SpooledTemporaryFile(1 << 18, dir=str(path.parent)) as spool,
            ):
                _RunWriter(file, spool, entry_type, scratch).write(count, fill, marked)
            return cls(path, entry_type)
        except BaseException as error:
            path.unlink(missing_ok=True)
            if isinstance(error, OSError):
                error.filename = str(path)
            raise

    def _map(self, file: IO[bytes]) -> None:
        self._pages = map_file(file.fileno(), self.size_bytes)
        self._pages.madvise(mmap.MADV_RANDOM)
        self._file: Section = np.frombuffer(self._pages, np.uint8)

    def unmap(self) -> None:
        """Gives back the address space. Nothing can be looked up until `map`."""
        self._had_checks = bool(self.checks.blocks)
        self._file, self.checks = _UNMAPPED, self.checks._replace(checksums=_UNMAPPED)
        del self._pages

    def map(self) -> None:
        with open(self.path, "rb") as file:
            self._map(file)
        if self._had_checks:
            self.checks = self.checks._replace(checksums=self._checksums)

    @property
    def _body(self) -> Section:
        """The part of the file that the checksums cover."""
        return self._file[: self._body_bytes]

    @property
    def _checksums(self) -> Section:
        return self._file[self._body_bytes : -_FOOTER.size]

    @property
    def filter(self) -> Section:
        if self.has_loaded_filter:
            return self._loaded_filter
        return self._file[self._shape.entries_bytes : self._shape.filter_end]

    @property
    def has_loaded_filter(self) -> bool:
        return self._loaded_filter is not _UNMAPPED

    @property
    def sections(self) -> tuple[Section, ...]:
        """What native code works on."""
        return self._body, self.filter, *self.checks

    @contextmanager
    def read_in_order(self) -> Iterator[None]:
        """Lets the system read ahead, which helps a merge and would slow a look-up down."""
        self._pages.madvise(mmap.MADV_SEQUENTIAL)
        try:
            yield
        finally:
            self._pages.madvise(mmap.MADV_RANDOM)

    def load_filter(self) -> None:
        """Checks the filter, and copies it to memory of its own."""
        if not self.has_loaded_filter:
            with self.read_in_order():
                self.checks.check_span(self._body, self._shape.entries_bytes, self._body_bytes)
                self._loaded_filter = duplicate(self.filter)

    def drop_filter(self) -> None:
        """Goes back to the filter in the file."""
        self._loaded_filter = _UNMAPPED

    def check(self) -> None:
        """Reads all blocks that have not been checked yet. Raises CorruptFileError."""
        with self.read_in_order():
            self.checks.check_span(self._body)
        self.checks = BlockChecks.of(self.path)

    def check_if_repaid(self) -> None:
        """Calls `check` if look-ups have read so many single blocks that reading all is faster."""
        if self.checks.repays_reading_all(self.filter_bytes // BLOCK_BYTES):
            self.check()

    def entries(self, piece_bytes: int) -> Iterator[Entries]:
        """Checks the run, and yields all its entries, a piece at a time, in `scattered` order."""
        self.check()
        if not self._entry_type.has_short_keys:
            slots = self._file[: self._shape.entries_bytes]
            yield from table_entries(slots, self._entry_type, piece_bytes)
            return
        unpack = partial(index.unpack, self.params, self._body, self.checks.path)
        blocks = self._shape.entries_bytes // BLOCK_BYTES
        for chosen in scattered(blocks, piece_bytes // (2 * BLOCK_BYTES) + 1):
            yield Entries.from_slots(unpack(chosen), self._entry_type)


class _RunWriter:
    """Writes one run from its start to its end, in no more memory than a window takes."""

    def __init__(
        self, file: IO[bytes], spool: IO[bytes], entry_type: EntryType, scratch: Section
    ) -> None:
        """`spool` holds the checksums of the blocks until their turn comes."""
        self._file, self._spool, self._entry_type = file, spool, entry_type
        self._checksummer = BlockChecksummer()
        step = BLOCK_BYTES if entry_type.has_short_keys else _WINDOW_STEP
        size_bytes = min(len(scratch), _MAX_WINDOW_BYTES) // step * step
        self._window = scratch[:size_bytes] if size_bytes else allocate(step)

    def write(self, count: int, fill: Fill, marked: bool) -> None:
        homes, first_keys = 0, b""
        if self._entry_type.has_short_keys:
            first_keys = self._write_blocks(fill)
        else:
            self._write_slots(homes := int(count / LOAD) + 1, fill)
        bloom = geometry.size(count, ERROR_RATE)
        shape = _Shape(marked, count, homes, self._file.tell(), bloom.regions, bloom.region_blocks)
        self._write_filter(shape)
        self._append(first_keys)
        checksum = core.checksum(self._write_checksums())
        self._file.write(_FOOTER.pack(_MAGIC, checksum, self._entry_type, *shape))

    def _append(self, data: Any) -> None:
        self._file.write(data)
        self._spool.write(self._checksummer.update(data))

    def _write_slots(self, homes: int, fill: Fill) -> None:
        slots, more, entry_bytes = 0, True, self._entry_type.size_bytes
        while more or slots <= homes:
            steps = -(-max(homes + 1 - slots, 1) * entry_bytes // _WINDOW_STEP)
            piece = self._window[: steps * _WINDOW_STEP]
            more = fill(homes, slots, piece)
            slots += len(piece) // entry_bytes
            self._append(piece.data)

    def _write_blocks(self, fill: Fill) -> bytes:
        """Returns the first key of each block."""
        first_keys, more = [], True
        while more:
            more = fill(0, 0, self._window)
            keys = self._window.view(np.uint64)[:: BLOCK_BYTES // 8]
            used = int(np.count_nonzero(keys))
            first_keys.append(keys[:used].tobytes())
            self._append(self._window[: used * BLOCK_BYTES].data)
        return b"".join(first_keys)

    def _write_filter(self, shape: _Shape) -> None:
        """The filter's lines follow the entries' order, so it too is made a window at a time."""
        self._file.flush()
        entries = map_file(self._file.fileno(), shape.entries_bytes)
        params, at = shape.params(self._entry_type), 0
        size_bytes = shape.filter_end - shape.entries_bytes
        for start in range(0, size_bytes, len(self._window)):
            piece = self._window[: size_bytes - start]
            at = index.fill_filter(params, entries, at, start // LINE_BYTES, piece)
            self._append(piece.data)

    def _write_checksums(self) -> Iterator[bytes]:
        """Yields what it writes."""
        self._spool.write(self._checksummer.finish())
        self._spool.seek(0)
        while piece := self._spool.read(len(self._window)):
            self._file.write(piece)
            yield piece
