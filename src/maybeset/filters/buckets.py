"""The formulas of the cuckoo hash table under CuckooFilter and WindowFilter."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from maybeset.filters import geometry, packed

SLOTS = 4
MAX_BUCKETS = 2**32 - 1
# The share of slots in use at capacity. Adds slow down sharply from about 0.96.
LOAD = 0.93
# With fewer bits, a bucket's keys have too few alternative buckets to reach that load.
_LEAST_FINGERPRINT_BITS = 8


class BucketShape(NamedTuple):
    buckets: int
    fingerprint_bits: int
    limit: int
    """The number of distinct fingerprints that the table accepts."""

    @classmethod
    def of(cls, params: Mapping[str, Any]) -> "BucketShape":
        return cls(*(params[name] for name in cls._fields))

    @property
    def hash_space(self) -> float:
        """The number of keys that the table can tell apart: fingerprints times pairs of buckets."""
        return self.buckets * ((1 << self.fingerprint_bits) - 1) / 2

    def size_bytes(self, tag_bits: int = 0) -> int:
        return packed.size_bytes(self.buckets * SLOTS * (self.fingerprint_bits + tag_bits))


def size(keys: int, error_rate: float, tag_bits: int = 0) -> BucketShape:
    """Returns the smallest table for that many keys.

    A lower load can cost less than another bit.
    """
    geometry.require_possible(keys)
    # A small table fills unevenly, so its inserts begin to fail at a lower load.
    least_buckets = math.ceil((keys / LOAD + 2 * math.sqrt(keys)) / SLOTS) + 2
    shapes = (
        BucketShape(
            max(least_buckets, math.ceil(2 * keys / error_rate / (2**bits - 1))), bits, keys
        )
        for bits in range(_LEAST_FINGERPRINT_BITS, packed.MAX_FIELD_BITS - tag_bits + 1)
    )
    return min(shapes, key=lambda shape: shape.size_bytes(tag_bits))


def require_addressable(shape: BucketShape) -> None:
    if shape.buckets > MAX_BUCKETS:
        raise MemoryError(f"a cuckoo table has at most {MAX_BUCKETS * SLOTS:,} slots")


def estimate_count(fingerprints: float, hash_space: float) -> int:
    """Estimates how many keys gave that many distinct fingerprints, allowing for collisions."""
    return round(-hash_space * math.log1p(-min(fingerprints / hash_space, 0.5)))
