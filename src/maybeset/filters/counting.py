"""The Bloom filter that can remove and count keys."""

import math
from bisect import bisect_left
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from maybeset._native.counting import Counting
from maybeset.core.arguments import positive_int, probability
from maybeset.core.secret import derive
from maybeset.core.structure import Layout, in_chunks
from maybeset.filters import geometry
from maybeset.filters.deleting import DeletingFilter
from maybeset.storage.memory import LINE_BYTES, Section, allocate

_QUARTERS, _QUARTER_COUNTERS = 4, 32
_SATURATED = 15
# At a higher error rate, so many counters are in use that the keys cannot be estimated.
_HIGHEST_RATE = 0.25
# Each probe is a cache miss, so a filter may be this many times larger to save one.
_GROWTH_PER_PROBE_SAVED = 1.2


class CountingShape(NamedTuple):
    lines: int
    probes: int
    limit: int
    """The number of counters that may be above zero before a new key is refused."""

    @property
    def counters(self) -> int:
        return self.lines * _QUARTERS * _QUARTER_COUNTERS

    @property
    def hashes(self) -> int:
        return self.probes * _QUARTERS

    @property
    def size_bytes(self) -> int:
        return 8 + self.lines * LINE_BYTES


def expected_rate(keys: float, lines: int, probes: int, deviations: float = 0) -> float:
    """Returns the error rate, taking the number of keys in a cache line as Poisson distributed.

    `deviations` adds that many standard deviations, for a filter that is unusually full.
    """
    load = keys * probes / lines

    def mean_fill_power(power: int) -> float:
        clear = 1 - 1 / _QUARTER_COUNTERS
        return math.fsum(
            (-1) ** i * math.comb(power, i) * math.exp(-load * (1 - clear**i))
            for i in range(power + 1)
        )

    mean = mean_fill_power(_QUARTERS)
    variance = max(mean_fill_power(2 * _QUARTERS) - mean**2, 0) / lines
    return float((mean + deviations * math.sqrt(variance)) ** probes)


def _size_with(probes: int, capacity: int, error_rate: float) -> CountingShape:
    def rate(keys: float, lines: int) -> float:
        return expected_rate(keys, lines, probes, geometry.DEVIATIONS)

    # The fill of `capacity` keys stays below the mean fill of this many, by eight deviations.
    sure = capacity + math.ceil(8 * math.sqrt(capacity / (probes * _QUARTERS)))
    overfill = geometry.overfill_rate(error_rate)
    lines = bisect_left(
        range(8 * sure),
        True,
        lo=1,
        key=lambda n: rate(capacity, n) <= error_rate and rate(sure + 1, n) <= overfill,
    )
    most = bisect_left(range(2 * sure), True, sure, key=lambda n: rate(n + 2, lines) > overfill)
    shape = CountingShape(lines, probes, 0)
    fill = -math.expm1(-most * shape.hashes / shape.counters)
    return shape._replace(limit=int(fill * shape.counters))


@lru_cache(maxsize=256)
def size(capacity: int, error_rate: float) -> CountingShape:
    """Returns the smallest filter for the error rate, unless a little more memory saves a probe."""
    geometry.require_possible(16 * capacity)
    error_rate = min(error_rate, _HIGHEST_RATE)
    near = max(int(-math.log2(error_rate) / _QUARTERS), 1)
    fewer, more = (_size_with(probes, capacity, error_rate) for probes in (near, near + 1))
    return fewer if fewer.lines <= _GROWTH_PER_PROBE_SAVED * more.lines else more


def _occupied_by_word(counters: Section) -> np.ndarray:
    """Returns, for each 64-bit word, how many of its 16 counters are above zero."""
    words = counters.view(np.uint64)
    words = words | words >> np.uint64(2)
    counts: np.ndarray = np.bitwise_count((words | words >> np.uint64(1)) & (2**64 // 15))
    return counts


class CountingBloomFilter(DeletingFilter, Counting):
    """A Bloom filter that can remove keys, and count their copies up to 15.

    It holds a key until each of its adds is removed. It raises FilterFullError before the error
    rate would double. Copies take no further memory. A counter that reaches 15 stays there, so a
    key once held 15 times is never forgotten.

    Args:
        capacity: The number of distinct keys, held at one time, up to which `error_rate` holds.
        error_rate: The highest chance that a key which was never added is reported as present.
        secret: 16 bytes or more that key the hash, so that nobody who lacks them can craft
            collisions. The secret is never stored.

    Raises:
        ValueError: An argument is out of range.
        MemoryError: The structure would not fit in this machine's memory.

    Example:
        >>> import maybeset as ms
        >>> stock = ms.CountingBloomFilter(1000)
        >>> stock.update(["cat", "cat"])
        >>> stock.remove("cat")
        >>> stock.count("cat")
        1
    """

    _kind = "counting"

    def __init__(
        self, capacity: int, error_rate: float = 0.01, *, secret: bytes | None = None
    ) -> None:
        capacity = positive_int("capacity", capacity)
        error_rate = probability("error_rate", error_rate)
        shape = size(capacity, error_rate)
        params = {"capacity": capacity, "error_rate": error_rate, **shape._asdict()}
        sections = allocate(8), allocate(shape.lines * LINE_BYTES)
        self._start(Layout(params, sections, derive(secret)))

    @property
    def _shape(self) -> CountingShape:
        return CountingShape(*(self._params[name] for name in CountingShape._fields))

    @property
    def estimated_count(self) -> int:
        """The approximate number of distinct keys, judged by the share of counters in use."""
        occupied = int(self._layout.sections[0].view(np.uint64)[0])
        return geometry.estimate_count(occupied, self._shape.counters, self._shape.hashes)

    @property
    def estimated_error_rate(self) -> float:
        """The chance of a false positive with the keys that the filter holds now."""
        passes = 0.0
        for (piece,) in in_chunks(self._layout.sections[1]):
            words = _occupied_by_word(piece)
            fills = (words[::2] + words[1::2]) / _QUARTER_COUNTERS
            passes += fills.reshape(-1, _QUARTERS).prod(axis=1).sum()
        return float((passes / self._shape.lines) ** self._shape.probes)

    def _add_copies(self, mine: Layout, theirs: Layout) -> None:
        pairs = list(in_chunks(mine.sections[1], theirs.sections[1]))
        occupied = sum(int(_occupied_by_word(a | b).sum()) for a, b in pairs)
        # The last key that is taken may pass the limit.
        if occupied >= self._shape.limit + self._shape.hashes:
            self._refuse("cannot hold the union")
        mine.sections[0].view(np.uint64)[0] = occupied
        for a, b in pairs:
            low = np.minimum((a & 15) + (b & 15), _SATURATED)
            a[:] = np.minimum((a >> 4) + (b >> 4), _SATURATED) << 4 | low
