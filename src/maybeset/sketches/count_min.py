"""Frequencies in fixed memory."""

import math
from typing import Any, Self

import numpy as np
import numpy.typing as npt

from maybeset._native.count_min import CountMin
from maybeset.arguments import probability, thread_count
from maybeset.keys import Keys, batch
from maybeset.nulls import past_nulls
from maybeset.secret import derive
from maybeset.sketches.counting_sketch import CountingSketch
from maybeset.storage.memory import allocate
from maybeset.structure import Layout


class CountMinSketch(CountingSketch, CountMin):
    """Never undercounts a key, and overcounts it by more than `epsilon * total` with a chance of
    `delta` at most.

    Counters never wrap: a total past 2**64 - 1 raises FilterFullError and changes nothing.
    """

    _kind = "count-min"
    _answer_type = np.uint64

    def __init__(
        self, epsilon: float = 0.001, delta: float = 0.01, *, secret: bytes | None = None
    ) -> None:
        epsilon, delta = probability("epsilon", epsilon), probability("delta", delta)
        # Cormode and Muthukrishnan's dimensions.
        width, depth = math.ceil(math.e / epsilon), math.ceil(-math.log(delta))
        params = {"epsilon": epsilon, "delta": delta, "width": width, "depth": depth}
        self._start(Layout(params, (allocate(8), allocate(8 * width * depth)), derive(secret)))

    @classmethod
    def _from_layout(cls, layout: Layout, **options: Any) -> Self:
        for name in ("epsilon", "delta"):
            probability(name, layout.params[name])
        if len(layout.sections) != 2:
            raise ValueError("it needs two sections")
        return super()._from_layout(layout, **options)

    @property
    def epsilon(self) -> float:
        return float(self._params["epsilon"])

    @property
    def delta(self) -> float:
        return float(self._params["delta"])

    def count_many(
        self, keys: Keys, *, threads: int | None = None, skip_nulls: bool = False
    ) -> npt.NDArray[np.uint64]:
        """`count` of each key. A large column is read on `threads`, by default one a core."""
        if skip_nulls:
            return past_nulls(self.count_many, keys, threads=threads)
        counts = self._count_many(batch(keys), thread_count("threads", threads))
        return np.frombuffer(counts, np.uint64)

    def merge(self, other: Self) -> None:
        """Adds the counts of a sketch with the same parameters, as if its keys were added here."""
        self._require_like(other, "epsilon", "delta", "width", "depth")
        self._beside(self._writing(), other, self._add_counts)

    def _add_counts(self, mine: Layout, theirs: Layout) -> None:
        self._require_room_for(mine, theirs)
        for target, source in zip(mine.sections, theirs.sections, strict=True):
            counters = target.view(np.uint64)
            counters += source.view(np.uint64)

    def clear(self) -> None:
        """Sets every count to zero."""
        with self._writing() as layout:
            for section in reversed(layout.sections):
                section.fill(0)

    def _shown(self) -> dict[str, object]:
        return {"epsilon": self.epsilon, "delta": self.delta, "total": self.total}
