"""The textbook Bloom filter."""

import math
from typing import Any, Self

import numpy as np

from maybeset._native.bloom import Classic
from maybeset.core.arguments import positive_int, probability
from maybeset.core.keys import Key
from maybeset.core.secret import derive
from maybeset.core.structure import Layout, in_chunks
from maybeset.filters import geometry
from maybeset.filters.bitset import BitsetFilter
from maybeset.storage.memory import Section, allocate

MAX_HASHES = 255
_NO_LIMIT = 2**64 - 1


def textbook_rate(keys: float, bits: int, hashes: int) -> float:
    return float((-math.expm1(-hashes * keys / bits)) ** hashes)


def best_hashes(keys: int, bits: int) -> int:
    ideal = min(max(bits / keys * math.log(2), 1), MAX_HASHES)
    return min(math.floor(ideal), math.ceil(ideal), key=lambda k: textbook_rate(keys, bits, k))


def size(capacity: int, error_rate: float) -> tuple[int, int]:
    """Returns the textbook bits and hashes, with more bits where those would miss the rate."""
    geometry.require_possible(capacity)
    error_rate = min(error_rate, geometry.HIGHEST_RATE)
    bits = math.ceil(geometry.classic_bits(capacity, error_rate))
    hashes = best_hashes(capacity, bits)
    if textbook_rate(capacity, bits, hashes) > 1.01 * error_rate:
        bits = math.ceil(-hashes * capacity / math.log1p(-(error_rate ** (1 / hashes))))
    while _rate_at_high_fill(capacity, bits, hashes) > geometry.overfill_rate(error_rate):
        bits += 1 + bits // 1000
    return bits, hashes


def _rate_at_high_fill(keys: int, bits: int, hashes: int) -> float:
    """Returns the error rate at an unusually high fill. It matters below a few hundred keys."""
    throws = keys * hashes
    clear = math.exp(throws * math.log1p(-1 / bits)) if bits > 1 else 0
    variance = max(clear - (1 + throws / bits) * clear**2, 0) / bits
    return float((1 - clear + geometry.DEVIATIONS * math.sqrt(variance)) ** hashes)


class FillLimitedFilter(BitsetFilter):
    """A filter whose keys set bits anywhere, so that its fill gives its error rate."""

    @property
    def bits(self) -> int:
        """The number of bits, m."""
        return int(self._params["bits"])

    @property
    def hashes(self) -> int:
        """The number of bits that a key sets, k."""
        return int(self._params["hashes"])

    @property
    def estimated_error_rate(self) -> float:
        """The chance of a false positive with the keys that the filter holds now."""
        set_bits = geometry.count_set_bits(self._layout.sections[1])
        return min(set_bits / self._reachable_bits, 1.0) ** self.hashes

    def _union_fits(self, mine: Section, theirs: Section) -> bool:
        set_bits = sum(geometry.count_set_bits(a | b) for a, b in in_chunks(mine, theirs))
        # A small filter may pass the limit within its capacity. A union that adds no bit is
        # allowed.
        already = map(geometry.count_set_bits, (mine, theirs))
        return bool(set_bits <= max(self._params["set_bits_limit"], *already))

    def _record(self, counts: Section, keys: int, set_bits: int) -> None:
        counts.view(np.uint64)[:] = keys, set_bits

    def _repr_fields(self) -> dict[str, object]:
        return {"bits": self.bits, "hashes": self.hashes, **super()._repr_fields()}


class ClassicBloomFilter(FillLimitedFilter, Classic):
    """The textbook Bloom filter: a little smaller than `BloomFilter`, and slower when large.

    It never forgets a key, and each of its k hashes costs a cache miss. Given `capacity`, it has
    the textbook size and raises FilterFullError when full. Given `bits` and `hashes` instead, it
    promises no error rate and never refuses a key.

    Args:
        capacity: The number of distinct keys up to which `error_rate` holds.
        error_rate: With `capacity`, the highest chance of a false positive. The default is 0.01.
        bits: The number of bits, m.
        hashes: With `bits`, the number of bits that a key sets, k, up to 255.
        secret: 16 bytes or more that key the hash, so that nobody who lacks them can craft
            collisions. The secret is never stored.

    Raises:
        TypeError: The arguments are neither `capacity` alone or with `error_rate`, nor `bits` with
            `hashes`.
        ValueError: An argument is out of range.
        MemoryError: The structure would not fit in this machine's memory.

    Example:
        >>> import maybeset as ms
        >>> seen = ms.ClassicBloomFilter(bits=1024, hashes=3)
        >>> seen.add("cat")
        True
        >>> len(seen.positions("cat"))
        3
    """

    _kind = "classic"

    def __init__(
        self,
        capacity: int | None = None,
        error_rate: float | None = None,
        *,
        bits: int | None = None,
        hashes: int | None = None,
        secret: bytes | None = None,
    ) -> None:
        if capacity is not None and bits is None and hashes is None:
            capacity = positive_int("capacity", capacity)
            error_rate = probability("error_rate", 0.01 if error_rate is None else error_rate)
            bits, hashes = size(capacity, error_rate)
            limit = capacity
            set_bits_limit = int(bits * geometry.overfill_rate(error_rate) ** (1 / hashes))
        elif bits is not None and hashes is not None and capacity is None and error_rate is None:
            bits, hashes = positive_int("bits", bits), positive_int("hashes", hashes)
            if hashes > MAX_HASHES:
                raise ValueError(f"hashes must be at most {MAX_HASHES}, not {hashes}")
            limit = set_bits_limit = _NO_LIMIT
        else:
            raise TypeError("give either capacity and error_rate, or bits and hashes")
        params = {
            "capacity": capacity,
            "error_rate": error_rate,
            "bits": bits,
            "hashes": hashes,
            "limit": limit,
            "set_bits_limit": set_bits_limit,
        }
        self._start(Layout(params, (allocate(16), allocate(-(-bits // 64) * 8)), derive(secret)))

    @classmethod
    def _from_layout(cls, layout: Layout, **options: Any) -> Self:
        params = layout.params
        promised = params["capacity"], params["error_rate"]
        if None in promised and params["set_bits_limit"] != _NO_LIMIT:
            raise ValueError("a filter without a promise has no limit")
        return super()._from_layout(layout, **options)

    @property
    def capacity(self) -> int | None:
        """The number of distinct keys up to which `error_rate` holds; None given `bits`."""
        capacity: int | None = self._params["capacity"]
        return capacity

    @property
    def error_rate(self) -> float | None:  # type: ignore[override]
        """The promised rate of false positives; None given `bits`."""
        return super().error_rate

    def positions(self, key: Key) -> list[int]:
        """Shows which bits a key sets, without adding it.

        Args:
            key: A `str`, `bytes`, `int`, `UUID`, or a tuple of those.

        Returns:
            A list of `hashes` positions, each below `bits`. They may repeat.

        Raises:
            TypeError: `key` is not of a type that can be a key.
        """
        return list(memoryview(self._positions(key)).cast("Q"))
