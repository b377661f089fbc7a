"""One shard of `--approximate`'s filter, of which a small job reads and writes only a little.

It is stored as a scalable filter's .mset file and a .changes file. The second has the checksums of
the first's blocks, and the cache lines that have changed since the first was written.
"""

import mmap
import os
import shutil
import struct
import threading
from pathlib import Path
from typing import Any, Self

import numpy as np

from maybeset._native import core, probes
from maybeset.core.keys import Mask, hash_many
from maybeset.core.loading import load
from maybeset.errors import CorruptFileError, IncompatibleError
from maybeset.filters.scalable import ScalableBloomFilter
from maybeset.lsm.entries import Digests, Values
from maybeset.storage import container, system
from maybeset.storage.append import write_all
from maybeset.storage.atomic import sync_folder
from maybeset.storage.blocks import BLOCK_BYTES, CHECKSUM_BYTES, BlockChecks, BlockChecksummer
from maybeset.storage.memory import LINE_BYTES, Section, map_file

# A .changes file begins with a checksum and the number of changed lines.
_HEADER = struct.Struct("<2Q")
_CHANGE = np.dtype([("line", "<i8"), ("bytes", "u1", LINE_BYTES)])
# With more changed lines than this, the .mset file is written anew.
MOST_CHANGES = 2048


def changes_path(path: Path) -> Path:
    return path.with_suffix(".changes")


class ShardFilter:
    """A growing filter of digests. One thread at a time may add, and any may ask meanwhile."""

    def __init__(self, filter: ScalableBloomFilter, file: "_MappedFile | None" = None) -> None:
        self.filter, self._file, self._lock, self._lookups = filter, file, threading.Lock(), 0

    @classmethod
    def open(cls, path: Path, *, has_changes: bool) -> Self:
        """Without a .changes file, as 0.1.0 and 0.2.0 stored it, the filter is read whole."""
        try:
            if not has_changes:
                return cls(load(path, kind=ScalableBloomFilter))
            file = _MappedFile(path)
            return cls(file.filter, file)
        except (FileNotFoundError, IncompatibleError) as error:
            name = getattr(error, "filename", path)
            raise CorruptFileError(f"{name} is missing, or is not the state's filter") from None

    def add_many(self, digests: Digests) -> Mask:
        keys = digests.view("V16").reshape(-1)
        with self._lock:
            self._read_for(keys, adding=True)
        return self.filter.add_many(keys)

    def contains_many(self, digests: Digests) -> Mask:
        keys = digests.view("V16").reshape(-1)
        with self._lock:
            self._read_for(keys, adding=False)
            filter = self.filter
        return filter.contains_many(keys, threads=1)

    def _read_for(self, keys: Any, *, adding: bool) -> None:
        """Reads the lines that the keys need, or the whole filter once that is the cheaper way."""
        if not (file := self._file):
            return
        self._lookups += len(keys)
        may_grow = adding and self.filter.estimated_count + len(keys) >= self.filter.capacity
        is_small = not may_grow and 2 * self._lookups <= file.checks.blocks
        if is_small:
            file.fetch_for(hash_many(keys, None), adding=adding)
        if not is_small or len(file.changed) > MOST_CHANGES:
            file.fetch_all()
            self.filter, self._file = self.filter.copy(), None

    def check(self) -> None:
        """Reads all of it. Raises CorruptFileError."""
        if self._file:
            self._file.fetch_all()

    def save(self, path: Path) -> None:
        """Writes both files durably, under names that no commit uses."""
        with self._lock:
            path.parent.mkdir(exist_ok=True)
            if self._file:
                self._file.save(path)
                return
        with self.filter._reading() as layout:
            _write(path, pieces := container.serialize(self.filter._contents(layout)))
            checksummer = BlockChecksummer()
            checksums = b"".join([*map(checksummer.update, pieces), checksummer.finish()])
        _save_changes(path, pieces[0], np.empty(0, _CHANGE), checksums)


def _write(path: Path, pieces: list[Any]) -> None:
    # A file that an interrupted run has left there may be a link to one that is in use.
    path.unlink(missing_ok=True)
    with open(path, "xb", buffering=0) as file:
        for piece in pieces:
            write_all(file.fileno(), piece, path)
        system.sync(file.fileno())


def _save_changes(path: Path, header: bytes, changes: Any, checksums: Any) -> None:
    """`header` is that of the .mset file, to which the checksum ties the changes."""
    start = _HEADER.pack(core.checksum([header, changes]), len(changes))
    _write(changes_path(path), [start + changes.tobytes(), checksums])
    sync_folder(path.parent)


class _MappedFile:
    """A filter in a private mapping of its file. A line may be used only once it has been fetched,
    which checks its block and applies its stored change.

    Attributes:
        changed: The numbers of the lines that differ from the file's, or may.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        with open(path, "rb", buffering=0) as file:
            system.expect_random_reads(file.fileno())
            self._header = file.read(container.HEADER_BYTES)
            container.ContainerHeader.unpack(self._header, str(path))
            self._pages = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
            self._pages.madvise(mmap.MADV_RANDOM)
            self._bytes: Section = np.frombuffer(self._pages, np.uint8)
            contents = container.read(file, str(path), self._bytes, verify=False)
        self._lines = self._bytes.reshape(-1, LINE_BYTES)
        self._read_changes()
        self._starts = [own.ctypes.data - self._bytes.ctypes.data for own in contents.sections]
        # Each layer is a section with its count of keys, and one with its bits.
        self._fetch(counts := np.array(self._starts[::2], np.int64) // LINE_BYTES)
        self.changed.update(counts[-1:].tolist())
        self.filter = ScalableBloomFilter._from_contents(contents, str(path), None)

    def _read_changes(self) -> None:
        damaged = CorruptFileError(f"{changes_path(self._path)} is cut short or damaged")
        with open(changes_path(self._path), "rb") as file:
            if (size_bytes := os.fstat(file.fileno()).st_size) < _HEADER.size:
                raise damaged
            pages = map_file(file.fileno(), size_bytes)
        pages.madvise(mmap.MADV_RANDOM)
        checksum, count = _HEADER.unpack_from(pages)
        end = _HEADER.size + count * _CHANGE.itemsize
        if end + -(-len(self._bytes) // BLOCK_BYTES) * CHECKSUM_BYTES != size_bytes:
            raise damaged
        self._unapplied = changes = np.frombuffer(pages[_HEADER.size : end], _CHANGE)
        are_lines = (changes["line"] >= 0) & (changes["line"] < len(self._lines))
        if core.checksum([self._header, changes]) != checksum or not are_lines.all():
            raise damaged
        self.changed = set(changes["line"].tolist())
        self.checks = BlockChecks.of(self._path, np.frombuffer(pages, np.uint8, offset=end))

    def _fetch(self, lines: Values) -> None:
        self.checks.check(self._bytes, lines * LINE_BYTES, (lines + 1) * LINE_BYTES)
        if (are_due := np.isin(self._unapplied["line"], lines)).any():
            due, self._unapplied = self._unapplied[are_due], self._unapplied[~are_due]
            self._lines[due["line"]] = due["bytes"]

    def fetch_all(self) -> None:
        self._pages.madvise(mmap.MADV_NORMAL)
        self.checks.check_span(self._bytes)
        self._fetch(self._unapplied["line"])

    def fetch_for(self, hashes: Digests, *, adding: bool) -> None:
        """Fetches the lines on which the answers for these hashes depend, and those that adding
        them may change. In each layer, a key's probes after the first that fails do not matter."""
        layers, words = self.filter._params["layers"], self._bytes.view(np.uint64)
        for layer, start in zip(layers, self._starts[1::2], strict=True):
            found = np.frombuffer(probes.places(layer, hashes), np.int64)
            found, steps = found.reshape(-1, layer["probes"], 2), np.arange(layer["block_words"])
            for probe in range(layer["probes"]):
                firsts, picks = start // 8 + found[:, probe, 0] * len(steps), found[:, probe, 1:]
                self._fetch(lines := firsts * 8 // LINE_BYTES)
                if adding and layer is layers[-1]:
                    self.changed.update(lines.tolist())
                else:
                    bits = words[firsts[:, None] + steps].view(np.int64) >> (
                        picks >> 8 * steps & 63
                    )
                    found = found[(bits & 1).all(axis=1)]

    def save(self, path: Path) -> None:
        """Gives the same .mset file that name too, and writes all changes so far beside it."""
        path.unlink(missing_ok=True)
        try:
            os.link(self._path, path)
        except OSError:  # Not every file system has hard links.
            shutil.copyfile(self._path, path)
            system.sync_files([str(path)])
        self._path = path
        lines = np.setdiff1d(np.array(list(self.changed), np.int64), self._unapplied["line"])
        applied = np.empty(len(lines), _CHANGE)
        applied["line"], applied["bytes"] = lines, self._lines[lines]
        changes = np.concatenate([self._unapplied, applied])
        _save_changes(path, self._header, changes, self.checks.checksums)
