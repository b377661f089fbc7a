"""Chooses the tracker for a filter that a user passes to `Gate`."""

from typing import Any

from maybeset.filters.bloom import BloomFilter
from maybeset.gate.file_tracker import FileTracker, GateFilter
from maybeset.gate.private_tracker import PrivateTracker
from maybeset.gate.redis_tracker import RedisTracker, is_redis_filter
from maybeset.gate.tracking import Tracker


def tracker_for(filter: Any, *, holds_keys_already: bool) -> Tracker:
    """Returns a tracker, or raises TypeError for a filter that cannot serve a gate.

    `holds_keys_already` matters only for a private filter. A shared one records that itself.
    """
    if callable(filter) or is_redis_filter(filter):
        return RedisTracker(filter)
    forgets = hasattr(filter, "window") or getattr(filter, "ttl", None)
    if forgets or not hasattr(filter, "contains_many"):
        raise TypeError(
            f"a Gate needs a maybeset filter that never forgets, not this {type(filter).__name__}"
        )
    if is_shared(filter):
        return FileTracker(filter)
    return PrivateTracker(filter, complete=holds_keys_already)


def is_shared(filter: object) -> bool:
    """Whether other processes write to the filter, so that a gate needs `keys` to trust it."""
    in_file = isinstance(filter, BloomFilter | GateFilter) and filter._file is not None
    return in_file or callable(filter) or is_redis_filter(filter)
