"""Works on the files that an index's snapshot names, whole or in shards, without opening it."""

from collections.abc import Callable, Iterator, Set
from contextlib import closing
from pathlib import Path

from maybeset.core.keys import Mask
from maybeset.lsm.entries import Entries, EntryType, Values
from maybeset.lsm.index import DigestIndex
from maybeset.lsm.log import Log
from maybeset.lsm.runs import SortedRun
from maybeset.lsm.snapshots import (
    Snapshot,
    named_log,
    named_path,
    named_runs,
    reporting_damage,
    shard_folder,
)
from maybeset.lsm.tree import MOST_OPENING_BYTES

_PIECE_BYTES = 1 << 22


def _wholes(folder: Path, snapshot: Snapshot) -> list[tuple[Path, Snapshot]]:
    """Returns the folder and the snapshot of each shard, or of the index itself if it has none."""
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
    """Checks the index's files and yields all its entries, a piece at a time, in an order that
    another index takes quickly. The log may repeat an entry."""
    with reporting_damage(folder):
        for place, whole in _wholes(folder, snapshot):
            entry_type = EntryType.of_snapshot(whole)
            for path, checksum in named_runs(place, whole):
                yield from SortedRun.open(path, checksum, entry_type).entries(_PIECE_BYTES)
            if log := named_log(place, whole):
                log.check(entry_type.size_bytes)
                for frame in log.frames(entry_type.size_bytes):
                    yield Entries.from_slots(frame, entry_type)


def verify(folder: Path, snapshot: Snapshot, skipped: Set[Path] = frozenset()) -> None:
    """Reads all the index's files but the `skipped`. Raises CorruptFileError if one is damaged."""
    with reporting_damage(folder):
        for place, whole in _wholes(folder, snapshot):
            entry_type = EntryType.of_snapshot(whole)
            for path, checksum in named_runs(place, whole):
                if path not in skipped:
                    SortedRun.open(path, checksum, entry_type).check()
            if (log := named_log(place, whole)) and log.path not in skipped:
                log.check(entry_type.size_bytes)


def pruned(
    folder: Path, snapshot: Snapshot, keep: Callable[[Values], Mask], memory_bytes: int
) -> Snapshot:
    """Copies those entries of an index with values whose values `keep` chooses, and returns the
    snapshot of the copy. Its files are durable, and lie beside the old ones, which stay."""

    def copy(place: Path, whole: Snapshot) -> Snapshot:
        short_keys, spared = whole.get("short_keys", False), set(place.absolute().glob("*.*"))
        index = DigestIndex(place, memory_bytes, values=True, short_keys=short_keys, spared=spared)
        with closing(index):
            for keys, values in stored_entries(place, whole):
                chosen = keep(values)
                index.setdefault_many(keys[chosen], values[chosen])
            index.flush(MOST_OPENING_BYTES // len(wholes))
            return index.prepare()

    with reporting_damage(folder):
        wholes = _wholes(folder, snapshot)
        copies = [copy(*whole) for whole in wholes]
    return {**snapshot, "shards": copies} if "shards" in snapshot else copies[0]
