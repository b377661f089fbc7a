"""The base class of CountMinSketch and TopK."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from maybeset.core.keys import Key, Keys, batch
from maybeset.core.nulls import call_without_nulls, is_null
from maybeset.core.structure import Layout, Structure
from maybeset.errors import FilterFullError


def total_of(layout: Layout) -> int:
    return int(layout.sections[0].view(np.uint64)[0])


class CountingSketch(Structure):
    """A sketch whose first section begins with the sum of its counts, which no counter exceeds."""

    if TYPE_CHECKING:

        def add(self, key: Key, /, count: int = 1) -> Any: ...
        def _update(self, source: object, /) -> None: ...

    @property
    def total(self) -> int:
        """The exact sum of all counts."""
        return total_of(self._layout)

    def update(self, keys: "Keys | Mapping[Any, int]", *, skip_nulls: bool = False) -> None:
        """Counts each key once more or, as `Counter.update` does, adds the counts of a mapping.

        After an error, the first `error.consumed` keys are counted.

        Args:
            keys: An iterable or a column of keys, or a mapping from keys to counts.
            skip_nulls: Skip a missing value. Otherwise it is a TypeError or ValueError.

        Raises:
            FilterFullError: The total would pass 2**64 - 1.
            TypeError: `keys` is one key rather than a batch, or holds something that is not a key.
            ValueError: The structure is closed, or was loaded with `mmap=True` and is read-only.
        """
        if isinstance(keys, Mapping):
            self._add_mapping(keys, skip_nulls)
        elif skip_nulls:
            call_without_nulls(self.update, keys)
        else:
            self._update(batch(keys))

    def _add_mapping(self, counts: Mapping[Any, int], skip_nulls: bool) -> None:
        for position, (key, count) in enumerate(counts.items()):
            if skip_nulls and is_null(key):
                continue
            try:
                self.add(key, 1 if count is None else count)  # None is from dict.fromkeys.
            except Exception as error:
                self._batch_stopped(error, position, None)
                raise

    def _require_room_for(self, mine: Layout, theirs: Layout) -> None:
        if total_of(mine) + total_of(theirs) >= 1 << 64:
            self._refuse_overflow()

    def _refuse_overflow(self) -> NoReturn:
        raise FilterFullError(
            f"the total of this {type(self).__name__} would pass 2**64 - 1; count in larger units"
        )
