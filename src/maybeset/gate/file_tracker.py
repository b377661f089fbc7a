"""Tracks a gate's filter in a file that the processes of one machine share.

A shared file's header has one number for its users, the *note*. Here it is 0 before any fill, a
random even token during one, and that token plus 1 once the filter is complete. Whatever loses keys
sets the note to 0, so a fill that was running then finds its token gone and cannot finish.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from time import monotonic, sleep
from typing import Any, TypeAlias

from maybeset.core.keys import Key, Keys, Mask
from maybeset.core.shareable import Shareable
from maybeset.core.structure import Layout
from maybeset.errors import FilterFullError, MaybesetError
from maybeset.filters.bloom import BloomFilter
from maybeset.filters.scalable import ScalableBloomFilter
from maybeset.gate.fill_record import FillRecord
from maybeset.gate.private_tracker import count_and_limit
from maybeset.gate.tracking import FinishFill, Tracker
from maybeset.storage.atomic import atomic_write
from maybeset.storage.shared import SUPERSEDED, ReplacedFileError

# A look-up assumes that the path still names its file for this long after it last checked. A gate
# waits as long before it adds to a file that it has opened, so no look-up can miss that key.
_RECHECK_SECONDS = 0.01
_COMPLETE = 1


class GateFilter(Shareable, ScalableBloomFilter):
    """The growing filter of `Gate.open`.

    Its look-ups take no lock, so they use the old file after another process has grown it.
    `FileTracker` sees that in the note.
    """

    _fixed_params = ("error_rate",)

    def _replace_layout(self, layout: Layout | None) -> None:
        if layout is not None and self._file and len(layout.sections) <= len(self._layout.sections):
            self._file.write_note(0)  # The filter is being cleared, not grown.
        super()._replace_layout(layout)


# The filter; its file's note; the note's value if it said complete, and otherwise -1; and the time
# at which the path must be checked again. Look-ups unpack it, which is fastest for a plain tuple.
_FileState: TypeAlias = tuple[BloomFilter | GateFilter, memoryview, int, float]


class FileTracker(Tracker):
    """Trusts its filter while the file's note says complete, and the path still names the file."""

    filter: BloomFilter | GateFilter

    def __init__(
        self, filter: BloomFilter | GateFilter, reopen: Callable[[], GateFilter] | None = None
    ) -> None:
        """With `reopen`, the tracker moves to a new file when its own is deleted or replaced."""
        self._reopen = reopen
        # The note is reset once all processes have died, which is just when the record is needed.
        path = Path(os.path.realpath(filter._shared_file.path))
        self._record_path = path.with_name(f".{path.name}.fills")
        self._switch_to(filter)
        self._read_state()

    def _switch_to(self, filter: BloomFilter | GateFilter) -> None:
        sleep(_RECHECK_SECONDS)
        self.filter = filter

    def close(self) -> None:
        if self._reopen:
            self.filter.close()

    def _on_current_file(self, work: Callable[[BloomFilter | GateFilter], object]) -> None:
        """Calls `work` with the filter, and again with a new one if its file has been replaced."""
        while True:
            used = self.filter
            try:
                work(used)
                return
            except ReplacedFileError:
                if not self._reopen:
                    raise
                if self.filter is used:
                    self._switch_to(self._reopen())

    def _read_state(self) -> _FileState:
        """Learns whether the filter is complete. Unless its file has changed, it takes no lock."""
        until, filter = monotonic() + _RECHECK_SECONDS, self.filter
        if usable := filter._shared_file.is_current():
            note = filter._shared_file.note
        else:
            with suppress(MaybesetError, OSError):
                self._on_current_file(Shareable._follow_replacement)
                usable = True
            note = (filter := self.filter)._shared_file.note
        seen, (count, limit) = note[0], count_and_limit(filter)
        usable = usable and count[0] < limit
        self.needs_fill = usable and not seen & _COMPLETE
        trusted = usable and seen & (_COMPLETE | SUPERSEDED) == _COMPLETE
        self._state = state = filter, note, seen if trusted else -1, until
        return state

    def refresh(self) -> None:
        self._read_state()

    def rules_out(self, key: Key) -> bool:
        # The note must have said complete before the look-up, and be the same after it.
        filter, note, complete, until = self._state
        if key in filter:
            return False
        if note[0] == complete and monotonic() < until:
            return True
        filter, note, complete, _ = self._read_state()
        return key not in filter and note[0] == complete

    def rules_out_many(self, keys: list[Any]) -> Mask:
        filter, note, complete, _ = self._read_state()
        return ~filter.contains_many(keys) & (note[0] == complete)

    def update(self, keys: Keys) -> None:
        try:
            self._on_current_file(lambda filter: filter.update(keys))
        except FilterFullError:
            self.mark_incomplete()

    def mark_incomplete(self) -> None:
        def reset_note(filter: BloomFilter | GateFilter) -> None:
            with filter._writing():
                filter._shared_file.write_note(0)

        with suppress(ReplacedFileError):  # No gate trusts a file that has lost its name.
            self._on_current_file(reset_note)

    @contextmanager
    def fill_lock(self) -> Iterator[FinishFill | None]:
        filter = self._read_state()[0]
        file, token = filter._shared_file, 0

        def finish() -> None:
            with suppress(ReplacedFileError), filter._writing():
                if file.note[0] == token:
                    file.write_note(token | _COMPLETE)
            self._read_state()

        try:
            with suppress(ReplacedFileError), filter._writing():
                if file.try_to_be_filler():
                    # A token that is still there shows that no key was lost since it was written.
                    token = file.note[0] or (int.from_bytes(os.urandom(7)) + 1) * 2
                    file.write_note(token)
            yield finish if token else None
        finally:
            if token and filter._file:
                file.stop_filling()

    def read_record(self) -> FillRecord:
        try:
            return FillRecord.from_bytes(self._record_path.read_bytes())
        except OSError:
            return FillRecord()

    def write_record(self, record: FillRecord) -> None:
        # A process may be allowed to write the filter and not its folder. It works all the same.
        with suppress(OSError), atomic_write(self._record_path) as file:
            file.write(record.to_bytes())
