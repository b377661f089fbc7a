"""The reasons for which one gate asks its store, even if its filter is marked complete."""

import threading
from enum import Enum, auto

from maybeset.gate.tracking import Tracker


class Doubt(Enum):
    OLD_FILL = auto()
    """The gate was just opened, and has not yet seen or made a recent fill."""
    OVERDUE_FILL = auto()
    """The last fill is older than twice `refill_every`."""
    UNMARKED_LOSS = auto()
    """The filter may lack a key, and has yet to be marked incomplete for the other gates."""
    MISSED_ROW = auto()
    """The audit found a row that the filter lacks, and no refill has ended since."""
    UNCHECKED_REFILL = auto()
    """A refill has ended since then, and the audit has yet to check that it brought that row."""
    KEY_MISMATCH = auto()
    """A refill did not bring a missed row, so more refills would not help."""


class Doubts:
    """A gate's present doubts. The gate skips look-ups only while `reasons` is empty."""

    def __init__(self, tracker: Tracker) -> None:
        self.reasons: set[Doubt] = set()
        self._tracker = tracker
        self._losses = 0
        self._lock = threading.Lock()

    def after_fork(self) -> None:
        self._lock = threading.Lock()

    def suspect_loss(self) -> None:
        """Records that the filter may lack a key. `share_loss` then tells the other gates."""
        with self._lock:
            self._losses += 1
            self.reasons.add(Doubt.UNMARKED_LOSS)

    def share_loss(self) -> None:
        """Marks the filter incomplete if a loss is suspected. If it raises, call it again."""
        losses = self._losses
        if Doubt.UNMARKED_LOSS in self.reasons:
            self._tracker.mark_incomplete()
            with self._lock:
                if self._losses == losses:  # Otherwise another thread has suspected a later one.
                    self.reasons.discard(Doubt.UNMARKED_LOSS)
