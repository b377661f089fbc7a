"""The API that all filters share."""

from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np

from maybeset.core.arguments import positive_int, probability, thread_count
from maybeset.core.keys import Key, Keys, Mask, batch
from maybeset.core.nulls import call_without_nulls
from maybeset.core.structure import Layout, Structure
from maybeset.errors import FilterFullError


class Filter(Structure):
    """The base class of filters. `key in filter` is never False for a key that was added."""

    if TYPE_CHECKING:

        def __contains__(self, key: Key, /) -> bool: ...
        def _contains_many(self, source: object, threads: int, /) -> bytearray: ...

    @classmethod
    def _from_layout(cls, layout: Layout, **options: Any) -> Self:
        if (rate := layout.params["error_rate"]) is not None:
            probability("error_rate", rate)
        if (capacity := layout.params.get("capacity")) is not None:
            positive_int("capacity", capacity)
        return super()._from_layout(layout, **options)

    @property
    def error_rate(self) -> float:
        """The promised chance that a key which was never added is reported as present."""
        rate: float = self._params["error_rate"]
        return rate

    @property
    def estimated_count(self) -> int:
        """The approximate number of distinct keys that the filter holds."""
        raise NotImplementedError

    @property
    def estimated_error_rate(self) -> float:
        """The chance of a false positive with the keys that it holds now."""
        raise NotImplementedError

    def contains_many(
        self, keys: Keys, *, threads: int | None = None, skip_nulls: bool = False
    ) -> Mask:
        """Answers `key in self` for each key of a batch.

        Args:
            keys: An iterable of keys, or a NumPy, Arrow, pandas or polars column.
            threads: The most threads to use for a large column. The default is one for each core.
            skip_nulls: Answer False for a missing value. Otherwise it is a TypeError or ValueError.

        Returns:
            A NumPy array with one bool for each key. False is certain. A key that was never added
            gets True with a chance of `error_rate` at most.

        Raises:
            TypeError: `keys` is one key rather than a batch, or holds something that is not a key.
        """
        if skip_nulls:
            return call_without_nulls(self.contains_many, keys, threads=threads)
        found = self._contains_many(batch(keys), thread_count("threads", threads))
        return np.frombuffer(found, np.bool_)

    def _repr_fields(self) -> dict[str, object]:
        promised = {name: self._params.get(name) for name in ("capacity", "error_rate")}
        shown = {name: value for name, value in promised.items() if value is not None}
        return {**shown, "estimated_count": self.estimated_count}


class MutableFilter(Filter):
    """A filter to which keys can be added. A subclass that grows overrides `_make_room`."""

    if TYPE_CHECKING:

        def add(self, key: Key, /) -> bool: ...
        def _add_many(self, source: object, keep_answers: bool, threads: int, /) -> bytearray: ...

    def update(self, keys: Keys, *, threads: int | None = None, skip_nulls: bool = False) -> None:
        """Adds each key of a batch.

        After an error, the first `error.consumed` keys are in the filter.

        Args:
            keys: An iterable of keys, or a NumPy, Arrow, pandas or polars column.
            threads: The most threads on which a large `BloomFilter` takes a large column. The
                default is one for each core.
            skip_nulls: Skip a missing value. Otherwise it is a TypeError or ValueError.

        Raises:
            FilterFullError: The filter is full and is not of a kind that grows.
            TypeError: `keys` is one key rather than a batch, or holds something that is not a key.
            ValueError: The structure is closed, or was loaded with `mmap=True` and is read-only.
        """
        if skip_nulls:
            call_without_nulls(self.update, keys, threads=threads)
        else:
            self._add_many(batch(keys), False, thread_count("threads", threads))

    def add_many(self, keys: Keys, *, threads: int | None = None, skip_nulls: bool = False) -> Mask:
        """Calls `add` on each key of a batch in order, and returns the answers.

        After an error, `error.answers` holds the answers for the first `error.consumed` keys.

        Args:
            keys: An iterable of keys, or a NumPy, Arrow, pandas or polars column.
            threads: The most threads on which a large `BloomFilter` takes a large column. The
                default is one for each core.
            skip_nulls: Answer False for a missing value. Otherwise it is a TypeError or ValueError.

        Returns:
            A NumPy array with one bool for each key: True where the key is certainly new, and False
            where it may have been added before, also earlier in this batch.

        Raises:
            FilterFullError: The filter is full and is not of a kind that grows.
            TypeError: `keys` is one key rather than a batch, or holds something that is not a key.
            ValueError: The structure is closed, or was loaded with `mmap=True` and is read-only.
        """
        if skip_nulls:
            return call_without_nulls(self.add_many, keys, threads=threads)
        fresh = self._add_many(batch(keys), True, thread_count("threads", threads))
        return np.frombuffer(fresh, np.bool_)

    def clear(self) -> None:
        """Forgets every key.

        Raises:
            ValueError: The structure is closed, or was loaded with `mmap=True` and is read-only.
        """
        with self._writing() as layout:
            self._erase(layout)

    def _erase(self, layout: Layout) -> None:
        """Does the work of `clear`, inside `_writing()`."""
        for section in reversed(layout.sections):
            section.fill(0)

    def _make_room(self) -> None:
        """Grows the filter, or raises.

        Native code calls this when a key does not fit, and retries.
        """
        self._refuse("is full")

    def _refuse(self, state: str) -> NoReturn:
        raise FilterFullError(
            f"this {type(self).__name__} {state}: it was sized for {self._params['capacity']:,} "
            f"keys at an error rate of {self.error_rate:g}; give it a larger capacity, or use "
            "ScalableBloomFilter, which grows"
        )
