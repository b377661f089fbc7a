"""Works on the files that an index's snapshot names, whole or in shards, without opening it."""

from collections.abc import Callable, Iterator, Set
from itertools import count
from pathlib import Path
from typing import TypeAlias

import numpy as np
import numpy.typing as npt

from maybeset.core.keys import Mask
from maybeset.lsm.log import Log
from maybeset.lsm.runs import SortedRun
from maybeset.lsm.snapshots import (
    FILE_NAME,
    describe,
    named_log,
    named_path,
    reporting_damage,
    shard_folder,
)
from maybeset.lsm.table import entry_bytes
from maybeset.lsm.tree import Snapshot
from maybeset.storage import system
from maybeset.storage.atomic import sync_folder
from maybeset.storage.memory import Section, allocate

Entries: TypeAlias = npt.NDArray[np.uint64]
"""Rows of a digest's low word, its high word, and its value."""
Chooser: TypeAlias = Callable[[Entries], Mask]

_PIECE_SLOTS = 1 << 16


def _wholes(folder: Path, snapshot: Snapshot) -> list[tuple[Path, Snapshot]]:
    """The folder and the snapshot of each shard, or of the index itself if it has none."""
    if "shards" not in snapshot:
        return [(folder, snapshot)]
    return [(shard_folder(folder, at), own) for at, own in enumerate(snapshot["shards"])]


def named_files(folder: Path, snapshot: Snapshot) -> set[Path]:
    with reporting_damage(folder):
        return {
            named_path(place, file["name"])
            for place, whole in _wholes(folder, snapshot)
            for file in filter(None, [*whole["runs"], whole["log"]])
        }


def named_logs(folder: Path, snapshot: Snapshot) -> list[Log]:
    with reporting_damage(folder):
        return [log for whole in _wholes(folder, snapshot) if (log := named_log(*whole))]


def stored_entries(folder: Path, snapshot: Snapshot) -> Iterator[Entries]:
    """Gives all entries of an index with values, a piece at a time, and checks its files."""
    with reporting_damage(folder):
        for place, whole in _wholes(folder, snapshot):
            for named in whole["runs"]:
                run = SortedRun.open(
                    named_path(place, named["name"]), int(named["checksum"], 16), True
                )
                run.expect_sweep(True)
                yield from _chosen(run, lambda entries: np.ones(len(entries), np.bool_))
            if log := named_log(place, whole):
                log.check(entry_bytes(True))
                for frame in log.frames(entry_bytes(True)):
                    yield np.frombuffer(frame, np.uint64).reshape(-1, 3)


def verify(folder: Path, snapshot: Snapshot, skipped: Set[Path]) -> None:
    """Raises CorruptFileError if one of its files, besides those `skipped`, is not whole."""
    with reporting_damage(folder):
        for place, whole in _wholes(folder, snapshot):
            for run in whole["runs"]:
                if (path := named_path(place, run["name"])) not in skipped:
                    SortedRun.open(path, int(run["checksum"], 16), whole["values"])
            if (log := named_log(place, whole)) and log.path not in skipped:
                log.check(entry_bytes(whole["values"]))


def pruned(folder: Path, snapshot: Snapshot, keep: Chooser) -> Snapshot:
    """The snapshot of an index with values that has only the entries which `keep` chooses.
    It writes durable new files beside the old ones, which stay as they are."""
    with reporting_damage(folder):
        wholes = [_pruned_whole(*whole, keep) for whole in _wholes(folder, snapshot)]
    return {**snapshot, "shards": wholes} if "shards" in snapshot else wholes[0]


def _pruned_whole(folder: Path, snapshot: Snapshot, keep: Chooser) -> Snapshot:
    names = (FILE_NAME.fullmatch(path.name) for path in folder.glob("*.*"))
    serials = count(max((int(name[1]) for name in names if name), default=0) + 1)
    runs, scratch = [], allocate(_PIECE_SLOTS * entry_bytes(True))
    for named in snapshot["runs"]:
        run = SortedRun.open(named_path(folder, named["name"]), int(named["checksum"], 16), True)
        run.expect_sweep(True)
        if (kept := sum(map(len, _chosen(run, keep)))) == run.count:
            runs.append((run.path, run.checksum, kept))
        elif kept:
            path, fill = folder / f"{next(serials):08}.run", _Spreader(_chosen(run, keep))
            runs.append(
                (path, SortedRun.write(path, kept, True, fill, scratch, False).checksum, kept)
            )

    log, logged = Log(folder / f"{next(serials):08}.log"), 0
    old_log = named_log(folder, snapshot)
    for frame in old_log.frames(entry_bytes(True)) if old_log else ():
        entries = np.frombuffer(frame, np.uint64).reshape(-1, 3)
        if len(entries := entries[keep(entries)]):
            log.append(entries.view(np.uint8).ravel())
            logged += len(entries)
    if paths := [path for path, _, _ in runs] + [log.path] * bool(logged):
        system.sync_files(list(map(str, paths)))
        sync_folder(folder)
    return {
        **snapshot,
        "count": logged + sum(kept for _, _, kept in runs),
        "runs": [describe(path, sum_) for path, sum_, _ in sorted(runs, key=lambda run: -run[2])],
        "log": describe(log.path, log.end[1], size_bytes=log.end[0]) if logged else None,
    }


def _chosen(run: SortedRun, keep: Chooser) -> Iterator[Entries]:
    slots = run.slots.view(np.uint64).reshape(-1, 3)
    for start in range(0, len(slots), _PIECE_SLOTS):
        piece = slots[start : start + _PIECE_SLOTS]
        yield piece.compress((piece[:, 0] != 0) & keep(piece), axis=0)


def _home_slots(entries: Entries, homes: int) -> npt.NDArray[np.int64]:
    """The high word of `~low * homes`, as `home_slot` in native/kernel/digests.hpp has it."""
    high, low = ~entries[:, 0] >> 32, ~entries[:, 0] & 0xFFFFFFFF
    homes_high, homes_low = divmod(homes, 1 << 32)
    middle = high * homes_low + (low * homes_low >> 32)
    carried = (middle & 0xFFFFFFFF) + low * homes_high
    return np.asarray(high * homes_high + (middle >> 32) + (carried >> 32), np.int64)


class _Spreader:
    """A run's `Fill`, from entries in their order: each takes its home, or the next free slot."""

    def __init__(self, pieces: Iterator[Entries]) -> None:
        self._pieces = pieces
        self._waiting: Entries | None = np.empty((0, 3), np.uint64)

    def __call__(self, homes: int, first: int, window: Section) -> bool:
        window[:], slots, free = 0, window.view(np.uint64).reshape(-1, 3), 0
        while (entries := self._waiting) is not None:
            steps = np.arange(len(entries))
            earliest = np.maximum(_home_slots(entries, homes) - first, free)
            places = np.maximum.accumulate(earliest - steps) + steps
            fitting = int(np.searchsorted(places, len(slots)))
            slots[places[:fitting]] = entries[:fitting]
            if fitting < len(entries):
                self._waiting = entries[fitting:]
                return True
            free = int(places[-1]) + 1 if fitting else free
            self._waiting = next(self._pieces, None)
        return False
