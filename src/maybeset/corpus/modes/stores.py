"""Where judges keep what they have seen."""

import shutil
import tempfile
from collections.abc import Callable, Mapping, Sequence, Set
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias, TypeVar

import numpy as np

from maybeset.corpus.state.history import filter_path
from maybeset.corpus.state.parts import Durable, Snapshot, require_shape
from maybeset.errors import CorruptFileError
from maybeset.execution.threads import Crew
from maybeset.filters import geometry
from maybeset.filters.scalable import ScalableBloomFilter
from maybeset.keys import Mask
from maybeset.loading import load
from maybeset.lsm.shards import ShardedIndex
from maybeset.lsm.tree import Digests
from maybeset.storage.shapes import COUNT

Part = TypeVar("Part", bound=Durable)

# A filter starts at the size that the input suggests, within these bounds, and grows from there.
_FIRST_CAPACITY = 1 << 16, 1 << 27


class DigestFilter:
    """A set of digests that takes a new one for a seen one at `error_rate` at most."""

    def __init__(
        self,
        folder: Path,
        error_rate: float,
        expected: int,
        snapshot: Snapshot | None,
        spared: Set[Path],
    ) -> None:
        require_shape(snapshot, {"generation": COUNT}, folder)
        self._folder, self._spared = folder, spared
        self._generation: int = snapshot["generation"] if snapshot else 0
        if snapshot:
            self._filter: ScalableBloomFilter = self._stored()
        else:
            capacity = int(np.clip(expected, *_FIRST_CAPACITY))
            self._filter = ScalableBloomFilter(error_rate=error_rate, initial_capacity=capacity)

    def _stored(self) -> ScalableBloomFilter:
        if self._path().exists() and type(stored := load(self._path())) is ScalableBloomFilter:
            return stored
        raise CorruptFileError(f"{self._path()} is missing, or is not the state's filter")

    def _path(self) -> Path:
        return filter_path(self._folder, self._generation)

    def add_batches(self, digests: Sequence[Digests]) -> list[Mask]:
        return [self._filter.add_many(batch.view("V16").reshape(-1)) for batch in digests]

    def contains_many(self, digests: Digests) -> Mask:
        return self._filter.contains_many(digests.view("V16").reshape(-1), threads=1)

    def expected_mistakes(self) -> float:
        """How many new digests it has taken for seen ones since it was empty, on average."""
        mistakes = earlier_layers = 0.0
        left = self._filter.estimated_count
        for layer in map(geometry.Geometry.of, self._filter._params["layers"]):
            keys = min(left, layer.limit)
            rates = [geometry.expected_rate(layer, keys * (step + 0.5) / 16) for step in range(16)]
            mistakes += keys * (earlier_layers + sum(rates) / len(rates))
            earlier_layers += geometry.expected_rate(layer, keys)
            left -= keys
        return mistakes

    def prepare(self) -> Snapshot:
        self._generation += 1
        self._folder.mkdir(exist_ok=True)
        self._filter.save(self._path())
        return {"generation": self._generation}

    def committed(self) -> None:
        for path in set(self._folder.iterdir()) - {self._path()}:
            if path.absolute() not in self._spared:
                path.unlink()

    def close(self) -> None:
        del self._filter


DigestSet: TypeAlias = ShardedIndex | DigestFilter


@dataclass
class Stores:
    """Opens the named parts of a state for a mode's judges, each with a share of the memory."""

    part_folder: Callable[[str], Path]
    """Gives the folder of a part, emptied unless the part has a snapshot."""
    scratch: Path
    """A folder that is removed after the run."""
    salt: bytes
    """The state's key for digests."""
    memory_bytes: int
    crew: Crew
    stack: ExitStack
    """Closes what has been opened."""
    snapshots: Mapping[str, Snapshot] = field(default_factory=dict)
    durable: bool = False
    """Whether the parts will be committed."""
    wants_causes: bool = False
    """Whether anybody will ask which earlier document a removed one repeats."""
    has_references: bool = False
    input_bytes: int = 0
    record_bytes: int = 2048
    """Both are guesses, which only choose where a table or a filter starts."""
    parts: dict[str, Durable] = field(default_factory=dict)
    """All that has been opened, for the state to commit."""
    spared: Set[Path] = frozenset()
    """Files that the state keeps so that runs can be undone."""

    def open(self, name: str, make: Callable[[Path, Snapshot | None], Part]) -> Part:
        """`make` is given the part's folder, and its snapshot if it has been committed before."""
        snapshot = self.snapshots.get(name)
        self.parts[name] = part = make(self.part_folder(name), snapshot)
        self.stack.callback(part.close)
        return part

    def index(self, name: str, share: float, expected: int, *, values: bool) -> ShardedIndex:
        def make(folder: Path, snapshot: Snapshot | None) -> ShardedIndex:
            return ShardedIndex(
                folder,
                int(self.memory_bytes * share),
                self.crew,
                values=values,
                snapshot=snapshot,
                durable=self.durable,
                expected=expected,
                spared=self.spared,
            )

        return self.open(name, make)

    def digest_set(
        self, name: str, share: float, expected: int, approximate: float | None
    ) -> DigestSet:
        """Exact, or with `approximate` a filter that is wrong at that rate."""
        if approximate is None:
            return self.index(name, share, expected, values=False)
        return self.open(
            name, lambda at, stored: DigestFilter(at, approximate, expected, stored, self.spared)
        )

    def temporary(self) -> "Stores":
        """For parts that last for this run alone."""
        folder = Path(tempfile.mkdtemp(prefix="temporary-", dir=self.scratch))
        self.stack.callback(shutil.rmtree, folder, ignore_errors=True)
        return Stores(folder.joinpath, folder, self.salt, self.memory_bytes, self.crew, self.stack)

    def temporary_set(self, share: float, approximate: float | None) -> DigestSet:
        """A `digest_set` that lasts for this run alone."""
        return self.temporary().digest_set("set", share, 0, approximate)

    def expected_mistakes(self) -> float | None:
        """What the filters have cost since they were empty; None if every part is exact."""
        filters = [part for part in self.parts.values() if isinstance(part, DigestFilter)]
        return sum(part.expected_mistakes() for part in filters) if filters else None
