"""The blocked Bloom filter's formulas: its size for an error rate, and its rate for a fill."""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from maybeset.core.structure import in_chunks
from maybeset.storage.memory import Section

# A key's blocks lie in one region, which is at most a huge page of cache lines.
MAX_REGION_BLOCKS = 1 << 15
# Of the layouts within this factor of the classic size, the one with the fewest probes is used.
SIZE_ALLOWANCE = 1.10
# The rate of one particular filter scatters round the mean, most in a small one. Sizes are chosen
# so that it still holds this many standard deviations out.
DEVIATIONS = 3
# A large filter's rate hardly varies, so it is sized for this share of the promised rate. A
# measured rate then stays below the promise too.
TARGET_SHARE = 0.99
# A filter refuses keys at this multiple of its rate, safely short of the promised 2.
OVERFILL = 1.6
# A filter sized for a higher rate would run out of clear bits before it could refuse a key.
HIGHEST_RATE = 0.5


class Geometry(NamedTuple):
    regions: int
    region_blocks: int
    block_words: int
    probes: int
    limit: int
    """The number of keys that `add` may report as new before the filter is full."""

    @classmethod
    def of(cls, params: Mapping[str, Any]) -> "Geometry":
        return cls(*(params[name] for name in cls._fields))

    @property
    def blocks(self) -> int:
        return self.regions * self.region_blocks

    @property
    def size_bytes(self) -> int:
        return self.blocks * self.block_words * 8

    @property
    def hashes(self) -> int:
        return self.block_words * self.probes


def require_possible(capacity: int) -> None:
    """Refuses a capacity so large that the formulas would leave the range of a float."""
    if capacity >= 1 << 60:
        raise MemoryError("no machine holds a filter of 2**60 keys or more")


def classic_bits(capacity: int, error_rate: float) -> float:
    """Returns the bits of a textbook filter with its best number of hashes."""
    return -capacity * math.log(error_rate) / math.log(2) ** 2


def overfill_rate(error_rate: float) -> float:
    """Returns the error rate at which a filter that promises `error_rate` refuses further keys."""
    return min(OVERFILL * error_rate, (1 + error_rate) / 2)


def _mean_fill_power(load: float, power: int) -> float:
    """Returns the mean of a word's fill to that power, if its keys are Poisson with mean `load`."""
    if load < 8:  # The closed form cancels badly here, and the series is short.
        chances = (math.exp(-load) * load**keys / math.factorial(keys) for keys in range(60))
        return sum(chance * (1 - (63 / 64) ** n) ** power for n, chance in enumerate(chances))
    return math.fsum(
        (-1) ** i * math.comb(power, i) * math.exp(-load * (1 - (63 / 64) ** i))
        for i in range(power + 1)
    )


def _rate(keys: float, blocks: int, words: int, probes: int, deviations: float) -> float:
    load = keys * probes / blocks
    mean = _mean_fill_power(load, words)
    variance = max(_mean_fill_power(load, 2 * words) - mean**2, 0) / blocks
    return float((mean + deviations * math.sqrt(variance)) ** probes)


def expected_rate(geometry: Geometry, keys: float) -> float:
    """Returns the error rate of an average filter that holds this many keys."""
    return _rate(keys, geometry.blocks, geometry.block_words, geometry.probes, 0)


def fewest_blocks(capacity: int, error_rate: float, words: int, probes: int) -> int:
    """Returns how many blocks of `words` words keep `capacity` keys within the error rate."""
    low = max(int(classic_bits(capacity, error_rate)) // (64 * words), 1)
    high = low
    while _rate(capacity, high, words, probes, DEVIATIONS) > error_rate:
        low, high = high + 1, 2 * high
    while high - low > low >> 14:
        middle = (low + high) // 2
        if _rate(capacity, middle, words, probes, DEVIATIONS) > error_rate:
            low = middle + 1
        else:
            high = middle
    return high


@lru_cache(maxsize=256)
def _shape(error_rate: float) -> tuple[int, int]:
    """Returns the words in a block and the probes for a key, which depend on the rate alone."""
    keys = 10**9
    lines = max(int(-math.log10(error_rate) / 3.2), 1)
    shapes = [(8, 1), (4, 1), (2, 1), (1, 1)] if error_rate > 0.01 else []
    shapes += [(8, lines), (8, lines + 1), (8, lines + 2)]
    bits = {}
    for words, probes in shapes:
        bits[words, probes] = 64 * words * fewest_blocks(keys, error_rate, words, probes)
        if bits[words, probes] <= SIZE_ALLOWANCE * classic_bits(keys, error_rate):
            return words, probes
    return min(bits, key=bits.__getitem__)


@lru_cache(maxsize=256)
def size(capacity: int, error_rate: float) -> Geometry:
    """Returns the smallest geometry that holds `capacity` keys within the error rate."""
    require_possible(capacity)
    error_rate = min(error_rate, HIGHEST_RATE)
    words, probes = _shape(error_rate)
    needed = fewest_blocks(capacity, TARGET_SHARE * error_rate, words, probes)
    regions = -(-needed // MAX_REGION_BLOCKS)
    region_blocks = -(-needed // regions)
    blocks = regions * region_blocks

    most, step = float(capacity), capacity / 2
    for _ in range(14):
        if _rate(most + step, blocks, words, probes, DEVIATIONS) <= overfill_rate(error_rate):
            most += step
        else:
            step /= 2
    # A false positive is not counted as new, so `most` distinct keys count as fewer.
    missed = sum(_rate(most * (i + 0.5) / 8, blocks, words, probes, 0) for i in range(8)) / 8
    return Geometry(regions, region_blocks, words, probes, max(capacity, int(most * (1 - missed))))


def estimate_count(set_bits: int, bits: int, hashes: int) -> int:
    """Estimates the distinct keys that set so many bits, by Swamidass and Baldi's formula."""
    return round(-bits / hashes * math.log1p(-min(set_bits, bits - 0.5) / bits))


def count_set_bits(section: Section) -> int:
    return sum(
        int(np.bitwise_count(piece.view(np.uint64)).sum()) for (piece,) in in_chunks(section)
    )


def measure_rate(geometry: Geometry, *sections: Section) -> float:
    """Returns the error rate of the union of these bit arrays, taking regions as equally full."""
    passes = 0.0
    for pieces in in_chunks(*sections):
        fills = np.bitwise_count(np.bitwise_or.reduce([piece.view(np.uint64) for piece in pieces]))
        products = fills[:: geometry.block_words].astype(np.float64)
        for word in range(1, geometry.block_words):
            products *= fills[word :: geometry.block_words]
        passes += products.sum()
    return float((passes / 64**geometry.block_words / geometry.blocks) ** geometry.probes)
