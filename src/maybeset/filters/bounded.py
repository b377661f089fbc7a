"""The base of the filters that can become full."""

from collections.abc import Callable
from typing import Any, Self

from maybeset.core.secret import Secret
from maybeset.core.structure import Layout
from maybeset.filters.base import MutableFilter
from maybeset.storage.container import Contents


class BoundedFilter(MutableFilter):
    """A filter with a fixed capacity, which records whether it has refused a key of a `Gate`.

    The gate lets the store's write go ahead, so the filter then lacks a key of the store for good,
    even if removals make room. Copies, files and unions keep that fact, so that no gate trusts
    them.
    """

    _lacks_keys = False

    @classmethod
    def _from_contents(
        cls, contents: Contents, name: str, secret: Secret | None, **options: Any
    ) -> Self:
        params = dict(contents.params)
        lacks_keys = bool(params.pop("lacks_keys", False))
        filter = super()._from_contents(contents._replace(params=params), name, secret, **options)
        filter._lacks_keys = lacks_keys
        return filter

    def _contents(self, layout: Layout) -> Contents:
        if self._lacks_keys:
            layout = layout._replace(params={**layout.params, "lacks_keys": True})
        return super()._contents(layout)

    def copy(self) -> Self:
        """Copies the filter. Later changes to either one do not affect the other.

        Returns:
            A writable copy in memory, even of a mapped or shared filter.

        Raises:
            ValueError: The filter is closed.
        """
        copied = super().copy()
        copied._lacks_keys = self._lacks_keys
        return copied

    def _combine_with(self, other: Self, work: Callable[[Layout, Layout], None]) -> None:
        """Calls `work`, which combines the keys of `other` with this filter's."""
        self._with_both_locked(self._writing(), other, work)
        self._lacks_keys |= other._lacks_keys

    def _erase(self, layout: Layout) -> None:
        super()._erase(layout)
        self._lacks_keys = False
