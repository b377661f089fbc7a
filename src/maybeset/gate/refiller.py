"""Decides when a gate reads its store's keys into its filter, and does so."""

import threading
import time
from collections.abc import AsyncIterable, Callable
from contextlib import suppress
from math import inf
from time import monotonic
from typing import Any, Literal, TypeAlias

from maybeset.errors import FilterFullError, MaybesetError
from maybeset.gate import rows
from maybeset.gate.audit import KEY_MISMATCH_MESSAGE
from maybeset.gate.doubts import Doubt, Doubts
from maybeset.gate.event_loop import AsynchronousError, start_thread, wait_for, with_running_loop
from maybeset.gate.fill_record import FillRecord
from maybeset.gate.tracking import FilterUnavailableError, FinishFill, Tracker, log

RefillMode: TypeAlias = Literal["inline", "background", "manual"]

# Look-ups call `tick` this often at most.
_TICK_SECONDS = 0.1
# A refill starts this long after a loss is noticed, so that writes under way, whose `add` was lost
# with the filter, are in the store by then. Tries are as far apart; after errors, further.
_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 1.0, 300.0
# A fill that dies has probably cost a worker, so the pause after it starts longer and grows faster.
_DEATH_PAUSE_SECONDS, _DEATH_PAUSE_GROWTH, _LONGEST_DEATH_PAUSE_SECONDS = 5.0, 6, 3600.0
# Opening refills unless the last fill is younger than this, or than so many times its duration.
# Workers that restart all day then keep the store busy for a hundredth of the time at most.
_RECENT_SECONDS, _RECENT_DURATIONS = 60.0, 100


class _GateClosedError(MaybesetError):
    """Ends a fill whose gate has been closed."""


class Refiller:
    """Keeps a gate's filter complete. It has no timer: look-ups call `tick` when it is due."""

    def __init__(
        self,
        tracker: Tracker,
        doubts: Doubts,
        read_keys: Callable[[], Any] | None,
        canonical: rows.CanonicalKeys,
        mode: RefillMode,
        every_seconds: float | None,
    ) -> None:
        self._tracker, self._doubts, self._reasons = tracker, doubts, doubts.reasons
        self._read_keys, self._canonical, self._key_function = read_keys, canonical, canonical.name
        self._is_automatic = read_keys is not None and mode != "manual"
        self._in_background = self._is_automatic and mode == "background"
        self._every_seconds = every_seconds or inf
        self._busy, self._closed = threading.Lock(), threading.Event()

        # These are readings of `monotonic`.
        self.next_tick = self._next_try = 0.0
        self._next_periodic_fill = self._overdue_at = inf
        self._loss_noticed_at: float | None = -inf  # A new gate fills without a pause.

        self._pause_seconds = _PAUSE_SECONDS
        self._has_ever_been_filled = False
        self._own_last_fill = FillRecord()
        self._known_mismatch_at: float | None = None
        if self._is_automatic:
            self._reasons.add(Doubt.OLD_FILL)

    def after_fork(self) -> None:
        self._busy, was_closed = threading.Lock(), self._closed.is_set()
        self._closed = threading.Event()
        if was_closed:
            self.close()

    def close(self) -> None:
        """Makes a fill in the background end at its next chunk of keys."""
        self._closed.set()

    def wait_until_idle(self, seconds: float) -> None:
        """Waits, for that long at most, until no thread is at work for `tick`."""
        if self._busy.acquire(timeout=seconds):
            self._busy.release()

    def start(self) -> None:
        """Runs or starts the fill on opening. One that needs an event loop waits for a look-up."""
        if self._in_background:
            self.tick(opening=True)
            return
        try:
            self._maintain()
        except Exception as error:
            # Until a fill has once succeeded, an error is most likely a mistake in the arguments.
            expected = AsynchronousError, FilterFullError, FilterUnavailableError
            if not (self._has_ever_been_filled or isinstance(error, expected)):
                raise
            self._failed(error, opening=True)

    def notice_loss(self) -> None:
        """Schedules a refill of a filter that was found incomplete."""
        if self._loss_noticed_at is None:
            self._loss_noticed_at = monotonic()

    def tick(self, *, on_event_loop: bool = False, opening: bool = False) -> None:
        """Does what is due, on this thread or a new one. A failure is logged and tried again."""
        now = monotonic()
        self.next_tick = now + _TICK_SECONDS
        if now >= self._overdue_at:
            self._reasons.add(Doubt.OVERDUE_FILL)
        has_work = self._reasons or self._tracker.needs_fill or now >= self._next_periodic_fill
        if not (has_work and now >= self._next_try and self._busy.acquire(blocking=False)):
            return

        def work() -> None:
            try:
                self._maintain()
            except Exception as error:
                self._failed(error, opening=opening)
            finally:
                self._busy.release()

        if on_event_loop:
            start_thread(with_running_loop(work))
        elif self._in_background:
            start_thread(work)
        else:
            work()  # `keys` may use a connection that belongs to this thread.

    def _failed(self, error: Exception, *, opening: bool) -> None:
        if opening and isinstance(error, AsynchronousError):
            self.next_tick = self._next_try = 0.0
            self._pause_seconds = _PAUSE_SECONDS
            return
        self._next_try = monotonic() + self._pause_seconds
        if not (isinstance(error, FilterUnavailableError) or self._closed.is_set()):
            log.warning("the gate could not fill its filter, and will try again", exc_info=error)

    def _maintain(self) -> None:
        """Reads the filter's state, fills it if that is due, and drops the doubts that are over."""
        self._next_try = monotonic() + _PAUSE_SECONDS
        had_missed_row = Doubt.MISSED_ROW in self._reasons
        self._doubts.share_loss()
        if Doubt.KEY_MISMATCH in self._reasons:
            return
        self._tracker.refresh()
        record = self._read_record()
        if self._tracker.needs_fill:
            self.notice_loss()
            if monotonic() < (pause_end := (self._loss_noticed_at or 0) + _PAUSE_SECONDS):
                self._next_try = pause_end
                return
        if self._is_due(record) and not record.is_paused:
            with self._tracker.fill_lock() as finish:
                # Another process may have filled, or died, since the last reading.
                if finish and self._is_due(record := self._read_record()) and not record.is_paused:
                    if record.running:
                        self._pause_after_death(record)
                    else:
                        self._fill(record, finish)
        self._drop_doubts(had_missed_row=had_missed_row)

    def _read_record(self) -> FillRecord:
        """Reads the shared record, and updates the doubts and times that depend on it."""
        record, own = self._tracker.read_record(), self._own_last_fill
        if own.age_seconds < record.age_seconds:  # This gate could not store its own.
            record = record._replace(
                finished_at=own.finished_at,
                duration_seconds=own.duration_seconds,
                key_function=own.key_function,
            )
        self._has_ever_been_filled |= bool(record.finished_at)

        # A mismatch from before this gate was opened may have been corrected in its code.
        if self._known_mismatch_at is None:
            self._known_mismatch_at = record.mismatch_at
        is_new = record.mismatch_at not in (0, self._known_mismatch_at)
        if is_new and record.mismatch_key_function == self._key_function:
            self._known_mismatch_at = record.mismatch_at
            if Doubt.KEY_MISMATCH not in self._reasons:
                self._reasons.add(Doubt.KEY_MISMATCH)
                log.error(KEY_MISMATCH_MESSAGE)
        self._apply_age(record)
        return record

    def _apply_age(self, record: FillRecord) -> None:
        age_seconds = record.age_seconds
        recent_seconds = max(_RECENT_SECONDS, _RECENT_DURATIONS * record.duration_seconds)
        if age_seconds < recent_seconds and record.key_function == self._key_function:
            self._reasons.discard(Doubt.OLD_FILL)
        if self._every_seconds < inf:
            self._next_periodic_fill = monotonic() - age_seconds + self._every_seconds
            self._overdue_at = self._next_periodic_fill + self._every_seconds
            if monotonic() < self._overdue_at:
                self._reasons.discard(Doubt.OVERDUE_FILL)
            else:
                self._reasons.add(Doubt.OVERDUE_FILL)

    def _is_due(self, record: FillRecord) -> bool:
        return (
            self._is_automatic
            and Doubt.KEY_MISMATCH not in self._reasons
            and (
                self._tracker.needs_fill
                or Doubt.OLD_FILL in self._reasons
                or record.age_seconds >= self._every_seconds
            )
        )

    def _drop_doubts(self, *, had_missed_row: bool) -> None:
        if self._tracker.needs_fill:
            return
        self._loss_noticed_at = None
        if had_missed_row:
            self._reasons.add(Doubt.UNCHECKED_REFILL)
            self._reasons.discard(Doubt.MISSED_ROW)
        elif not self._reasons and monotonic() < self._next_periodic_fill:
            self._next_try = 0.0

    def _pause_after_death(self, record: FillRecord) -> None:
        seconds = max(_DEATH_PAUSE_SECONDS, _DEATH_PAUSE_GROWTH * record.pause_seconds)
        seconds = min(seconds, _LONGEST_DEATH_PAUSE_SECONDS)
        self._tracker.write_record(
            record._replace(running=False, paused_at=time.time(), pause_seconds=seconds)
        )
        log.warning(
            "a process died while it filled the gate's filter, so no gate will try again for %g "
            'seconds. If a fill outlasts your workers\' timeout, give the gate refill="background"',
            seconds,
        )

    def refill_now(self) -> None:
        """Reads the store's keys on this thread, whatever pause is in force."""
        if self._read_keys is None:
            raise TypeError("only a Gate whose keys= is a function can read them again")
        had_missed_row = Doubt.MISSED_ROW in self._reasons
        try:
            self._doubts.share_loss()
            with self._tracker.fill_lock() as finish:
                record = self._read_record()
                if finish:
                    self._fill(record, finish)
                else:
                    # The fill that is running may have passed the rows that the caller wants.
                    self._add_stored_keys()
        except FilterUnavailableError as error:
            raise error.__cause__ or error from None
        self._drop_doubts(had_missed_row=had_missed_row)
        self._reasons.discard(Doubt.KEY_MISMATCH)
        self.next_tick = self._next_try = 0.0

    def _fill(self, record: FillRecord, finish: FinishFill) -> None:
        """Fills the filter, for a caller that holds the fill lock."""
        self._tracker.write_record(record._replace(running=True))
        start = monotonic()
        try:
            self._add_stored_keys()
        except Exception:
            # SystemExit, which gunicorn raises in a worker that timed out, counts as a death.
            self._pause_seconds = min(2 * self._pause_seconds, _LONGEST_PAUSE_SECONDS)
            with suppress(FilterUnavailableError):
                self._tracker.write_record(self._tracker.read_record()._replace(running=False))
            raise
        self._own_last_fill = self._tracker.read_record()._replace(
            finished_at=time.time(),
            duration_seconds=monotonic() - start,
            key_function=self._key_function,
            running=False,
            pause_seconds=0.0,
        )
        finish()
        self._tracker.write_record(self._own_last_fill)
        self._apply_age(self._own_last_fill)
        self._pause_seconds, self._loss_noticed_at = _PAUSE_SECONDS, None

    def _add_stored_keys(self) -> None:
        assert self._read_keys
        keys = wait_for(self._read_keys(), "keys", "arefill")
        if isinstance(keys, AsyncIterable):
            wait_for(self._add_from_async_iterable(keys), "keys", "arefill")
            return
        for chunk in self._canonical.chunks(keys, skip_nulls=True):
            self._require_open()
            self._tracker.update(chunk)

    async def _add_from_async_iterable(self, keys: AsyncIterable[Any]) -> None:
        async for listed in rows.in_lists(keys):
            self._require_open()
            for chunk in self._canonical.chunks(listed, skip_nulls=True):
                await self._tracker.aupdate(chunk)

    def _require_open(self) -> None:
        if self._closed.is_set():
            raise _GateClosedError("this gate is closed")

    def keep_sharing_loss(self) -> None:
        """Tries until the other gates know of a loss. It blocks, so run it on a new thread."""
        while True:
            with suppress(Exception):
                self._doubts.share_loss()
                return
            if self._closed.wait(_PAUSE_SECONDS):
                return
