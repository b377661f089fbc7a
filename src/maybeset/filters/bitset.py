"""What the blocked and the classic Bloom filter share: counts, then one array of bits."""

from collections.abc import Sequence
from functools import partial
from typing import Self

import numpy as np

from maybeset.core.structure import Layout
from maybeset.filters import geometry
from maybeset.filters.base import MutableFilter
from maybeset.filters.bounded import BoundedFilter
from maybeset.storage.memory import Section


class BitsetFilter(BoundedFilter):
    """A filter with two sections: its counts, which begin with the keys added, and its bits."""

    @property
    def bits(self) -> int:
        """The number of bits, m."""
        raise NotImplementedError

    @property
    def hashes(self) -> int:
        """The number of bits that a key sets, k."""
        raise NotImplementedError

    @property
    def _reachable_bits(self) -> int:
        """The number of bits that keys can set. Another library's format may leave some unused."""
        return self.bits

    def _union_fits(self, mine: Section, theirs: Section) -> bool:
        raise NotImplementedError

    def _record(self, counts: Section, keys: int, set_bits: int) -> None:
        counts.view(np.uint64)[0] = keys

    def _compared_sections(self, layout: Layout) -> Sequence[Section]:
        # The counts depend on the order of the adds.
        return layout.sections[1:]

    @property
    def estimated_count(self) -> int:
        """The approximate number of distinct keys, judged by the share of bits that are set."""
        set_bits = geometry.count_set_bits(self._layout.sections[1])
        return geometry.estimate_count(set_bits, self._reachable_bits, self.hashes)

    def _combine(self, other: Self, *, union: bool) -> Self:
        if not isinstance(other, MutableFilter):
            return NotImplemented
        self._require_compatible(other, *self._params)
        self._combine_with(other, partial(self._combine_bits, union=union))
        return self

    def _combine_bits(self, mine: Layout, theirs: Layout, *, union: bool) -> None:
        (counts, bits), (their_counts, their_bits) = mine.sections, theirs.sections
        added = [int(section.view(np.uint64)[0]) for section in (counts, their_counts)]
        most = sum(added) if union else min(added)
        limit = self._params["limit"]
        if most > limit and union and not self._union_fits(bits, their_bits):
            self._refuse("cannot hold the union")
        # The count is raised first, so that an interrupted union cannot overfill the filter.
        counts.view(np.uint64)[0] = min(max(most, added[0]), limit)
        (np.bitwise_or if union else np.bitwise_and)(bits, their_bits, out=bits)
        set_bits = geometry.count_set_bits(bits)
        estimate = geometry.estimate_count(set_bits, self._reachable_bits, self.hashes)
        self._record(counts, min(most, estimate, limit), set_bits)

    def __ior__(self, other: Self) -> Self:
        """Adds the keys of a filter with the same parameters and secret.

        If they do not fit, it raises FilterFullError and changes nothing.
        """
        return self._combine(other, union=True)

    def __iand__(self, other: Self) -> Self:
        """Keeps every key that both filters hold.

        A key that only one of them holds stays with a chance of the other's error rate.
        """
        return self._combine(other, union=False)

    def __or__(self, other: Self) -> Self:
        """Returns a new filter with the keys of both, as `|=` on a copy would."""
        return self.copy()._combine(other, union=True)

    def __and__(self, other: Self) -> Self:
        """Returns a new filter with the keys that both hold, as `&=` on a copy would."""
        return self.copy()._combine(other, union=False)
