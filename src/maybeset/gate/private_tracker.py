"""Tracks a gate's filter that belongs to one process."""

import mmap
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from maybeset.core.keys import Key, Keys, Mask
from maybeset.errors import FilterFullError
from maybeset.filters.bounded import BoundedFilter
from maybeset.gate.fill_record import FillRecord
from maybeset.gate.tracking import FinishFill, Tracker


def count_and_limit(filter: object) -> tuple[Sequence[int], int]:
    """Returns a live view of the filter's count, and the count from which it refuses keys."""
    if isinstance(filter, BoundedFilter) and "limit" in filter._params:
        return filter._layout.sections[0].data.cast("Q"), filter._params["limit"]
    return [0], 1


class PrivateTracker(Tracker):
    """Trusts its filter once it is filled, until it is full or another process has added a key."""

    def __init__(self, filter: Any, *, complete: bool) -> None:
        self.filter, self.needs_fill = filter, not complete
        self._count, self._limit = count_and_limit(filter)
        self._is_bounded = isinstance(filter, BoundedFilter)
        self._is_in_child = False
        # Forked processes share this byte. A child sets it when it adds a key to its own copy.
        self._child_has_added = mmap.mmap(-1, 1)
        self._record = FillRecord()
        self._fill_lock, self._marking = threading.Lock(), threading.Lock()
        self._times_marked_incomplete = 0

    def after_fork(self) -> None:
        self._fill_lock, self._marking = threading.Lock(), threading.Lock()
        # Other processes' adds will not reach this copy, unless the filter takes none.
        if hasattr(self.filter, "update"):
            self._is_in_child, self.needs_fill = True, False

    def _is_trusted(self) -> bool:
        return not (
            self.needs_fill
            or self._is_in_child
            or self._child_has_added[0]
            or self._count[0] >= self._limit
            or (self._is_bounded and self.filter._lacks_keys)
        )

    def rules_out(self, key: Key) -> bool:
        # Trust is read first, or a fill that ended in between would confirm an outdated "no".
        trusted = self._is_trusted()
        return key not in self.filter and trusted

    def rules_out_many(self, keys: list[Any]) -> Mask:
        trusted = self._is_trusted()
        absent: Mask = ~self.filter.contains_many(keys) & trusted
        return absent

    def update(self, keys: Keys) -> None:
        if not hasattr(self.filter, "update"):
            raise TypeError(f"a {type(self.filter).__name__} takes no more keys")
        if self._is_in_child:
            self._child_has_added[0] = 1
        try:
            self.filter.update(keys)
        except FilterFullError:
            if not self._is_bounded:
                raise  # Other gates on the filter could not tell, so the write must not happen.
            self.filter._lacks_keys = True

    def refresh(self) -> None:
        """Does nothing, since only this tracker changes `needs_fill`."""

    def mark_incomplete(self) -> None:
        with self._marking:
            self._times_marked_incomplete += 1
            self.needs_fill = not self._is_in_child

    @contextmanager
    def fill_lock(self) -> Iterator[FinishFill | None]:
        if self._is_in_child or not (lock := self._fill_lock).acquire(blocking=False):
            yield None
            return
        marks_before = self._times_marked_incomplete

        def finish() -> None:
            with self._marking:
                self.needs_fill &= self._times_marked_incomplete != marks_before

        try:
            yield finish
        finally:
            lock.release()

    def read_record(self) -> FillRecord:
        return self._record

    def write_record(self, record: FillRecord) -> None:
        self._record = record
