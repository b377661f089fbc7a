"""The API that the filters with `remove` share."""

from typing import TYPE_CHECKING, Any, Self

from maybeset.arguments import positive_int, probability
from maybeset.filters.base import MutableFilter
from maybeset.filters.bounded import BoundedFilter
from maybeset.keys import Key, Keys, batch
from maybeset.nulls import past_nulls
from maybeset.structure import Layout


class DeletingFilter(BoundedFilter):
    """A multiset: each `add` stores one copy, and each `remove` takes one away."""

    if TYPE_CHECKING:

        def remove(self, key: Key, /) -> None: ...
        def _remove_many(self, source: object, /) -> None: ...

    @classmethod
    def _from_layout(cls, layout: Layout, **options: Any) -> Self:
        positive_int("capacity", layout.params["capacity"])
        probability("error_rate", layout.params["error_rate"])
        return super()._from_layout(layout, **options)

    @property
    def capacity(self) -> int:
        """The number of distinct keys, held at one time, up to which `error_rate` holds."""
        return int(self._params["capacity"])

    def remove_many(self, keys: Keys, *, skip_nulls: bool = False) -> None:
        """Calls `remove` on each key in order.

        A key that is certainly absent raises KeyError; `error.consumed` is its position, and the
        keys before it are removed.
        """
        if skip_nulls:
            past_nulls(self.remove_many, keys)
        else:
            self._remove_many(batch(keys))

    def _add_copies(self, mine: Layout, theirs: Layout) -> None:
        """For a caller inside `_writing()`. It does all or nothing."""
        raise NotImplementedError

    def merge(self, other: Self) -> None:
        """Adds every copy held by a filter with the same parameters and secret.

        If they do not fit, it raises FilterFullError and changes nothing.
        """
        self._require_like(other, *self._params)
        self._take_from(other, self._add_copies)

    def __ior__(self, other: Self) -> Self:
        """The same as `merge`: a key that both hold has the sum of their copies."""
        if not isinstance(other, MutableFilter):
            return NotImplemented
        self.merge(other)
        return self

    def __or__(self, other: Self) -> Self:
        return self.copy().__ior__(other)
