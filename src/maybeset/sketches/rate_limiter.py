"""Sliding-window limits for very many keys."""

import time
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from maybeset._native import rate_limiter
from maybeset.arguments import positive_int, positive_seconds, probability
from maybeset.keys import Key, Keys, Mask, batch
from maybeset.nulls import past_nulls
from maybeset.secret import derive
from maybeset.storage.memory import Section, allocate
from maybeset.structure import Layout, Structure, require_room

_MAX_LIMIT = 2**32 - 1
_STATE_BYTES = 24
# More keys than fit in a terabyte. Another key shares a tag with a chance of this over 2**bits.
_MOST_KEYS = 2**36


def _empty_sections(params: dict[str, Any], keys: int = 0) -> tuple[Section, Section]:
    """Two thirds full at its capacity; half full with more `keys` than that."""
    slots = max(3 * params["capacity"] // 2, 2 * keys if keys > params["capacity"] else 0) + 8
    return allocate(_STATE_BYTES), allocate(slots * rate_limiter.slot_bytes(params))


class RateLimiter(Structure, rate_limiter.Limiter):
    """Never allows a key more than `limit` calls in any `window` seconds.

    Denied calls do not count. The chance that other keys' calls count against a key is below
    `error_rate`. `capacity` is the number of keys expected in one window; past that, it grows.
    While `clock` is behind an earlier reading, time stands still.
    """

    _kind = "rate-limiter"
    _clock: Callable[[], float]

    def __init__(
        self,
        limit: int,
        window: float,
        capacity: int = 10_000,
        error_rate: float = 0.001,
        *,
        clock: Callable[[], float] = time.time,
        secret: bytes | None = None,
    ) -> None:
        params = self._checked(limit, window, capacity, error_rate)
        params["tag_bytes"] = 8 if params["error_rate"] >= _MOST_KEYS / 2**64 else 16
        self._start(Layout(params, _empty_sections(params), derive(secret)))
        self._keep_time(clock)

    @staticmethod
    def _checked(limit: int, window: float, capacity: int, error_rate: float) -> dict[str, Any]:
        if (limit := positive_int("limit", limit)) > _MAX_LIMIT:
            raise ValueError(f"limit must be at most {_MAX_LIMIT:,}, not {limit:,}")
        return {
            "limit": limit,
            "window": positive_seconds("window", window),
            "capacity": positive_int("capacity", capacity),
            "error_rate": probability("error_rate", error_rate),
        }

    def _keep_time(self, clock: Callable[[], float]) -> None:
        if not callable(clock):
            raise TypeError(f"clock must be a function such as time.time, not {clock!r}")
        self._clock = clock

    @classmethod
    def _from_layout(cls, layout: Layout, **options: Any) -> Self:
        stored = [layout.params[name] for name in ("limit", "window", "capacity", "error_rate")]
        params = {**layout.params, **cls._checked(*stored)}
        if not np.isfinite(layout.sections[0].view(np.float64)[0]):
            raise ValueError("its first reading of the clock is no time")
        require_room(layout.sections[1], params["capacity"])
        limiter = super()._from_layout(layout._replace(params=params))
        limiter._keep_time(options.get("clock", time.time))
        return limiter

    def _options(self) -> dict[str, Any]:
        return {"clock": self._clock}

    @property
    def limit(self) -> int:
        return int(self._params["limit"])

    @property
    def window(self) -> float:
        return float(self._params["window"])

    @property
    def capacity(self) -> int:
        return int(self._params["capacity"])

    @property
    def error_rate(self) -> float:
        return float(self._params["error_rate"])

    def allow(self, key: Key) -> bool:
        """Counts a call and returns True, unless the key has used up its limit.

        A call stops counting within 1.0001 windows or, with a limit above 16, within 1.07.
        """
        return self._allow(key, self._clock())

    def allow_many(self, keys: Keys, *, skip_nulls: bool = False) -> Mask:
        """Calls `allow` on each key in order, all at the time when this call begins."""
        if skip_nulls:
            return past_nulls(self.allow_many, keys)
        return np.frombuffer(self._allow_many(batch(keys), self._clock()), np.bool_)

    def clear(self) -> None:
        """Forgets every call, and the clock's readings."""
        with self._writing() as layout:
            self._replace_layout(layout._replace(sections=_empty_sections(layout.params)))

    def _make_room(self) -> None:
        """Native code calls this when the table is crowded. Keys that fell silent are dropped."""
        with self._writing() as layout:
            sections = _empty_sections(layout.params, rate_limiter.count_live(layout))
            rebuilt = layout._replace(sections=sections)
            rate_limiter.move_live(layout, rebuilt)
            self._replace_layout(rebuilt)

    def _shown(self) -> dict[str, object]:
        return {"limit": self.limit, "window": self.window, "capacity": self.capacity}
