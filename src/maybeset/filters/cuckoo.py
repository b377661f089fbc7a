"""The small filter that can remove keys."""

import math
from contextlib import suppress
from typing import Any

import numpy as np

from maybeset._native import cuckoo
from maybeset.arguments import positive_int, probability
from maybeset.errors import FilterFullError
from maybeset.filters import buckets, packed
from maybeset.filters.buckets import BucketShape
from maybeset.filters.deleting import DeletingFilter
from maybeset.secret import derive
from maybeset.storage.memory import Section, allocate, duplicate
from maybeset.structure import Layout

# `Cuckoo::Counts` in native/kernel/cuckoo.hpp.
_COUNTS = np.dtype(
    [(name, "<u8") for name in ("distinct", "twins", "side_entries", "homeless", "cramped")]
)
# `Cuckoo::Counters`.
_COUNTERS = np.dtype([("bits", "<u8"), ("in_use", "<u8")])
_FIRST_SIDE_BYTES, _SIDE_ENTRY_BYTES = 64, 16
# More keys than find no place in the buckets when a table is rebuilt.
_HOMELESS = 16
# Shares of the capacity: for keys past it, and for second copies in the buckets.
_SPARE = _TWINS = 0.01


def size(capacity: int, error_rate: float) -> BucketShape:
    shape = buckets.size(capacity, error_rate)
    return shape._replace(limit=capacity + min(int(_SPARE * capacity) + 2, capacity // 2))


def size_bytes(shape: BucketShape) -> int:
    """Before any key is repeated."""
    return _COUNTS.itemsize + shape.size_bytes() + _FIRST_SIDE_BYTES


def _counts(layout: Layout) -> Any:
    return layout.sections[0].view(_COUNTS)[0]


def _counters(layout: Layout) -> Any:
    """All zero for a filter whose slots have no counters."""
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
    """The size of a side table that those fill by half at most."""
    return max(_SIDE_ENTRY_BYTES << max(2 * entries - 1, 0).bit_length(), _FIRST_SIDE_BYTES)


def _with_side(layout: Layout, side_bytes: int) -> Layout:
    counts, table, old, *counters = layout.sections
    side = allocate(side_bytes)
    _counts(layout)["side_entries"] = cuckoo.move_side(old, side)
    _counts(layout)["cramped"] = 0
    return layout._replace(sections=(counts, table, side, *counters))


def _trimmed(layout: Layout) -> Layout:
    needed = _side_bytes(int(_counts(layout)["side_entries"]))
    return _with_side(layout, needed) if needed < layout.sections[2].nbytes else layout


class CuckooFilter(DeletingFilter, cuckoo.Cuckoo):
    """Holds a key until each of its adds is removed, and reports an absent one at `error_rate` at
    most, up to `capacity` distinct keys.

    It takes a few more than that, then raises FilterFullError and stays as it was. Any number of
    copies fit: the filter grows to count them, and shrinks again as they are removed.
    """

    _kind = "cuckoo"

    def __init__(
        self, capacity: int, error_rate: float = 0.01, *, secret: bytes | None = None
    ) -> None:
        capacity = positive_int("capacity", capacity)
        error_rate = probability("error_rate", error_rate, packed.LOWEST_ERROR_RATE)
        shape = size(capacity, error_rate)
        params = {"capacity": capacity, "error_rate": error_rate, **shape._asdict()}
        params["twin_limit"] = math.ceil(_TWINS * capacity)
        self._start(Layout(params, _empty_sections(shape), derive(secret)))

    @property
    def estimated_count(self) -> int:
        """About how many distinct keys the filter holds."""
        distinct = int(_counts(self._layout)["distinct"])
        return buckets.estimate_count(distinct, BucketShape.of(self._params).homes)

    @property
    def estimated_error_rate(self) -> float:
        return int(_counts(self._layout)["distinct"]) / BucketShape.of(self._params).homes

    def clear(self) -> None:
        """Forgets every key, and shrinks to the first size."""
        with self._writing() as layout:
            sections = _empty_sections(BucketShape.of(layout.params))
            self._replace_layout(layout._replace(sections=sections))
            self._lacks_keys = False

    def _make_room(self) -> None:
        with self._writing() as layout:
            counts = _counts(layout)
            if counts["cramped"]:
                side_bytes, bits = 2 * layout.sections[2].nbytes, _counter_bits(layout)
                shape = BucketShape.of(layout.params)
                wider = min(max(2 * bits, 4), 16, packed.MAX_FIELD_BITS - shape.fingerprint_bits)
                # Whichever takes less memory.
                if 0 < shape.size_bytes(wider) - shape.size_bytes(bits) < side_bytes:
                    self._replace_layout(self._with_counters(layout, wider))
                else:
                    self._replace_layout(_with_side(layout, side_bytes))
            elif counts["distinct"] >= layout.params["limit"]:
                self._refuse("is full")

    def _give_back_room(self) -> None:
        """Native code calls this when removals have left the counters or the side table idle."""
        # The removal has been done, and must not seem to have failed.
        with suppress(MemoryError), self._writing() as layout:
            if cuckoo.has_few_counters(layout):
                self._replace_layout(self._with_counters(layout, 0))
            else:
                self._replace_layout(_trimmed(layout))

    def _with_counters(self, layout: Layout, bits: int) -> Layout:
        """The same copies, in a table whose slots have counters of that many bits."""
        shape, counts = BucketShape.of(layout.params), _counts(layout)
        # The side table must not fill up on the way, or the draft would choose counters itself.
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
