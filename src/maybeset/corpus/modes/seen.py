"""The set of digests behind a mode: confirmed on disk, or under `--approximate` a filter alone."""

from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
import numpy.typing as npt

from maybeset.corpus.modes.base import Snapshot
from maybeset.errors import CorruptFileError
from maybeset.exact.index import DigestIndex
from maybeset.filters import geometry
from maybeset.filters.scalable import ScalableBloomFilter
from maybeset.keys import Mask
from maybeset.loading import load

Digests: TypeAlias = npt.NDArray[np.uint64]

# A filter starts at the size that the input suggests, within these bounds, and grows from there.
_FIRST_CAPACITY = 1 << 16, 1 << 27


class DigestFilter:
    """Takes a new digest for a seen one at `error_rate` at most. It is `Durable`."""

    def __init__(
        self, folder: Path, error_rate: float, expected: int, snapshot: Snapshot | None
    ) -> None:
        self._folder = folder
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
        return self._folder / f"filter-{self._generation}.mset"

    def add_many(self, digests: Digests) -> Mask:
        return self._filter.add_many(digests.view("V16").reshape(-1))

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
            path.unlink()

    def close(self) -> None:
        pass


@dataclass(frozen=True)
class Store:
    """Where and how a judge keeps what it has seen."""

    folder: Path
    memory_bytes: int
    snapshot: Snapshot | None = None
    durable: bool = True
    expected: int = 0
    """A guess at the number of digests."""
    approximate: float | None = None

    def open_index(self, *, values: bool) -> DigestIndex:
        return DigestIndex(
            self.folder,
            self.memory_bytes,
            values=values,
            snapshot=self.snapshot,
            durable=self.durable,
            expected=self.expected,
        )

    def open_set(self) -> DigestIndex | DigestFilter:
        if self.approximate is None:
            return self.open_index(values=False)
        return DigestFilter(self.folder, self.approximate, self.expected, self.snapshot)


class SetJudge:
    """The `Durable` half of a judge that rests on one set of digests."""

    def __init__(self, seen: DigestIndex | DigestFilter) -> None:
        self._seen = seen

    def expected_mistakes(self) -> float:
        return self._seen.expected_mistakes() if isinstance(self._seen, DigestFilter) else 0.0

    def prepare(self) -> Snapshot:
        return self._seen.prepare()

    def committed(self) -> None:
        self._seen.committed()

    def close(self) -> None:
        self._seen.close()
