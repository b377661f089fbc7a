"""What each kind of filter would cost, worked out without allocating one."""

import math
import sys
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, overload

from maybeset.core import arguments
from maybeset.core.arguments import format_size, positive_int, probability
from maybeset.filters import (
    buckets,
    classic,
    counting,
    cuckoo,
    fuse,
    geometry,
    packed,
    scalable,
    window,
)

# This is more than any machine holds, and within the range of every kind's formulas.
MAX_CAPACITY = 10**15
# To fit a size, these error rates are tried: all with two significant digits, up to 0.5.
_RATES = [float(f"{n}e{power}") for power in range(-25, -1) for n in range(10, 100)][:-49]


@dataclass(frozen=True)
class Sizing:
    """The size and error rate of one kind of structure, as `plan` works them out."""

    capacity: int
    """The number of distinct keys that it is sized for."""
    size_bytes: int
    """The memory that it would take."""
    error_rate: float
    """The error rate to pass to its constructor."""
    cells: int
    """The number of its bits, counters or slots, which textbooks call m."""
    cell_bits: int
    """The width of one cell in bits."""
    hashes: int
    """The number of cells, or buckets of cells, that a look-up reads, which textbooks call k."""
    error_rate_at: Callable[[float], float] = field(repr=False, compare=False)
    """A function from a number of keys held, up to `most_keys`, to the expected error rate."""
    most_keys: float = field(repr=False)
    """The approximate number of keys at which it becomes full, or next grows."""

    @property
    def bits_per_key(self) -> float:
        """The memory in bits, divided by the capacity."""
        return 8 * self.size_bytes / self.capacity


class Textbook(NamedTuple):
    """The error rate of a classic Bloom filter with a given number of bits, as `plan` works it out.

    Attributes:
        bits: The number of bits, m.
        hashes: The number of hashes, k.
        error_rate: The expected error rate with `hashes`, at capacity.
        best_hashes: The number of hashes that gives the lowest error rate.
        best_error_rate: The expected error rate with `best_hashes`.
    """

    bits: int
    hashes: int
    error_rate: float
    best_hashes: int
    best_error_rate: float


def _bloom(capacity: int, rate: float) -> Sizing:
    sized = geometry.size(capacity, rate)
    size, rate_at = sized.size_bytes, partial(geometry.expected_rate, sized)
    return Sizing(capacity, 8 + size, rate, 8 * size, 1, sized.hashes, rate_at, sized.limit)


def _scalable(capacity: int, rate: float) -> Sizing:
    layers: list[geometry.Geometry] = []
    while (most := sum(layer.limit for layer in layers)) < capacity:
        layers.append(scalable.size_layer(scalable.INITIAL_CAPACITY, rate, len(layers)))

    def rate_at(keys: float) -> float:
        total = 0.0
        for layer in layers:
            total += geometry.expected_rate(layer, held := min(keys, layer.limit))
            keys -= held
        return total

    bits = sum(8 * layer.size_bytes for layer in layers)
    hashes = sum(layer.hashes for layer in layers)
    return Sizing(capacity, bits // 8 + 8 * len(layers), rate, bits, 1, hashes, rate_at, most)


def _classic(capacity: int, rate: float) -> Sizing:
    bits, hashes = classic.size(capacity, rate)
    most = -bits / hashes * math.log1p(-(geometry.overfill_rate(rate) ** (1 / hashes)))
    rate_at = partial(classic.textbook_rate, bits=bits, hashes=hashes)
    return Sizing(capacity, 16 + -(-bits // 64) * 8, rate, bits, 1, hashes, rate_at, most)


def _counting(capacity: int, rate: float) -> Sizing:
    shape = counting.size(capacity, rate)
    rate_at = partial(counting.expected_rate, lines=shape.lines, probes=shape.probes)
    most = geometry.estimate_count(shape.limit, shape.counters, shape.hashes)
    return Sizing(capacity, shape.size_bytes, rate, shape.counters, 4, shape.hashes, rate_at, most)


def _of_buckets(
    capacity: int, rate: float, shape: buckets.BucketShape, size: int, tag: int
) -> Sizing:
    def rate_at(keys: float) -> float:
        return -math.expm1(-keys / shape.hash_space)

    slots, width = shape.buckets * buckets.SLOTS, shape.fingerprint_bits + tag
    return Sizing(capacity, size, rate, slots, width, 2, rate_at, shape.limit)


def _cuckoo(capacity: int, rate: float) -> Sizing | None:
    shape = cuckoo.size(capacity, rate)
    if rate < packed.LOWEST_ERROR_RATE or shape.buckets > buckets.MAX_BUCKETS:
        return None
    return _of_buckets(capacity, rate, shape, cuckoo.size_bytes(shape), 0)


def _window(capacity: int, rate: float) -> Sizing | None:
    shape = window.size_layer(capacity, rate, 0)
    if rate < window.LOWEST_ERROR_RATE or shape.buckets > buckets.MAX_BUCKETS:
        return None
    return _of_buckets(capacity, rate, shape, window.size_bytes(shape), window.TAG_BITS)


def _fuse(capacity: int, rate: float) -> Sizing | None:
    if rate < packed.LOWEST_ERROR_RATE:
        return None
    shape = fuse.size(capacity, rate)
    size, width = shape.size_bytes, shape.fingerprint_bits
    return Sizing(capacity, size, rate, shape.cells, width, 3, lambda keys: 2.0**-width, capacity)


def _hash_set(capacity: int, key_bytes: int) -> Sizing:
    """Sizes a CPython set, which has 16 bytes a slot and grows when it is three fifths full."""
    slots = 8
    while (most := -(-3 * (slots - 1) // 5)) <= capacity:
        slots = 1 << (most * (2 if most > 50_000 else 4)).bit_length()
    string_bytes = -(-(sys.getsizeof("") + key_bytes) // 16) * 16
    size = 16 * slots + capacity * string_bytes
    return Sizing(capacity, size, 0.0, slots, 128, 1, lambda keys: 0.0, most)


_Sizer = Callable[[int, float], Sizing | None]

FILTERS: dict[str, _Sizer] = {
    "bloom": _bloom,
    "scalable": _scalable,
    "classic": _classic,
    "counting": _counting,
    "cuckoo": _cuckoo,
    "fuse": _fuse,
    "window": _window,
}


def _best_within(sizer: _Sizer, capacity: int, size_bytes: int) -> Sizing | None:
    def fits(rate: float) -> bool:
        sized = sizer(capacity, rate)
        return sized is not None and sized.size_bytes <= size_bytes

    at = bisect_left(_RATES, True, key=fits)
    return sizer(capacity, _RATES[at]) if at < len(_RATES) else None


def _textbook(capacity: int, bits: int, hashes: int | None) -> Textbook:
    if (bits := positive_int("bits", bits)) >= 2**64:
        raise ValueError("bits must be below 2**64")
    best = classic.best_hashes(capacity, bits)
    hashes = best if hashes is None else positive_int("hashes", hashes)
    if hashes > classic.MAX_HASHES:
        raise ValueError(f"hashes must be at most {classic.MAX_HASHES}, not {hashes}")
    rate, best_rate = (classic.textbook_rate(capacity, bits, k) for k in (hashes, best))
    return Textbook(bits, hashes, rate, best, best_rate)


@overload
def plan(capacity: int, *, bits: int, hashes: int | None = None) -> Textbook: ...
@overload
def plan(
    capacity: int,
    error_rate: float | None = None,
    *,
    size: int | str | None = None,
    key_bytes: int = 64,
) -> dict[str, Sizing]: ...
def plan(
    capacity: int,
    error_rate: float | None = None,
    *,
    size: int | str | None = None,
    bits: int | None = None,
    hashes: int | None = None,
    key_bytes: int = 64,
) -> dict[str, Sizing] | Textbook:
    """Works out what each kind of filter would cost for `capacity` keys, and allocates nothing.

    Give at most one of `error_rate`, `size` and `bits`.

    Args:
        capacity: The number of distinct keys.
        error_rate: The error rate to size each kind for. The default is 0.01.
        size: A memory budget, in bytes or as text such as "64MB". Each kind gets the lowest error
            rate that fits in it.
        bits: The number of bits of a classic Bloom filter whose error rate is wanted.
        hashes: With `bits`, the number of hashes. The default is the best number.
        key_bytes: The length of a key, for the entry "set", which is a Python set of strings.

    Returns:
        A dict from the name of each kind to its `Sizing`. A kind that cannot reach the rate or the
        size is left out. Given `bits`, the result is one `Textbook` instead.

    Raises:
        ValueError: An argument is out of range, two of them conflict, or no filter fits in `size`.

    Example:
        >>> import maybeset as ms
        >>> plans = ms.plan(1_000_000, 0.01)
        >>> round(plans["classic"].bits_per_key, 1)
        9.6
        >>> ms.plan(1000, bits=10_000).best_hashes
        7
    """
    if (capacity := positive_int("capacity", capacity)) > MAX_CAPACITY:
        raise ValueError(f"capacity must be at most {MAX_CAPACITY:g}")
    if sum(given is not None for given in (error_rate, size, bits)) > 1:
        raise ValueError("give only one of an error rate, a size and a number of bits")
    if bits is not None:
        return _textbook(capacity, bits, hashes)
    if hashes is not None:
        raise ValueError("a number of hashes needs a number of bits too")

    if size is None:
        rate = probability("error_rate", 0.01 if error_rate is None else error_rate)
        sizings = {kind: sizer(capacity, rate) for kind, sizer in FILTERS.items()}
    else:
        most = arguments.size_bytes("size", size)
        sizings = {kind: _best_within(sizer, capacity, most) for kind, sizer in FILTERS.items()}
        if not any(sizings.values()):
            raise ValueError(
                f"no filter holds {capacity:,} keys in {format_size(most)}, even at an error "
                "rate of 0.5"
            )
    sizings["set"] = _hash_set(capacity, positive_int("key_bytes", key_bytes))
    return {kind: sizing for kind, sizing in sizings.items() if sizing}
