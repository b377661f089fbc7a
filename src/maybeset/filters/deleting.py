"""The API that the filters with `remove` share."""

from typing import TYPE_CHECKING, Any, Self

from maybeset.core.arguments import positive_int, probability
from maybeset.core.keys import Key, Keys, batch
from maybeset.core.nulls import call_without_nulls
from maybeset.core.structure import Layout
from maybeset.filters.base import MutableFilter
from maybeset.filters.bounded import BoundedFilter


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
        """Calls `remove` on each key of a batch in order.

        Remove only keys that were added: removing a false positive takes away another key.

        Args:
            keys: An iterable of keys, or a NumPy, Arrow, pandas or polars column.
            skip_nulls: Skip a missing value. Otherwise it is a TypeError or ValueError.

        Raises:
            KeyError: A key is certainly absent. `error.consumed` is its position, and the keys
                before it are removed.
            TypeError: `keys` is one key rather than a batch, or holds something that is not a key.
            ValueError: The structure is closed, or was loaded with `mmap=True` and is read-only.
        """
        if skip_nulls:
            call_without_nulls(self.remove_many, keys)
        else:
            self._remove_many(batch(keys))

    def _add_copies(self, mine: Layout, theirs: Layout) -> None:
        """Adds every copy in `theirs` to `mine`, or none.

        The caller must be inside `_writing()`.
        """
        raise NotImplementedError

    def merge(self, other: Self) -> None:
        """Adds every copy that another filter holds. After an error, nothing has changed.

        Args:
            other: A filter of the same class, parameters and secret.

        Raises:
            IncompatibleError: The two filters differ in one of those.
            FilterFullError: The keys of both do not fit.
        """
        self._require_compatible(other, *self._params)
        self._combine_with(other, self._add_copies)

    def __ior__(self, other: Self) -> Self:
        """Calls `merge`, so a key that both filters hold gets the sum of their copies."""
        if not isinstance(other, MutableFilter):
            return NotImplemented
        self.merge(other)
        return self

    def __or__(self, other: Self) -> Self:
        """Returns a new filter with the copies of both, as `merge` on a copy would."""
        return self.copy().__ior__(other)
