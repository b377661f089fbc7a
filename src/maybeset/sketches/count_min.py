"""Frequencies in fixed memory."""

import math
from typing import Any, Self

import numpy as np
import numpy.typing as npt

from maybeset._native.count_min import CountMin
from maybeset.core.arguments import probability, thread_count
from maybeset.core.keys import Keys, batch
from maybeset.core.nulls import call_without_nulls
from maybeset.core.secret import derive
from maybeset.core.structure import Layout
from maybeset.sketches.counting_sketch import CountingSketch
from maybeset.storage.memory import allocate


class CountMinSketch(CountingSketch, CountMin):
    """Counts how often each key occurs, in memory that does not grow with the keys.

    A count is never too low. It is too high by more than `epsilon * total` with a chance of `delta`
    at most. Counters never wrap: a total past 2**64 - 1 raises FilterFullError and changes nothing.

    Args:
        epsilon: The bound on a count's error, as a share of the sum of all counts.
        delta: The highest chance that a count's error exceeds that bound.
        secret: 16 bytes or more that key the hash, so that nobody who lacks them can craft
            collisions. The secret is never stored.

    Raises:
        ValueError: An argument is out of range.
        MemoryError: The structure would not fit in this machine's memory.

    Example:
        >>> import maybeset as ms
        >>> views = ms.CountMinSketch()
        >>> views.update(["/home", "/about", "/home"])
        >>> views.count("/home"), views.total
        (2, 3)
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
        """The bound on a count's error, as a share of `total`."""
        return float(self._params["epsilon"])

    @property
    def delta(self) -> float:
        """The highest chance that a count is too high by more than `epsilon * total`."""
        return float(self._params["delta"])

    def count_many(
        self, keys: Keys, *, threads: int | None = None, skip_nulls: bool = False
    ) -> npt.NDArray[np.uint64]:
        """Calls `count` on each key of a batch.

        Args:
            keys: An iterable of keys, or a NumPy, Arrow, pandas or polars column.
            threads: The most threads to use for a large column. The default is one for each core.
            skip_nulls: Answer 0 for a missing value. Otherwise it is a TypeError or ValueError.

        Returns:
            A NumPy array with one count for each key. None is too low.

        Raises:
            TypeError: `keys` is one key rather than a batch, or holds something that is not a key.
        """
        if skip_nulls:
            return call_without_nulls(self.count_many, keys, threads=threads)
        counts = self._count_many(batch(keys), thread_count("threads", threads))
        return np.frombuffer(counts, np.uint64)

    def merge(self, other: Self) -> None:
        """Adds the counts of another sketch, as if its keys had been added to this one.

        Args:
            other: A `CountMinSketch` with the same parameters and secret.

        Raises:
            IncompatibleError: The two sketches differ in one of those.
            FilterFullError: The total would pass 2**64 - 1. Nothing has changed.
        """
        self._require_compatible(other, "epsilon", "delta", "width", "depth")
        self._with_both_locked(self._writing(), other, self._add_counts)

    def _add_counts(self, mine: Layout, theirs: Layout) -> None:
        self._require_room_for(mine, theirs)
        for target, source in zip(mine.sections, theirs.sections, strict=True):
            counters = target.view(np.uint64)
            counters += source.view(np.uint64)

    def clear(self) -> None:
        """Sets every count to zero.

        Raises:
            ValueError: The structure is closed, or was loaded with `mmap=True` and is read-only.
        """
        with self._writing() as layout:
            for section in reversed(layout.sections):
                section.fill(0)

    def _repr_fields(self) -> dict[str, object]:
        return {"epsilon": self.epsilon, "delta": self.delta, "total": self.total}
