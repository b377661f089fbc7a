"""A gate's look-ups: which keys skip the store, which are audited, and their counts."""

import threading
from bisect import bisect_left
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar, overload

import numpy as np
import numpy.typing as npt

from maybeset.core.keys import Keys
from maybeset.gate.audit import Audit
from maybeset.gate.doubts import Doubt, Doubts
from maybeset.gate.event_loop import run_on_thread
from maybeset.gate.refiller import Refiller
from maybeset.gate.rows import UNKNOWN, CanonicalKeys
from maybeset.gate.store_calls import StoreCalls
from maybeset.gate.tracking import Tracker, log

if TYPE_CHECKING:
    import typing_extensions

    # With defaults, a bare `Gate` is a whole annotation. `typing` has them from Python 3.13.
    K = typing_extensions.TypeVar("K", default=Any)
    V = typing_extensions.TypeVar("V", default=Any)
else:
    K, V = TypeVar("K"), TypeVar("V")
D = TypeVar("D")

Positions: TypeAlias = npt.NDArray[np.intp]


@dataclass
class GateStats:
    """Counts how a gate's look-ups ended in this process."""

    skipped: int = 0
    """The keys that the gate called absent without asking the store."""
    found: int = 0
    """The keys that the store had."""
    false_positives: int = 0
    """The keys that the store was asked for and lacked, audited ones included."""
    missed: int = 0
    """The keys in `found` that the filter had ruled out. Above 0, some answers may be wrong."""


class GateLookups(Generic[K, V]):
    """The half of `Gate` that reads. `Gate` sets these attributes."""

    stats: GateStats
    _tracker: Tracker
    _store: StoreCalls
    _canonical: CanonicalKeys
    _doubts: Doubts
    _refiller: Refiller
    _audit: Audit
    _has_key_or_period: bool
    """Whether `key` or `refill_every` was given. If not, a skipped look-up needs no tick."""
    _audit_interval: int
    _until_audit: int
    """The number of ruled-out keys up to and including the next that is audited."""
    _counting: threading.RLock
    """Guards `stats` and `_until_audit`."""

    @overload
    def get(self, key: K) -> V | None: ...
    @overload
    def get(self, key: K, default: D) -> V | D: ...
    def get(self, key: K, default: Any = None) -> Any:
        """Answers as the store does, and asks it only if the filter cannot rule the key out.

        Args:
            key: The key, which `lookup` gets unchanged.
            default: What to return for a key that the store lacks.

        Returns:
            The value that `lookup` gives, or `default`.

        Raises:
            TypeError: The key is of a type that no filter takes, or `lookup` or the filter is
                asynchronous. Any error of `lookup` but KeyError is passed on.
        """
        # A skipped look-up takes under a microsecond, so this path makes as few calls as it can.
        form = key
        if self._has_key_or_period or isinstance(key, tuple):
            if monotonic() >= self._refiller.next_tick:
                self._tick()
            form = self._canonical.of_asked(key)
        ruled_out = (
            form is not UNKNOWN and not self._doubts.reasons and self._tracker.rules_out(form)  # type: ignore[arg-type]
        )
        if ruled_out:
            # `with` would cost a quarter of the call. Acquiring inside `try` keeps an exception
            # from a signal handler from leaving the lock held, and only its owner can release it.
            try:
                self._counting.acquire()
                self._until_audit = until_audit = self._until_audit - 1
                if until_audit:
                    self.stats.skipped += 1
                    return default
                self._until_audit = self._audit_interval
            finally:
                self._counting.release()
        self._notice_loss()
        if monotonic() >= self._refiller.next_tick:
            self._tick()
        value = self._store.get(key)
        if ruled_out and value is not None:
            self._check_found_rows([key])
        return self._count_answer(value, default)

    @overload
    async def aget(self, key: K) -> V | None: ...
    @overload
    async def aget(self, key: K, default: D) -> V | D: ...
    async def aget(self, key: K, default: Any = None) -> Any:
        """Acts as `get`, but awaits `lookup` and a filter in Redis, and waits for no refill.

        Args:
            key: The key, which `lookup` gets unchanged.
            default: What to return for a key that the store lacks.

        Returns:
            The value that `lookup` gives, or `default`.

        Raises:
            TypeError: The key is of a type that no filter takes. Any error of `lookup` but KeyError
                is passed on.
        """
        if monotonic() >= self._refiller.next_tick:
            await self._atick()
        form = self._canonical.of_asked(key)
        ruled_out = (
            form is not UNKNOWN
            and not self._doubts.reasons
            and await self._tracker.arules_out(form)
        )
        if ruled_out and not self._choose_audited(1):
            return default
        self._notice_loss()
        value = await self._store.aget(key)
        if ruled_out and value is not None:
            await run_on_thread(lambda: self._check_found_rows([key]))
        return self._count_answer(value, default)

    @overload
    def get_many(self, keys: "Keys | Iterable[K]") -> list[V | None]: ...
    @overload
    def get_many(self, keys: "Keys | Iterable[K]", default: D) -> list[V | D]: ...
    def get_many(self, keys: Any, default: Any = None) -> list[Any]:
        """Acts as `get` for each key, with at most one call of `lookup_many`.

        Args:
            keys: Any iterable or column of keys.
            default: What to return for each key that the store lacks.

        Returns:
            A value or `default` for each key, in order.

        Raises:
            TypeError: As for `get`.
            ValueError: `lookup_many` gave a list of the wrong length.
        """
        if monotonic() >= self._refiller.next_tick:
            self._tick()
        listed = self._canonical.as_list(keys)
        tested, forms = self._forms_to_test(listed)
        ruled_out = tested[self._tracker.rules_out_many(forms)] if forms else tested
        asked, audited = self._choose_asked(len(listed), ruled_out)
        values = self._store.get_many([listed[at] for at in asked])
        if found := [listed[at] for at in audited if values[bisect_left(asked, at)] is not None]:
            self._check_found_rows(found)
        return self._count_answers(values, asked, len(listed), default)

    @overload
    async def aget_many(self, keys: "Keys | Iterable[K]") -> list[V | None]: ...
    @overload
    async def aget_many(self, keys: "Keys | Iterable[K]", default: D) -> list[V | D]: ...
    async def aget_many(self, keys: Any, default: Any = None) -> list[Any]:
        """Acts as `get_many`, but awaits the look-ups and a filter in Redis.

        Args:
            keys: Any iterable or column of keys.
            default: What to return for each key that the store lacks.

        Returns:
            A value or `default` for each key, in order.

        Raises:
            TypeError: As for `aget`.
            ValueError: `lookup_many` gave a list of the wrong length.
        """
        if monotonic() >= self._refiller.next_tick:
            await self._atick()
        listed = self._canonical.as_list(keys)
        tested, forms = self._forms_to_test(listed)
        ruled_out = tested[await self._tracker.arules_out_many(forms)] if forms else tested
        asked, audited = self._choose_asked(len(listed), ruled_out)
        values = await self._store.aget_many([listed[at] for at in asked])
        if found := [listed[at] for at in audited if values[bisect_left(asked, at)] is not None]:
            await run_on_thread(lambda: self._check_found_rows(found))
        return self._count_answers(values, asked, len(listed), default)

    def _forms_to_test(self, keys: list[Any]) -> tuple[Positions, list[Any]]:
        """Returns the positions and canonical forms of the keys that the filter may answer for."""
        if self._doubts.reasons:
            return np.arange(0), []
        if self._canonical.leaves_unchanged(keys):
            return np.arange(len(keys)), keys
        forms = list(map(self._canonical.of_asked, keys))
        known = [at for at, form in enumerate(forms) if form is not UNKNOWN]
        return np.array(known, np.intp), [forms[at] for at in known]

    def _choose_asked(self, size: int, ruled_out: Positions) -> tuple[list[int], list[int]]:
        """Returns the positions that go to the store, and those of them that are audited."""
        self._notice_loss()
        is_asked = np.ones(size, np.bool_)
        is_asked[ruled_out] = False
        audited = [int(ruled_out[turn]) for turn in self._choose_audited(len(ruled_out))]
        for at in audited:
            is_asked[at] = True
        return is_asked.nonzero()[0].tolist(), audited

    def _choose_audited(self, count: int) -> range:
        """Returns which of the next `count` ruled-out keys are audited. The others are skipped."""
        with self._counting:
            audited = range(self._until_audit - 1, count, self._audit_interval)
            self._until_audit += len(audited) * self._audit_interval - count
            self.stats.skipped += count - len(audited)
        return audited

    def _count_answer(self, value: Any, default: Any) -> Any:
        with self._counting:
            if value is None:
                self.stats.false_positives += 1
                return default
            self.stats.found += 1
            return value

    def _count_answers(
        self, values: list[Any], positions: list[int], size: int, default: Any
    ) -> list[Any]:
        """Returns `size` answers, with the store's values at their positions."""
        answers, found = [default] * size, 0
        for at, value in zip(positions, values, strict=True):
            if value is not None:
                answers[at] = value
                found += 1
        with self._counting:
            self.stats.found += found
            self.stats.false_positives += len(values) - found
        return answers

    def _notice_loss(self) -> None:
        if self._tracker.needs_fill:
            self._refiller.notice_loss()

    def _check_found_rows(self, keys: list[Any]) -> None:
        """Takes audited keys that the store had, and reports those that the filter still lacks.

        The others were added and written between the filter's answer and the store's.
        """
        missed = [
            key for key in keys if self._tracker.still_rules_out(self._canonical.of_asked(key))
        ]
        if missed:
            with self._counting:
                self.stats.missed += len(missed)
            self._audit.report_miss(missed[0])
            with suppress(Exception):  # The next tick tries again.
                self._doubts.share_loss()

    def _tick(self) -> None:
        """Does the work that is due. `lookup` may belong to this thread, so it is called here."""
        self._refiller.tick()
        if Doubt.UNCHECKED_REFILL in self._doubts.reasons:
            try:
                self._conclude_audit(self._store.get(self._audit.missed_key))
            except Exception as error:
                log.warning("the gate could not look a missed row up again: %r", type(error))

    async def _atick(self) -> None:
        self._refiller.tick(on_event_loop=True)
        if Doubt.UNCHECKED_REFILL in self._doubts.reasons:
            try:
                value = await self._store.aget(self._audit.missed_key)
                await run_on_thread(lambda: self._conclude_audit(value))
            except Exception as error:
                log.warning("the gate could not look a missed row up again: %r", type(error))

    def _conclude_audit(self, value: Any) -> None:
        """Takes the store's present value for the missed key, whose row may have been deleted."""
        form = self._canonical.of_asked(self._audit.missed_key)
        self._audit.conclude(still_missed=value is not None and self._tracker.still_rules_out(form))
