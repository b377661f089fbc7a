"""What a gate does when its store has a row that its filter had ruled out.

The gate stops skipping and has the filter refilled. If the filter then holds the key, the row was
written past the gate. If not, the store matches keys that the filter tells apart, or `keys` leaves
rows out, and no refill can help.
"""

import time
from typing import Any

from maybeset.gate.doubts import Doubt, Doubts
from maybeset.gate.tracking import Tracker, log

_UNDER_INVESTIGATION = frozenset({Doubt.MISSED_ROW, Doubt.UNCHECKED_REFILL, Doubt.KEY_MISMATCH})

KEY_MISMATCH_MESSAGE = (
    "the gate asks its store from now on, since a refill did not bring a missed row into its "
    "filter. Either the store takes several spellings for one key, as with padding, letter case "
    'or "042" for 42, and the gate needs key=, a function that gives one form for all of them; or '
    "keys= leaves rows out, or reads from a replica that lags"
)


class Audit:
    """Follows up a missed row. The log never shows its key, which may be private."""

    missed_key: Any = None
    """The key of that row, as the caller gave it."""

    def __init__(
        self, tracker: Tracker, doubts: Doubts, key_function: str, *, can_refill: bool
    ) -> None:
        self._tracker, self._doubts = tracker, doubts
        self._key_function, self._can_refill = key_function, can_refill

    def report_miss(self, key: Any) -> None:
        """Stops this gate from skipping at once. `Doubts.share_loss` stops the others."""
        self._doubts.suspect_loss()
        if not _UNDER_INVESTIGATION.isdisjoint(self._doubts.reasons):
            return
        self.missed_key = key
        self._doubts.reasons.add(Doubt.MISSED_ROW)
        log.error(
            "the gate's filter lacks the key of a stored row, so look-ups may have called it "
            "absent. The row was written without gate.add, or the gate needs key=. The gate asks "
            "its store until %s",
            "a refill"
            if self._can_refill
            else "another gate refills it, as it has no keys function",
        )

    def conclude(self, *, still_missed: bool) -> None:
        """Takes the result of looking `missed_key` up again, in the filter and in the store."""
        reasons = self._doubts.reasons
        if still_missed:
            reasons.update([Doubt.KEY_MISMATCH, Doubt.MISSED_ROW])
            self._doubts.suspect_loss()
            log.error(KEY_MISMATCH_MESSAGE)
        reasons.discard(Doubt.UNCHECKED_REFILL)
        if still_missed:
            # The other gates read the record when they find the filter marked incomplete.
            record = self._tracker.read_record()
            self._tracker.write_record(
                record._replace(mismatch_at=time.time(), mismatch_key_function=self._key_function)
            )
            self._doubts.share_loss()
