"""A gate's filter that belongs to one process."""

import mmap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from maybeset.errors import FilterFullError
from maybeset.filters.bitset import BitsetFilter
from maybeset.filters.deleting import DeletingFilter
from maybeset.gate.screen import Screen
from maybeset.keys import Key, Keys, Mask
from maybeset.structure import Structure


def count_and_limit(filter: object) -> tuple[Sequence[int], int]:
    """A live view of a count, and the value from which the filter may have refused keys."""
    if isinstance(filter, BitsetFilter | DeletingFilter) and "limit" in filter._params:
        return filter._layout.sections[0].data.cast("Q"), filter._params["limit"]
    return [0], 1


class PrivateScreen(Screen):
    """Trusts its filter once it is filled, until it is full or a fork may have missed an add."""

    def __init__(self, filter: Any, *, complete: bool) -> None:
        self.filter, self._complete, self._in_child = filter, complete, False
        self._count, self._limit = count_and_limit(filter)
        self._may_refuse = isinstance(filter, Structure)
        # One byte that forks share. A child sets it when it adds a key, which its parent lacks.
        self._diverged = mmap.mmap(-1, 1)

    def after_fork(self) -> None:
        # Other processes' adds will not reach this copy, unless there can be none.
        if hasattr(self.filter, "update"):
            self._in_child, self._complete = True, False

    @property
    def needs_fill(self) -> bool:
        return not self._complete and not self._in_child

    def _is_trusted(self) -> bool:
        return (
            self._complete
            and not self._diverged[0]
            and self._count[0] < self._limit
            and not (self._may_refuse and self.filter._lacks_keys)
        )

    def rules_out(self, key: Key) -> bool:
        # In this order, a fill that ends between the two steps cannot vouch for an earlier "no".
        trusted = self._is_trusted()
        return key not in self.filter and trusted

    def rules_out_many(self, keys: list[Any]) -> Mask:
        trusted = self._is_trusted()
        absent: Mask = ~self.filter.contains_many(keys) & trusted
        return absent

    def update(self, keys: Keys) -> None:
        if not hasattr(self.filter, "update"):
            raise TypeError(f"a {type(self.filter).__name__} takes no more keys")
        if self._in_child:
            self._diverged[0] = 1
        try:
            self.filter.update(keys)
        except FilterFullError:
            if not self._may_refuse:
                raise  # Its other readers could not tell, so the write must not happen.
            self.filter._lacks_keys = True

    @contextmanager
    def filling(self) -> Iterator[bool]:
        yield (needed := self.needs_fill)
        self._complete |= needed
