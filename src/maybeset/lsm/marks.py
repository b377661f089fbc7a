"""The time slices of a set that forgets. native/kernel/index/marks.hpp keeps their counts."""

import math
from typing import Any, Self

import numpy as np

from maybeset.core.arguments import positive_seconds
from maybeset.storage.memory import Section

# A key outlives its `ttl` by one slice at most. More slices would write a busy key more often.
SLICES_PER_TTL = 8

# The words of `Marks` are a count for each mark, then these two, then two times.
_MARKS = 256
_CURRENT, _CHANGES = _MARKS, _MARKS + 1
_NEXT_EXPIRY, _NEXT_SLICE = range(2)
_FIRST = 1


class Marks:
    """Each key bears the mark of the slice of time in which it was last added.

    A slice takes keys until its end, and expires with all of them `ttl` seconds later. With an
    infinite `ttl`, no slice ends. Changes need the tree's lock.
    """

    def __init__(self, count: int) -> None:
        """Starts with one slice, for the `count` keys that the set holds without marks."""
        self.ttl = math.inf
        self._words = np.zeros(_MARKS + 4, np.uint64)
        self._words[[_FIRST, _CHANGES]] = count
        self._ends = {_FIRST: math.inf}  # Oldest first.
        self._expired: set[int] = set()  # Entries on disk may still bear these.
        self._times = self._words[-2:].view(np.float64)
        self._times[:] = -math.inf

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        marks = cls(0)
        marks.ttl = math.inf if stored["ttl"] is None else positive_seconds("ttl", stored["ttl"])
        marks._words[_CHANGES] = _whole(stored["changes"], 0, 1 << 63)
        marks._expired = {_whole(mark, 1, _MARKS) for mark in stored["expired"]}
        marks._ends = {}
        for each in stored["slices"]:
            mark = _whole(each["mark"], 1, _MARKS)
            end = math.inf if each["end"] is None else float(each["end"])
            if mark in marks._ends or mark in marks._expired or math.isnan(end):
                raise ValueError(f"the slice with the mark {mark} is wrong")
            marks._ends[mark], marks._words[mark] = end, _whole(each["count"], 0, 1 << 54)
        return marks

    def to_json(self) -> dict[str, Any]:
        return {
            "ttl": _finite(self.ttl),
            "changes": self.changes,
            "slices": [
                {"mark": mark, "end": _finite(end), "count": int(self._words[mark])}
                for mark, end in self._ends.items()
            ],
            "expired": sorted(self._expired - self._ends.keys()),
        }

    @property
    def section(self) -> Section:
        return self._words.view(np.uint8)

    @property
    def count(self) -> int:
        return int(self._words[:_MARKS].sum())

    @property
    def changes(self) -> int:
        """How often a key has been added, renewed or discarded in the life of the set."""
        return int(self._words[_CHANGES])

    @property
    def next_expiry(self) -> float:
        """No slice expires before this time."""
        return float(self._times[_NEXT_EXPIRY])

    @property
    def next_slice(self) -> float:
        """From this time on, an add must wait for `open_slice`."""
        return float(self._times[_NEXT_SLICE])

    @property
    def open(self) -> bool:
        """Whether native code has a mark to give to a key."""
        return bool(self._words[_CURRENT])

    @property
    def used_up(self) -> bool:
        """Whether a new slice must wait until the entries of the expired ones are gone."""
        return bool(self._expired) and self._free_mark() is None

    def _free_mark(self) -> int | None:
        return min(set(range(1, _MARKS)) - self._ends.keys() - self._expired, default=None)

    def expire(self, now: float) -> None:
        for mark, end in list(self._ends.items()):
            if now < end + self.ttl:
                break
            if self._words[_CURRENT] == mark:
                self._close_slice()
            self._expired.add(mark)
            self._words[mark] = 0
            del self._ends[mark]
        self._times[_NEXT_EXPIRY] = next(iter(self._ends.values()), math.inf) + self.ttl

    def open_slice(self, now: float) -> None:
        """Chooses the slice for keys that are added `now`. A clock that has stepped back stays in
        the last slice, so that no key is forgotten early."""
        self._times[_NEXT_EXPIRY] = -math.inf
        mark = next(reversed(self._ends), None)
        if mark is None or now >= self._ends[mark]:
            # Only a `ttl` that is changed again and again keeps every mark alive.
            mark = self._free_mark() or mark
            assert mark is not None
            self._ends[mark] = now + self.ttl / SLICES_PER_TTL
        self._words[_CURRENT] = mark
        self._times[_NEXT_SLICE] = self._ends[mark]

    def _close_slice(self) -> None:
        self._times[_NEXT_SLICE] = -math.inf
        self._words[_CURRENT] = 0

    def set_ttl(self, ttl: float, now: float) -> None:
        """Changes the `ttl` of all keys. Those that have expired stay forgotten, and those from a
        time without a `ttl` count as added now."""
        self.expire(now)
        self._close_slice()
        self.ttl, self._times[_NEXT_EXPIRY] = ttl, -math.inf
        for mark, end in self._ends.items():
            self._ends[mark] = ttl if ttl == math.inf else min(end, now + ttl / SLICES_PER_TTL)

    def free_expired(self) -> None:
        """Lets the marks of expired slices be used again. No entry may still bear them."""
        self._expired.clear()


def _finite(seconds: float) -> float | None:
    return None if seconds == math.inf else seconds


def _whole(number: object, start: int, stop: int) -> int:
    if type(number) is not int or not start <= number < stop:
        raise ValueError(f"{number!r} is no whole number from {start} to {stop - 1}")
    return number
