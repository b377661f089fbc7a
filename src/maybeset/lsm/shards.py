"""An exact index in shards, which many threads can work on at once."""

import math
import shutil
import threading
from collections.abc import Callable, Sequence, Set
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from maybeset._native import shards as native
from maybeset.core.keys import Mask
from maybeset.errors import IncompatibleError
from maybeset.execution.threads import ALONE, MANY_ITEMS, Crew
from maybeset.lsm.entries import Digests, EntryType, Values
from maybeset.lsm.index import DigestIndex
from maybeset.lsm.snapshots import FILE_NAME, Snapshot, reporting_damage, shard_folder
from maybeset.lsm.table import MIN_MEMORY_BYTES
from maybeset.lsm.tree import MOST_OPENING_BYTES
from maybeset.lsm.unmapping import UnmappingIndex
from maybeset.storage.memory import mappable_bytes

# An index that is made on a cluster has more, so that the owners' shares differ by a tenth at most.
SHARDS, _SHARDS_AN_OWNER, _MOST_SHARDS = 32, 10, 4096
# The version of a snapshot that has shards. A snapshot without is that of a `DigestIndex`.
FORMAT_VERSION = 2
# Shards cost memory and files, which a small index or a small budget would not repay.
SPLIT_DIGESTS, SPLIT_MEMORY_BYTES = 1 << 20, 64_000_000

_Answers: TypeAlias = npt.NDArray[Any]
_Question: TypeAlias = Callable[..., Any]
"""A method of `DigestIndex`, which takes digests and perhaps their values. It returns an
answer for each, or None."""


def shard_count(snapshot: Snapshot | None, owners: int) -> int:
    """Returns how many shards an index has, or is to get if it is new or not yet split."""
    if isinstance(stored := snapshot and snapshot.get("shards"), list) and stored:
        return len(stored)
    return min(max(SHARDS, 1 << (_SHARDS_AN_OWNER * owners - 1).bit_length()), _MOST_SHARDS)


def shards_of(digests: Digests, shards: int) -> npt.NDArray[np.uint64]:
    """Returns the shard of each digest, as native/modules/shards.cpp has it."""
    return np.where(digests[:, 0], digests[:, 0], 0x9E3779B97F4A7C15) & np.uint64(shards - 1)


class ShardedIndex:
    """Gives the answers of one `DigestIndex`, within the same memory, on the threads of `crew`.

    A small index is whole. Once it is large, or too large to map under `ulimit -v`, it splits into
    `SHARDS`, by the digests' lowest bits.

    On a cluster it holds only the `owned` shards; `owned.stop` is the total of shards. It must
    then be asked about no other digests, and its snapshot has None for the other shards.

    To commit it, store the snapshot that `prepare` returns, and then call `committed`.
    The files from before a split stay until a snapshot with
    shards has been committed. One thread at a time may add, and any may ask meanwhile.
    """

    def __init__(
        self,
        folder: Path,
        memory_bytes: int,
        crew: Crew = ALONE,
        *,
        values: bool = False,
        short_keys: bool = False,
        snapshot: Snapshot | None = None,
        durable: bool = True,
        expected: int = 0,
        spared: Set[Path] = frozenset(),
        owned: range | None = None,
    ) -> None:
        self._folder, self._memory_bytes, self._crew = folder, memory_bytes, crew
        self._type = EntryType.of(values=values, short_keys=short_keys)
        self._durable, self._expected = durable, expected
        self._spared = spared
        self._shards: list[Any] = []
        self._owned = range(shard_count(snapshot, 1)) if owned is None else owned
        self._mappable_bytes, self._turn = mappable_bytes(), threading.Lock()
        with reporting_damage(folder):
            stored = snapshot.get("shards") if snapshot else None
            if snapshot and stored is not None and snapshot["version"] != FORMAT_VERSION:
                raise IncompatibleError(
                    f"the index in {folder} has version {snapshot['version']}; upgrade maybeset"
                )
            if stored is not None and (
                len(stored).bit_count() != 1 or len(stored) < 2 or not all(stored)
            ):
                raise ValueError("it does not name all its shards")
            splits = self._is_large(max(expected, int(snapshot.get("count", 0)) if snapshot else 0))
        self._prepared_shards = stored is not None
        if stored is not None or owned is not None:
            self._shards = self._open_shards(stored)
            self._remove_whole()
            return
        for unnamed in folder.glob("shard-*"):
            shutil.rmtree(unnamed, ignore_errors=True)
        if splits:
            self._shards = [self._open(folder, memory_bytes // SHARDS, snapshot, 0)]
            self._split()
        else:
            self._shards = [self._open(folder, memory_bytes, snapshot, expected)]

    def _is_large(self, digests: int) -> bool:
        return digests >= SPLIT_DIGESTS and self._memory_bytes >= SPLIT_MEMORY_BYTES

    def _open(
        self, folder: Path, memory_bytes: int, snapshot: Snapshot | None, expected: int
    ) -> DigestIndex:
        kind: Callable[..., DigestIndex] = DigestIndex
        if self._mappable_bytes < math.inf:
            share = self._mappable_bytes / (1 if folder == self._folder else len(self._owned))
            kind = partial(UnmappingIndex, share, self._turn)
        return kind(
            folder,
            max(memory_bytes, MIN_MEMORY_BYTES),
            values=self._type.has_values,
            short_keys=self._type.has_short_keys,
            snapshot=snapshot,
            durable=self._durable,
            expected=expected,
            spared=self._spared,
        )

    def _open_shards(self, snapshots: Sequence[Snapshot] | None) -> list[Any]:
        def open_shard(shard: int) -> DigestIndex | None:
            if shard not in owned:
                return None
            memory_bytes, expected = self._memory_bytes // len(owned), self._expected // owned.stop
            snapshot = snapshots[shard] if snapshots else None
            return self._open(shard_folder(self._folder, shard), memory_bytes, snapshot, expected)

        return self._crew.map(open_shard, range((owned := self._owned).stop))

    def _own_shards(self) -> list[DigestIndex]:
        return [shard for shard in self._shards if shard is not None]

    def close_in_shards(self, shards: int) -> Snapshot:
        """Closes an index that was stored whole, and returns the snapshot of one with at least that
        many shards and the same digests."""
        try:
            if len(self._shards) == 1:
                self._owned = range(shards)
                self._split()
            return self.prepare()
        finally:
            self.close()

    def _split(self) -> None:
        (whole,), shards = self._shards, self._open_shards(None)
        for digests, values in whole.entries():
            columns = ([digests], [values]) if self._type.has_values else ([digests],)
            ask_shards(shards, self._crew, DigestIndex.insert_many, *columns)
        # The unsplit index is not closed, as another thread may still be asking it.
        self._shards = shards

    def _remove_whole(self) -> None:
        for path in self._folder.glob("*.*"):
            if FILE_NAME.fullmatch(path.name) and path.absolute() not in self._spared:
                path.unlink(missing_ok=True)

    def __len__(self) -> int:
        return sum(map(len, self._own_shards()))

    def _add(self, question: _Question, *columns: Sequence[_Answers]) -> list[_Answers]:
        first = self._shards[0]
        unmappable = isinstance(first, UnmappingIndex) and first.is_too_large
        if len(self._shards) == 1 and (unmappable or self._is_large(len(self))):
            self._split()
        return ask_shards(self._shards, self._crew, question, *columns)

    def add_batches(self, digests: Sequence[Digests]) -> list[Mask]:
        """Adds the batches in turn to an index without values. Returns True for each new digest."""
        return self._add(DigestIndex.add_many, digests)

    def setdefault_batches(
        self, digests: Sequence[Digests], values: Sequence[Values]
    ) -> list[Values]:
        """Adds the batches in turn, and returns the value that each digest now has."""
        return self._add(DigestIndex.setdefault_many, digests, values)

    def insert_batches(self, digests: Sequence[Digests], values: Sequence[Values]) -> None:
        """Adds digests that the caller knows to be new, which is faster."""
        self._add(DigestIndex.insert_many, digests, values)

    def contains_many(self, digests: Digests) -> Mask:
        return ask_shards(self._shards, ALONE, DigestIndex.contains_many, [digests])[0]

    def get_many(self, digests: Digests) -> Values:
        """Returns the value of each digest, or ABSENT."""
        return ask_shards(self._shards, ALONE, DigestIndex.get_many, [digests])[0]

    def flush(self) -> None:
        """Leaves little for the next opening to read. Call it before the last `prepare`."""
        most_bytes = MOST_OPENING_BYTES // len(self._shards)
        self._crew.map(lambda shard: shard.flush(most_bytes), self._own_shards())

    def prepare(self) -> Snapshot:
        snapshots: list[Any] = self._crew.map(
            lambda own: None if own is None else own.prepare(), self._shards
        )
        self._prepared_shards = len(snapshots) > 1
        if not self._prepared_shards:
            return dict(snapshots[0])
        return {"version": FORMAT_VERSION, "shards": snapshots}

    def committed(self) -> None:
        for shard in self._own_shards():
            shard.committed()
        if self._prepared_shards:
            self._remove_whole()

    def close(self) -> None:
        for shard in self._own_shards():
            shard.close()


def ask_shards(
    shards: Sequence[Any], crew: Crew, question: _Question, *columns: Sequence[_Answers]
) -> list[_Answers]:
    """Asks each shard about its digests, and returns the answers for each batch, if there are any.

    `columns` are batches of digests, and perhaps batches of their values."""
    batches, sizes = list(map(np.ascontiguousarray, columns[0])), list(map(len, columns[0]))
    if not batches:
        return []
    if len(batches) > 1 and (len(shards) == 1 or sum(sizes) < MANY_ITEMS):
        joined = ask_shards(shards, ALONE, question, *([np.concatenate(c)] for c in columns))
        ends = np.cumsum(sizes).tolist()
        spans = list(zip(sizes, ends, strict=True))
        return [answers[end - size : end] for answers in joined for size, end in spans]
    if len(shards) == 1 or not sum(sizes):
        shard = next(own for own in shards if own is not None)
        only = question(shard, *(column[0] for column in columns))
        return [] if only is None else [only]
    crew, width = crew.for_items(sum(sizes)), batches[0].shape[1]

    # In `grouped`, each shard's digests lie together, in their order.
    counts = np.empty((len(batches), len(shards)), np.int64)
    crew.map(partial(native.count_by_shard, width), batches, counts)
    ends = counts.T.cumsum().reshape(len(shards), -1)
    grouped = [np.empty((sum(sizes), *c[0].shape[1:]), c[0].dtype) for c in columns]

    def group(batch: int, starts: Values) -> Values:
        places = np.empty(sizes[batch], np.int64)
        native.group_by_shard(width, batches[batch], starts, grouped[0], places)
        for column, target in zip(columns[1:], grouped[1:], strict=True):
            target[places] = column[batch]
        return places

    places = crew.map(group, range(len(batches)), np.ascontiguousarray(ends.T - counts))
    bounds = [0, *ends[:, -1].tolist()]

    def ask(shard: int) -> Any:
        return question(shards[shard], *(c[bounds[shard] : bounds[shard + 1]] for c in grouped))

    found = crew.map(ask, np.flatnonzero(np.diff(bounds)).tolist())
    return [] if found[0] is None else crew.map(np.concatenate(found).take, places)
