"""The small filter that can remove keys."""

import math
from contextlib import suppress
from typing import Any

import numpy as np

from maybeset._native import cuckoo
from maybeset.core.arguments import positive_int, probability
from maybeset.core.secret import derive
from maybeset.core.structure import Layout
from maybeset.errors import FilterFullError
from maybeset.filters import buckets, packed
from maybeset.filters.buckets import BucketShape
from maybeset.filters.deleting import DeletingFilter
from maybeset.storage.memory import Section, allocate, duplicate

# `Cuckoo::Counts` in native/kernel/filters/cuckoo.hpp.
_COUNTS = np.dtype(
    [(name, "<u8") for name in ("distinct", "twins", "side_entries", "homeless", "side_is_full")]
)
# `Cuckoo::Counters`.
_COUNTERS = np.dtype([("bits", "<u8"), ("in_use", "<u8")])
_FIRST_SIDE_BYTES, _SIDE_ENTRY_BYTES = 64, 16
# The side table has this much room for keys that fit no bucket when the table is rebuilt.
_HOMELESS = 16
# Two shares of the capacity: the keys accepted beyond it, and the slots for second copies.
_SPARE_SHARE = _TWIN_SHARE = 0.01


def size(capacity: int, error_rate: float) -> BucketShape:
    shape = buckets.size(capacity, error_rate)
    return shape._replace(limit=capacity + min(int(_SPARE_SHARE * capacity) + 2, capacity // 2))


def size_bytes(shape: BucketShape) -> int:
    """Returns the size of a filter to which no key has been added twice."""
    return _COUNTS.itemsize + shape.size_bytes() + _FIRST_SIDE_BYTES


def _counts(layout: Layout) -> Any:
    return layout.sections[0].view(_COUNTS)[0]


def _counters(layout: Layout) -> Any:
    """Returns the width and the use of the slots' counters, or zeros if the slots have none."""
    stored = layout.sections[3].view(_COUNTERS) if layout.sections[3:] else np.zeros(1, _COUNTERS)
    return stored[0]


def _counter_bits(layout: Layout) -> int:
    return int(_counters(layout)["bits"])


def _empty_sections(
    shape: BucketShape, counter_bits: int = 0, side_bytes: int = _FIRST_SIDE_BYTES
) -> tuple[Section, ...]:
    buckets.require_addressable(shape)
    sections = tuple(map(allocate, (_COUNTS.itemsize, shape.size_bytes(counter_bits), side_bytes)))
    if not counter_bits:
        return sections
    counters = allocate(_COUNTERS.itemsize)
    counters.view(_COUNTERS)["bits"] = counter_bits
    return (*sections, counters)


def _side_bytes(entries: int) -> int:
    """Returns the size of a side table that so many entries fill by half at most."""
    return max(_SIDE_ENTRY_BYTES << max(2 * entries - 1, 0).bit_length(), _FIRST_SIDE_BYTES)


def _with_side(layout: Layout, side_bytes: int) -> Layout:
    counts, table, old, *counters = layout.sections
    side = allocate(side_bytes)
    _counts(layout)["side_entries"] = cuckoo.move_side(old, side)
    _counts(layout)["side_is_full"] = 0
    return layout._replace(sections=(counts, table, side, *counters))


def _trimmed(layout: Layout) -> Layout:
    needed = _side_bytes(int(_counts(layout)["side_entries"]))
    return _with_side(layout, needed) if needed < layout.sections[2].nbytes else layout


class CuckooFilter(DeletingFilter, cuckoo.Cuckoo):
    """A filter that can remove keys, in less memory than `CountingBloomFilter`.

    It holds a key until each of its adds is removed. It takes a few more keys than `capacity`, then
    raises FilterFullError and stays as it was. Any number of copies fit: the filter grows to count
    them, and shrinks again as they are removed.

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
        >>> sessions = ms.CuckooFilter(1000)
        >>> sessions.add("abc")
        True
        >>> sessions.remove("abc")
        >>> "abc" in sessions
        False
    """

    _kind = "cuckoo"

    def __init__(
        self, capacity: int, error_rate: float = 0.01, *, secret: bytes | None = None
    ) -> None:
        capacity = positive_int("capacity", capacity)
        error_rate = probability("error_rate", error_rate, packed.LOWEST_ERROR_RATE)
        shape = size(capacity, error_rate)
        params = {"capacity": capacity, "error_rate": error_rate, **shape._asdict()}
        params["twin_limit"] = math.ceil(_TWIN_SHARE * capacity)
        self._start(Layout(params, _empty_sections(shape), derive(secret)))

    @property
    def estimated_count(self) -> int:
        """The approximate number of distinct keys that the filter holds."""
        distinct = int(_counts(self._layout)["distinct"])
        return buckets.estimate_count(distinct, BucketShape.of(self._params).hash_space)

    @property
    def estimated_error_rate(self) -> float:
        """The chance of a false positive with the keys that the filter holds now."""
        return int(_counts(self._layout)["distinct"]) / BucketShape.of(self._params).hash_space

    def clear(self) -> None:
        """Forgets every key, and shrinks the filter to its first size.

        Raises:
            ValueError: The structure is closed, or was loaded with `mmap=True` and is read-only.
        """
        with self._writing() as layout:
            sections = _empty_sections(BucketShape.of(layout.params))
            self._replace_layout(layout._replace(sections=sections))
            self._lacks_keys = False

    def _make_room(self) -> None:
        with self._writing() as layout:
            counts = _counts(layout)
            if counts["side_is_full"]:
                side_bytes, bits = 2 * layout.sections[2].nbytes, _counter_bits(layout)
                shape = BucketShape.of(layout.params)
                wider = min(max(2 * bits, 4), 16, packed.MAX_FIELD_BITS - shape.fingerprint_bits)
                # Widen the counters or double the side table, whichever takes less memory.
                if 0 < shape.size_bytes(wider) - shape.size_bytes(bits) < side_bytes:
                    self._replace_layout(self._with_counters(layout, wider))
                else:
                    self._replace_layout(_with_side(layout, side_bytes))
            elif counts["distinct"] >= layout.params["limit"]:
                self._refuse("is full")

    def _shrink(self) -> None:
        """Shrinks the counters or the side table.

        Native code calls this when removals empty them.
        """
        # The removal has been done, and must not seem to have failed.
        with suppress(MemoryError), self._writing() as layout:
            if cuckoo.has_few_counters(layout):
                self._replace_layout(self._with_counters(layout, 0))
            else:
                self._replace_layout(_trimmed(layout))

    def _with_counters(self, layout: Layout, bits: int) -> Layout:
        """Returns the same keys in a layout whose slots have counters of `bits` bits."""
        shape, counts = BucketShape.of(layout.params), _counts(layout)
        # If the side table filled up during the copy, `_make_room` would pick another width.
        repeated = int(counts["twins"]) + int(counts["side_entries"])
        repeated += int(_counters(layout)["in_use"]) if not bits else 0
        side_bytes = _side_bytes(min(repeated, buckets.SLOTS * shape.buckets) + _HOMELESS)
        draft = self._from_layout(
            layout._replace(sections=_empty_sections(shape, bits, side_bytes))
        )
        draft._absorb(layout)
        return _trimmed(draft._layout)

    def _add_copies(self, mine: Layout, theirs: Layout) -> None:
        draft = self._from_layout(mine._replace(sections=tuple(map(duplicate, mine.sections))))
        try:
            draft._absorb(theirs)
        except FilterFullError:
            self._refuse("cannot hold the union")
        self._replace_layout(draft._layout)
