"""A tree whose keys can be discarded and can expire, and which takes their disk space back."""

import math
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from maybeset.core.structure import Layout
from maybeset.lsm.entries import NO_VALUES
from maybeset.lsm.log import Log
from maybeset.lsm.marks import Marks
from maybeset.lsm.runs import Fill, SortedRun
from maybeset.lsm.snapshots import FORMAT_VERSION, Snapshot
from maybeset.lsm.tree import Operation, Tree, unless_disk_is_full

# A compaction rewrites the live entries, so it waits for this share of dead ones. Old and new files
# lie side by side until the commit: at twice the share, they pass three times the live size.
DEAD_SHARE = 0.25
# Fewer dead entries than this are not worth the files of a compaction.
MIN_DEAD = 512


class ForgettingTree(Tree):
    """A tree that is a plain `Tree`, with the same files, until its first discard or `ttl`.

    From then on each entry has a *mark*, which says that its key was discarded, or in which time
    slice it was added. The runs are in order of age, and the newest entry for a key decides.
    """

    _versions = 1, 2, FORMAT_VERSION
    _marks: Marks | None = None
    _clock: Callable[[], float] = time.time
    _last_reading = -math.inf

    def _read_snapshot(
        self, snapshot: Snapshot, open_runs: dict[Path, SortedRun]
    ) -> tuple[Log | None, int]:
        if snapshot["version"] == 2 or "marks" in snapshot:
            self._marks = Marks.from_json(snapshot["marks"])
        return super()._read_snapshot(snapshot, open_runs)

    def _snapshot(self, log: Log | None) -> Snapshot:
        snapshot = super()._snapshot(log)
        if self._marks:
            snapshot["marks"] = self._marks.to_json()
        return snapshot

    def _layout(self) -> Layout:
        layout = super()._layout()
        if not self._marks:
            return layout
        params = {**layout.params, "timed": self._marks.ttl != math.inf}
        return layout._replace(params=params, sections=(*layout.sections, self._marks.section))

    def _adopt(self, other: "ForgettingTree") -> None:
        """Takes over the state of `other`, for a caller that holds the lock."""
        if other._marks:
            other._marks.expire(self._last_reading)  # For threads that have just read the clock.
        vars(self).update(vars(other), _marks=other._marks)
        self._attach(self._layout())

    def _revert(self, snapshot: Snapshot | None) -> None:
        """Goes back to a stored snapshot while other threads wait. If that fails, it is closed."""
        with self._exclusive():
            table, runs = self._opened(), self._runs
            self._detach()
            table.clear()
            for run in runs:
                run.drop_filter()
            # The replay takes the lock that this block holds, so another tree does it.
            restored = ForgettingTree()
            restored._open(self._folder, table, snapshot, self._secret, runs)
            self._adopt(restored)

    def _replay_frame(self, frame: bytes) -> None:
        if not self._marks:
            super()._replay_frame(frame)
            return
        self._apply(np.frombuffer(frame, np.uint64).reshape(-1, 2), NO_VALUES, Operation.INSERT)

    def _keys(self) -> int:
        return self._marks.count if self._marks else self._entries()

    def _now(self) -> float:
        """Reads the clock if keys expire. The lock must not be held, as the clock is user code."""
        if not (marks := self._marks) or marks.ttl == math.inf:
            return 0.0
        return self._read_clock()

    def _read_clock(self) -> float:
        if not math.isfinite(now := self._clock()):
            raise ValueError(f"the clock must give a finite number of seconds, not {now}")
        self._last_reading = now = float(now)
        return now

    def _before(self, operation: int) -> None:
        """Expires and opens time slices as the clock requires. Native code calls it too."""
        if (marks := self._marks) is None:
            return
        now, adding = self._now(), operation == Operation.ADD
        if now < marks.next_expiry and (not adding or now < marks.next_slice):
            return
        with self._exclusive():
            self._opened()
            if marks := self._marks:
                marks.expire(now)
                if adding and now >= marks.next_slice:
                    if not self._compact_if_wasteful() and marks.used_up:
                        self._compact()
                    marks.open_slice(now)

    def _set_ttl(self, ttl: float) -> None:
        now = self._read_clock()
        with self._exclusive():
            self._require_marks().set_ttl(ttl, now)
            self._attach(self._layout())

    def _require_marks(self) -> Marks:
        if self._marks is None:
            if self._opened().count:
                self._spill()  # The table and the log hold entries of one kind.
            try:
                self._marks = Marks(self._entries())
            finally:
                self._bind()
        return self._marks

    def _make_room(self, operation: int = Operation.ADD) -> None:
        if operation == Operation.ADD and self._marks and not self._marks.open:
            self._before(operation)
            return
        with self._exclusive():
            self._opened()
            if operation == Operation.DISCARD and not self._marks:
                self._require_marks()
                return
            # In a replay, the counts are ahead of the entries.
            if operation != Operation.INSERT and self._compact_if_wasteful():
                return
        super()._make_room()

    def _wasteful(self) -> bool:
        """Whether enough stored entries are discarded, expired or renewed for a compaction."""
        if not self._marks:
            return False
        table, live = self._opened(), self._marks.count
        stored = self._logged_bytes() // table.entry_bytes + sum(run.count for run in self._runs)
        return stored - live > max(live * DEAD_SHARE, MIN_DEAD)

    def _compact(self) -> None:
        """Writes the live entries as one run, in place of all others."""
        assert self._marks
        self._merge_from(0)
        self._table.shrink()
        self._marks.free_expired()

    def _compact_if_wasteful(self) -> bool:
        """Returns whether it did. A disk with no room for that may have enough for the log."""
        if self._wasteful():
            with unless_disk_is_full():
                self._compact()
                return True
        return False

    def _reclaim(self) -> None:
        """Gives back the disk space of dead entries, if there are enough of them."""
        self._before(Operation.ASK)
        with self._exclusive():
            self._compact_if_wasteful()

    def _merged(self, kept: int) -> list[SortedRun]:
        if not self._marks:
            return super()._merged(kept)
        if not (count := self._count_entries(self._merger(kept))):
            return self._runs[:kept]
        return [*self._runs[:kept], self._write_run(count, self._merger(kept), marked=True)]

    def _count_entries(self, fill: Fill) -> int:
        """Counts by a trial merge, which leaves no gaps because it is given no home slots."""
        window = self._table.scratch[: min(len(self._table.scratch), 1 << 18) // 16 * 16]
        count = 0
        while fill(0, count, window):
            count += len(window) // 16
        return count + int(np.count_nonzero(window.view(np.uint64)[::2]))
