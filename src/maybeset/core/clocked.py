"""How WindowFilter and RateLimiter keep time, in memory, in saved files and among processes."""

import math
import os
import time
import weakref
from collections.abc import Callable
from typing import Any, Self, TypeAlias

from maybeset._native import core
from maybeset.core.shareable import Shareable
from maybeset.core.structure import Layout
from maybeset.errors import IncompatibleError
from maybeset.storage.container import Contents
from maybeset.storage.system import time_namespace_offset

Clock: TypeAlias = Callable[[], float]

# A smaller difference from the system's clock is the noise of reading two clocks, not a step.
_LEAST_STEP_SECONDS = 0.01
# A shared file's header stores the clock's offset in microseconds plus this bias, because 0 there
# means that no offset is stored.
_NOTE_BIAS = 1 << 62
# Native code may reuse a reading of the steady clock for one tick of the kernel's.
_LONGEST_TICK_SECONDS = 0.01

# How far this process's steady clock is ahead of the machine's. In a container it may be days.
_namespace_seconds = time_namespace_offset() or 0.0
_on_steady_clock: "weakref.WeakValueDictionary[int, Clocked]" = weakref.WeakValueDictionary()


def _system_offset() -> float:
    """Returns the system's clock minus the steady one, from the quickest of three tries."""
    tries = [(core.steady_seconds(), time.time(), core.steady_seconds()) for _ in range(3)]
    before, system, after = min(tries, key=lambda readings: readings[2] - readings[0])
    return system - (before + after) / 2


class Clocked(Shareable):
    """A structure that reads the user's clock or, by default, a steady one.

    The default starts at the system's time and then ignores changes to it. Only the system's clock
    spans a reboot, so a saved file records how far ahead of it the structure's clock was.
    """

    _clock: Clock | float
    """The user's function, or the offset that native code adds to the steady clock."""

    def _latest_reading(self) -> float | None:
        """Returns the latest time that the sections record, or None if they record none."""
        raise NotImplementedError

    def _set_clock(self, clock: Clock | None, lead_seconds: float = 0) -> None:
        """Sets the user's clock or, for None, a steady one `lead_seconds` ahead of the system's."""
        if clock is None:
            self._clock = _system_offset() + lead_seconds
            _on_steady_clock[id(self)] = self
            # If the system's clock has stepped back since the save, time goes on from there.
            if (latest := self._latest_reading()) is not None and math.isfinite(latest):
                self._clock = max(self._clock, latest - core.steady_seconds())
        elif callable(clock):
            self._clock = clock
        else:
            raise TypeError(f"clock must be a function such as time.time, not {clock!r}")

    @classmethod
    def _from_layout(cls, layout: Layout, **options: Any) -> Self:
        params = dict(layout.params)
        if not math.isfinite(lead_seconds := params.pop("clock_lead", 0)):
            raise ValueError("its clock's lead is no time")
        structure = super()._from_layout(layout._replace(params=params))
        structure._set_clock(options.get("clock"), lead_seconds)
        return structure

    def _options(self) -> dict[str, Any]:
        return {"clock": self._clock if callable(self._clock) else None}

    def _contents(self, layout: Layout) -> Contents:
        contents = super()._contents(layout)
        if not callable(self._clock):
            lead_seconds = self._clock - _system_offset()
            if abs(lead_seconds) >= _LEAST_STEP_SECONDS:
                return contents._replace(params={**contents.params, "clock_lead": lead_seconds})
        return contents

    def copy(self) -> Self:
        """Copies the structure. The copy reads the same clock, and is otherwise independent.

        Returns:
            A writable copy in memory, even of a mapped or shared structure.

        Raises:
            ValueError: The structure is closed.
        """
        copied = super().copy()
        copied._clock = self._clock
        return copied

    def _on_file_attached(self) -> None:
        """Adopts the clock offset of the first process that opened the shared file.

        All processes then agree on the time, even if the system's clock has changed since. The
        offset is relative to the machine's steady clock, which no time namespace shifts.
        """
        if self._file and not callable(self._clock):
            if not self._file.note[0]:
                microseconds = round((self._clock + _namespace_seconds) * 1e6)
                if abs(microseconds) >= _NOTE_BIAS:
                    raise IncompatibleError(
                        f"{self._file.path} needs the clock that it was made with"
                    )
                self._file.write_note(_NOTE_BIAS + microseconds)
            self._clock = (self._file.note[0] - _NOTE_BIAS) / 1e6 - _namespace_seconds


def _adjust_clocks_after_fork() -> None:
    """Keeps the structures' time unchanged in a child that starts in another time namespace."""
    global _namespace_seconds
    seconds = time_namespace_offset()
    if seconds is None or seconds == _namespace_seconds:
        return
    for structure in list(_on_steady_clock.values()):
        if not callable(structure._clock):
            structure._clock -= seconds - _namespace_seconds
    _namespace_seconds = seconds
    time.sleep(_LONGEST_TICK_SECONDS)  # The parent's last reading must not be used again.


os.register_at_fork(after_in_child=_adjust_clocks_after_fork)
