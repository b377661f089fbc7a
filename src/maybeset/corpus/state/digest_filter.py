"""What `--approximate` keeps in place of an exact index."""

from collections.abc import Sequence, Set
from pathlib import Path

import msgspec
import numpy as np

from maybeset.core.keys import Mask
from maybeset.corpus.state.stored_filter import ShardFilter, changes_path
from maybeset.errors import CorruptFileError
from maybeset.execution.threads import ALONE, Crew
from maybeset.filters import geometry
from maybeset.filters.scalable import ScalableBloomFilter
from maybeset.lsm.entries import Digests
from maybeset.lsm.shards import SHARDS, ask_shards
from maybeset.lsm.snapshots import Snapshot, shard_folder
from maybeset.storage.atomic import sync_folder
from maybeset.storage.manifest import Count, typed

# The filters start at the size that the input suggests, within these bounds, and grow from there.
_FIRST_CAPACITY = 1 << 16, 1 << 27
# A pipe suggests no size. Each time that a filter grows, every later look-up reads one more block.
_UNKNOWN_CAPACITY = 1 << 21


class _Stored(msgspec.Struct, forbid_unknown_fields=True):
    generation: Count
    filters: Count = 1
    """Their number is fixed, since it decides which mistakes are made. 0.2.0 had one."""
    changes: bool = False
    """Whether each filter has a .changes file, as it has from 0.3.0 on."""


def filter_paths(folder: Path, snapshot: Snapshot) -> list[Path]:
    """Returns the file of each shard's filter."""
    stored = typed(snapshot, _Stored, folder)
    if stored.filters not in (1, SHARDS):
        raise CorruptFileError(f"the state's record of {folder} is damaged")
    folders = [shard_folder(folder, at) for at in range(SHARDS)] if stored.filters > 1 else [folder]
    return [own / f"filter-{stored.generation}.mset" for own in folders]


def filter_files(folder: Path, snapshot: Snapshot) -> list[Path]:
    """Returns all the files that the snapshot names."""
    paths = filter_paths(folder, snapshot)
    return paths + [changes_path(path) for path in paths if snapshot.get("changes")]


def verify(folder: Path, snapshot: Snapshot, skipped: Set[Path]) -> None:
    """Reads all the filters but the `skipped`. Raises CorruptFileError if one is damaged."""
    for path in set(filter_paths(folder, snapshot)) - skipped:
        ShardFilter.open(path, has_changes=snapshot.get("changes", False)).check()


class DigestFilter:
    """A set of digests that takes a new one for a seen one at `error_rate` at most. It holds the
    shards that are `owned`, and a state commits it."""

    def __init__(
        self,
        folder: Path,
        snapshot: Snapshot | None,
        error_rate: float,
        expected: int,
        owned: range,
        spared: Set[Path],
        crew: Crew,
    ) -> None:
        self._folder, self._spared, self._crew = folder, spared, crew
        self._snapshot = snapshot or {"generation": 0, "filters": SHARDS}
        paths = self._paths()
        capacity = int(np.clip(expected or _UNKNOWN_CAPACITY, *_FIRST_CAPACITY)) // SHARDS
        self._filters: list[ShardFilter | None] = [None] * len(paths)
        for shard in owned:
            self._filters[shard] = (
                ShardFilter.open(paths[shard], has_changes=snapshot.get("changes", False))
                if snapshot
                else ShardFilter(
                    ScalableBloomFilter(error_rate=error_rate, initial_capacity=capacity)
                )
            )

    @staticmethod
    def shard_count(snapshot: Snapshot | None) -> int:
        return len(filter_paths(Path("a filter"), snapshot)) if snapshot else SHARDS

    def _paths(self) -> list[Path]:
        return filter_paths(self._folder, self._snapshot)

    def _own(self) -> list[tuple[ShardFilter, Path]]:
        pairs = zip(self._filters, self._paths(), strict=True)
        return [(filter, path) for filter, path in pairs if filter is not None]

    def add_batches(self, digests: Sequence[Digests]) -> list[Mask]:
        return ask_shards(self._filters, self._crew, ShardFilter.add_many, digests)

    def contains_many(self, digests: Digests) -> Mask:
        return ask_shards(self._filters, ALONE, ShardFilter.contains_many, [digests])[0]

    def expected_mistakes(self) -> list[float]:
        """Returns for each of its shards how many new digests it has taken for seen ones since it
        was empty, on average."""
        return [_expected_mistakes(shard.filter) for shard, _ in self._own()]

    def prepare(self) -> Snapshot:
        generation = self._snapshot["generation"] + 1
        self._snapshot = self._snapshot | {"generation": generation, "changes": True}
        self._crew.map(ShardFilter.save, *zip(*self._own(), strict=True))
        sync_folder(self._folder)
        return self._snapshot

    def committed(self) -> None:
        for _, present in self._own():
            for path in set(present.parent.iterdir()) - {present, changes_path(present)}:
                if path.absolute() not in self._spared:
                    path.unlink()

    def close(self) -> None:
        self._filters.clear()


def _expected_mistakes(filter: ScalableBloomFilter) -> float:
    mistakes = earlier_layers = 0.0
    left = filter.estimated_count
    for layer in map(geometry.Geometry.of, filter._params["layers"]):
        keys = min(left, layer.limit)
        rates = [geometry.expected_rate(layer, keys * (step + 0.5) / 16) for step in range(16)]
        mistakes += keys * (earlier_layers + sum(rates) / len(rates))
        earlier_layers += geometry.expected_rate(layer, keys)
        left -= keys
    return mistakes
