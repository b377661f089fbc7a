"""What the processes that share a filter tell each other about its fills."""

import json
import math
import time
from typing import NamedTuple, Self


class FillRecord(NamedTuple):
    """The history that decides when the next fill runs. docs/format.md says where it is stored.

    It never makes a gate trust an incomplete filter, so losing it costs no more than a refill.
    Times are seconds since 1970, and 0 stands for never.
    """

    finished_at: float = 0.0
    """When the last fill that succeeded ended."""
    duration_seconds: float = 0.0
    """How long that fill took."""
    key_function: str = ""
    """The `CanonicalKeys.name` of the gate that made that fill."""
    running: bool = False
    """A fill has begun and not ended. If nobody holds the fill lock, its process died."""
    paused_at: float = 0.0
    """When a process last found that a fill had died."""
    pause_seconds: float = 0.0
    """How long after `paused_at` no gate starts a fill by itself."""
    mismatch_at: float = 0.0
    """When a gate last found that a refill did not bring a missed row into the filter."""
    mismatch_key_function: str = ""
    """The `CanonicalKeys.name` of that gate."""

    def to_bytes(self) -> bytes:
        return json.dumps(self._asdict()).encode()

    @classmethod
    def from_bytes(cls, stored: bytes) -> Self:
        """Reads a record. One that is missing or damaged reads as if there had been no fill."""
        try:
            fields = json.loads(stored)
            record = cls(
                *(type(empty)(fields[name]) for name, empty in cls._field_defaults.items())
            )
        except (ArithmeticError, LookupError, RecursionError, TypeError, ValueError):
            return cls()
        return record if all(math.isfinite(it) for it in record if type(it) is float) else cls()

    @property
    def age_seconds(self) -> float:
        """The time since the last fill that succeeded."""
        return _seconds_since(self.finished_at)

    @property
    def is_paused(self) -> bool:
        """Whether the pause after a fill that died still lasts."""
        return _seconds_since(self.paused_at) < self.pause_seconds


def _seconds_since(moment: float) -> float:
    """A moment far in the future came from a wrong clock, so it counts as long ago."""
    return abs(time.time() - moment) if moment else math.inf
