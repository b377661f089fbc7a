"""A gate's filter in a file that the processes of one machine share.

A shared file's header has one number for its users, the *note*. Here it is 0, or a fill's random,
even token, or that token plus 1 once the fill is done. Whatever loses keys sets the note to 0, so a
fill that it interrupts cannot finish.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from time import monotonic, sleep
from typing import Any, TypeAlias

from maybeset.errors import FilterFullError, MaybesetError
from maybeset.filters.bloom import BloomFilter
from maybeset.filters.scalable import ScalableBloomFilter
from maybeset.gate.private import count_and_limit
from maybeset.gate.screen import Screen
from maybeset.keys import Key, Keys, Mask
from maybeset.shareable import Shareable
from maybeset.storage.shared import SUPERSEDED, ReplacedFileError
from maybeset.structure import Layout

# A look-up trusts that the path still names its file for this long after it last asked. A gate
# waits as long before it adds to a file that it has opened, so no look-up can miss that key.
_RECHECK_SECONDS = 0.01
_COMPLETE = 1


class GateFilter(Shareable, ScalableBloomFilter):
    """The filter of `Gate.open`. Its look-ups take no lock, so they lag once another process has
    grown it; the gate knows when."""

    _fixed_params = ("error_rate",)

    def _replace_layout(self, layout: Layout | None) -> None:
        if layout is not None and self._file and len(layout.sections) <= len(self._layout.sections):
            self._forget_note()  # This is no growth, but `clear`.
        super()._replace_layout(layout)


# A filter, its file's note, the value of that note while it is complete, and when to look again.
_Trust: TypeAlias = tuple[BloomFilter | GateFilter, memoryview, int, float]


class FileScreen(Screen):
    """Trusts its filter while the file's note says complete, and the path still names the file."""

    filter: BloomFilter | GateFilter

    def __init__(
        self, filter: BloomFilter | GateFilter, reopen: Callable[[], GateFilter] | None = None
    ) -> None:
        """With `reopen`, it goes on when the file is deleted or replaced."""
        self._reopen = reopen
        self._use(filter)
        self._look()

    def _use(self, filter: BloomFilter | GateFilter) -> None:
        sleep(_RECHECK_SECONDS)
        self.filter = filter

    def close(self) -> None:
        if self._reopen:
            self.filter.close()

    def _on_current_file(self, work: Callable[[], object]) -> None:
        while True:
            used = self.filter
            try:
                work()
                return
            except ReplacedFileError:
                if not self._reopen:
                    raise
                if self.filter is used:
                    self._use(self._reopen())

    def _look(self) -> _Trust:
        """Learns whether the filter is complete. Unless its file has changed, it takes no lock."""
        until, filter = monotonic() + _RECHECK_SECONDS, self.filter
        if usable := filter._shared_file.is_current():
            note = filter._shared_file.note
        else:
            with suppress(MaybesetError, OSError):
                self._on_current_file(lambda: self.filter._catch_up())
                usable = True
            note = (filter := self.filter)._shared_file.note
        seen, (count, limit) = note[0], count_and_limit(filter)
        usable = usable and count[0] < limit
        self._needs_fill = usable and not seen & _COMPLETE
        trusted = usable and seen & (_COMPLETE | SUPERSEDED) == _COMPLETE
        self._trust = trust = filter, note, seen if trusted else -1, until
        return trust

    @property
    def needs_fill(self) -> bool:
        return self._needs_fill

    def rules_out(self, key: Key) -> bool:
        # The note was complete before the look-up, and is the same after it.
        filter, note, complete, until = self._trust
        if key in filter:
            return False
        if note[0] == complete and monotonic() < until:
            return True
        filter, note, complete, _ = self._look()
        return key not in filter and note[0] == complete

    def rules_out_many(self, keys: list[Any]) -> Mask:
        filter, note, complete, _ = self._look()
        return ~filter.contains_many(keys) & (note[0] == complete)

    def update(self, keys: Keys) -> None:
        try:
            self._on_current_file(lambda: self.filter.update(keys))
        except FilterFullError:
            with self.filter._writing():
                self.filter._forget_note()

    @contextmanager
    def filling(self) -> Iterator[bool]:
        filter = self._look()[0]
        file, token = filter._shared_file, 0
        try:
            if self._needs_fill:
                with filter._writing():
                    if not file.note[0] & _COMPLETE and file.try_to_be_filler():
                        # A token that is there still vouches that nothing was lost since.
                        token = file.note[0] or (int.from_bytes(os.urandom(7)) + 1) * 2
                        file.write_note(token)
            yield bool(token)
            if token:
                with suppress(ReplacedFileError), filter._writing():
                    if file.note[0] == token:
                        file.write_note(token | _COMPLETE)
        finally:
            if token and filter._file:
                file.stop_filling()
        self._look()
