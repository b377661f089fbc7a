"""Sliding-window limits for very many keys."""

from typing import Any, Self

import numpy as np

from maybeset._native import rate_limiter
from maybeset.core.arguments import positive_int, positive_seconds, probability
from maybeset.core.clocked import Clock, Clocked
from maybeset.core.keys import Key, Keys, Mask, batch
from maybeset.core.nulls import call_without_nulls
from maybeset.core.secret import derive
from maybeset.core.structure import Layout, require_plausible_capacity
from maybeset.storage.atomic import StrPath
from maybeset.storage.memory import Section, allocate

_MAX_LIMIT = 2**32 - 1
# `RateLimiter::State` in native/kernel/sketches/rate_limiter.hpp, and the ticks in one window's
# time.
_STATE = np.dtype([("origin", "<f8"), ("now", "<u8"), ("used", "<u8")])
_TICKS_PER_WINDOW = 59_999
# This many keys do not fit in a terabyte. The chance that a key shares its tag with another is at
# most this number over 2**bits.
_MOST_KEYS = 2**36


def _empty_sections(params: dict[str, Any], keys: int = 0) -> tuple[Section, Section]:
    """Allocates a table that `capacity` keys fill by two thirds or, if they are more, `keys` by
    half.
    """
    slots = max(3 * params["capacity"] // 2, 2 * keys if keys > params["capacity"] else 0) + 8
    return allocate(_STATE.itemsize), allocate(slots * rate_limiter.slot_bytes(params))


class RateLimiter(Clocked, rate_limiter.Limiter):
    """Never allows a key more than `limit` calls in any `window` seconds.

    Denied calls do not count. While the clock is behind one of its earlier readings, time stands
    still.

    Args:
        limit: The most calls that one key may make in a window.
        window: The length of the sliding window in seconds.
        capacity: The number of keys expected in one window. Past that, the limiter grows.
        error_rate: The highest chance that another key's calls count against a key.
        clock: A function that returns the time in seconds. The default clock ignores changes to the
            system's time.
        secret: 16 bytes or more that key the hash, so that nobody who lacks them can craft
            collisions. The secret is never stored.

    Raises:
        ValueError: An argument is out of range.
        MemoryError: The structure would not fit in this machine's memory.

    Example:
        >>> import maybeset as ms
        >>> logins = ms.RateLimiter(limit=2, window=60)
        >>> [logins.allow("ada") for _ in range(3)]
        [True, True, False]
        >>> logins.remaining("bob")
        2
    """

    _kind = "rate-limiter"
    _fixed_params = "limit", "window", "capacity", "error_rate"

    def __init__(
        self,
        limit: int,
        window: float,
        capacity: int = 10_000,
        error_rate: float = 0.001,
        *,
        clock: Clock | None = None,
        secret: bytes | None = None,
    ) -> None:
        params = self._checked(limit, window, capacity, error_rate)
        params["tag_bytes"] = 8 if params["error_rate"] >= _MOST_KEYS / 2**64 else 16
        self._start(Layout(params, _empty_sections(params), derive(secret)))
        self._set_clock(clock)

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

    @classmethod
    def open(
        cls,
        path: StrPath,
        limit: int | None = None,
        window: float | None = None,
        capacity: int | None = None,
        error_rate: float | None = None,
        *,
        clock: Clock | None = None,
        secret: bytes | None = None,
    ) -> Self:
        """Opens a file in which any number of processes keep one limit, creating it if need be.

        A process that is killed lets no key past its limit, and blocks nobody. An existing file is
        never wiped.

        Args:
            path: The local file.
            limit: As for the constructor. Only a new file needs it.
            window: As for the constructor. Only a new file needs it.
            capacity: As for the constructor. The default is the file's, or 10,000 for a new file.
            error_rate: As for the constructor. The default is the file's, or 0.001 for a new file.
            clock: As for the constructor. The clocks of all processes must agree.
            secret: As for the constructor. Every process must give the same one.

        Returns:
            A limiter that works on the file in place. Close it, or use it in a `with` block.

        Raises:
            FileNotFoundError: The file does not exist, and `limit` or `window` was not given.
            IncompatibleError: The file has another kind, parameter or secret.
            CorruptFileError: The file is damaged.
        """
        given = {"limit": limit, "window": window, "capacity": capacity, "error_rate": error_rate}
        return cls._open(path, given, secret, clock=clock)

    @classmethod
    def _from_layout(cls, layout: Layout, **options: Any) -> Self:
        stored = [layout.params[name] for name in cls._fixed_params]
        params = {**layout.params, **cls._checked(*stored)}
        if not np.isfinite(layout.sections[0].view(np.float64)[0]):
            raise ValueError("its first reading of the clock is no time")
        require_plausible_capacity(layout.sections[1], params["capacity"])
        return super()._from_layout(layout._replace(params=params), **options)

    def _latest_reading(self) -> float | None:
        origin, now, _ = self._layout.sections[0].view(_STATE)[0].item()
        return origin + (now - 1) / _TICKS_PER_WINDOW * self.window if now else None

    @property
    def limit(self) -> int:
        """The most calls that one key may make in a window."""
        return int(self._params["limit"])

    @property
    def window(self) -> float:
        """The length of the sliding window in seconds."""
        return float(self._params["window"])

    @property
    def capacity(self) -> int:
        """The number of keys in one window that fit without growing."""
        return int(self._params["capacity"])

    @property
    def error_rate(self) -> float:
        """The highest chance that another key's calls count against a key."""
        return float(self._params["error_rate"])

    def allow(self, key: Key, cost: int = 1) -> bool:
        """Counts `cost` calls for the key, unless they would take it past its limit.

        A call stops counting within 1.0001 windows or, with a limit above 16, within 1.07.

        Args:
            key: The caller, such as a user's id or an address.
            cost: The number of calls that this one counts as.

        Returns:
            True if the calls are allowed and counted. After False, nothing has been counted.

        Raises:
            TypeError: `key` is not of a type that can be a key.
            ValueError: `cost` is below 1, or the limiter is closed or read-only.
        """
        return self._allow(key, cost)

    def allow_many(self, keys: Keys, cost: int = 1, *, skip_nulls: bool = False) -> Mask:
        """Calls `allow` on each key of a batch in order, all at the time when this call begins.

        Args:
            keys: An iterable of keys, or a NumPy, Arrow, pandas or polars column.
            cost: The number of calls that each key counts as.
            skip_nulls: Answer False for a missing value. Otherwise it is a TypeError or ValueError.

        Returns:
            A NumPy array with one bool for each key: True where the call is allowed.

        Raises:
            TypeError: `keys` is one key rather than a batch, or holds something that is not a key.
            ValueError: `cost` is below 1, or the limiter is closed or read-only.
        """
        if skip_nulls:
            return call_without_nulls(self.allow_many, keys, cost=cost)
        return np.frombuffer(self._allow_many(batch(keys), cost), np.bool_)

    def retry_after(self, key: Key, cost: int = 1) -> float:
        """Returns how long the key must wait, if it makes no call meanwhile.

        Args:
            key: The caller, as given to `allow`.
            cost: The cost of the call that it wants to make.

        Returns:
            The seconds until `allow(key, cost)` would pass: 0 if it would now, and infinity for a
            `cost` above the limit.

        Raises:
            TypeError: `key` is not of a type that can be a key.
            ValueError: `cost` is below 1.
        """
        return self._retry_after(key, cost, self._file is not None)

    def remaining(self, key: Key) -> int:
        """Returns how many calls the key has left now. Asking does not count as a call.

        `allow(key, cost)` would pass for any cost up to this number, and for none above it. Another
        thread or process may use those calls first, so only `allow` grants one.

        Args:
            key: The caller, as given to `allow`.

        Returns:
            A number from 0 to `limit`, such as an `X-RateLimit-Remaining` header needs.

        Raises:
            TypeError: `key` is not of a type that can be a key.
        """
        return self._remaining(key, self._file is not None)

    def reset(self, key: Key) -> None:
        """Forgets the key's calls, so that it has its whole limit again.

        In a file from `open`, this holds for every process. A key with no calls is no error.

        Args:
            key: The caller, as given to `allow`.

        Raises:
            TypeError: `key` is not of a type that can be a key.
            ValueError: The limiter was loaded with `mmap=True`, and is read-only.
        """
        self._reset(key)

    @staticmethod
    def _checked_cost(cost: int) -> int:
        """Checks a cost that is not a plain, positive int. Native code calls this."""
        return min(positive_int("cost", cost), _MAX_LIMIT + 1)

    def clear(self) -> None:
        """Forgets every call, and the clock's readings.

        Raises:
            ValueError: The structure is closed, or was loaded with `mmap=True` and is read-only.
        """
        with self._writing() as layout:
            self._replace_layout(layout._replace(sections=_empty_sections(layout.params)))

    def _make_room(self) -> None:
        """Rebuilds the table without the keys whose calls have all expired.

        Native code calls this when the table is nearly full.
        """
        crowded = self._layout
        with self._writing() as layout:
            if layout is not crowded:
                return  # Another thread or process has rebuilt it.
            sections = _empty_sections(layout.params, rate_limiter.count_live(layout))
            rebuilt = layout._replace(sections=sections)
            rate_limiter.move_live(layout, rebuilt)
            self._replace_layout(rebuilt)

    def _repr_fields(self) -> dict[str, object]:
        return {"limit": self.limit, "window": self.window, "capacity": self.capacity}
