"""The small filter that can remove keys."""

import math
from typing import Any

import numpy as np

from maybeset._native import cuckoo
from maybeset.arguments import positive_int, probability
from maybeset.errors import FilterFullError
from maybeset.filters import buckets, packed
from maybeset.filters.buckets import Shape
from maybeset.filters.deleting import DeletingFilter
from maybeset.secret import derive
from maybeset.storage.memory import Section, allocate, duplicate
from maybeset.structure import Layout

# `Cuckoo::Counts` in native/kernel/cuckoo.hpp.
_COUNTS = np.dtype(
    [(name, "<u8") for name in ("distinct", "twins", "side_entries", "homeless", "cramped")]
)
_FIRST_SIDE_BYTES = 64
# Shares of the capacity: for keys past it, and for second copies in the buckets.
_SPARE = _TWINS = 0.01


def size(capacity: int, error_rate: float) -> Shape:
    shape = buckets.size(capacity, error_rate)
    return shape._replace(limit=capacity + min(int(_SPARE * capacity) + 2, capacity // 2))


def size_bytes(shape: Shape) -> int:
    """Before any key is repeated."""
    return _COUNTS.itemsize + shape.size_bytes() + _FIRST_SIDE_BYTES


def _counts(layout: Layout) -> Any:
    return layout.sections[0].view(_COUNTS)[0]


def _empty_sections(shape: Shape) -> tuple[Section, ...]:
    buckets.require_addressable(shape)
    return tuple(map(allocate, (_COUNTS.itemsize, shape.size_bytes(), _FIRST_SIDE_BYTES)))


class CuckooFilter(DeletingFilter, cuckoo.Cuckoo):
    """Holds a key until each of its adds is removed, and reports an absent one at `error_rate` at
    most, up to `capacity` distinct keys.

    It takes a few more than that, then raises FilterFullError and stays as it was. Any number of
    copies fit: a key that is held several times gets a counter in a side table, which grows.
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
        return buckets.estimate_count(distinct, Shape.of(self._params).homes)

    @property
    def estimated_error_rate(self) -> float:
        return int(_counts(self._layout)["distinct"]) / Shape.of(self._params).homes

    def clear(self) -> None:
        """Forgets every key, and frees the side table."""
        with self._writing() as layout:
            sections = _empty_sections(Shape.of(layout.params))
            self._replace_layout(layout._replace(sections=sections))

    def _make_room(self) -> None:
        with self._writing() as layout:
            counts, side = _counts(layout), layout.sections[2]
            if counts["cramped"]:
                larger = allocate(2 * side.nbytes)
                counts["side_entries"] = cuckoo.move_side(side, larger)
                counts["cramped"] = 0
                self._replace_layout(layout._replace(sections=(*layout.sections[:2], larger)))
            elif counts["distinct"] >= layout.params["limit"]:
                self._refuse("is full")

    def _add_copies(self, mine: Layout, theirs: Layout) -> None:
        draft = self._from_layout(mine._replace(sections=tuple(map(duplicate, mine.sections))))
        try:
            draft._absorb(theirs)
        except FilterFullError:
            self._refuse("cannot hold the union")
        self._replace_layout(draft._layout)
