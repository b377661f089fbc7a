"""The interface between a gate and its filter, whether that is in memory, in a file or in Redis."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Protocol, TypeAlias

from maybeset.core.keys import Key, Keys, Mask
from maybeset.errors import MaybesetError
from maybeset.gate.fill_record import FillRecord

log = logging.getLogger("maybeset.gate")

FinishFill: TypeAlias = Callable[[], None]
"""Marks the filter complete, unless it has lost keys since the fill began."""


class KeyFilter(Protocol):
    """Any filter of maybeset's, or a SeenSet."""

    def __contains__(self, key: Key, /) -> bool: ...
    def contains_many(self, keys: Keys, /) -> Any: ...


class FilterUnavailableError(MaybesetError):
    """The filter's server cannot be used at present. The tracker has logged why."""


class Tracker(ABC):
    """Wraps a gate's filter, and tracks whether it is complete: whether it has every stored key."""

    filter: Any
    needs_fill: bool
    """Whether the filter was incomplete when last looked at, and a fill could complete it."""

    @abstractmethod
    def rules_out(self, key: Key) -> bool:
        """Returns True only if the filter is known to be complete, and lacks the key."""

    @abstractmethod
    def rules_out_many(self, keys: list[Any]) -> Mask:
        """Returns `rules_out` for each key."""

    @abstractmethod
    def update(self, keys: Keys) -> None:
        """Adds the keys. Once this returns, no gate on the filter rules them out."""

    @abstractmethod
    def refresh(self) -> None:
        """Brings `needs_fill` up to date."""

    @abstractmethod
    def mark_incomplete(self) -> None:
        """Stops all gates from trusting the filter, until a fill that begins later has finished."""

    @abstractmethod
    def fill_lock(self) -> AbstractContextManager[FinishFill | None]:
        """Takes the lock that lets one process at a time fill the filter, without waiting for it.

        The block gets None if another holds the lock. Otherwise it adds all of the store's keys,
        and then calls the function that it got. A complete filter stays complete meanwhile.
        """

    @abstractmethod
    def read_record(self) -> FillRecord:
        """Returns what the gates on this filter have recorded about its fills."""

    @abstractmethod
    def write_record(self, record: FillRecord) -> None:
        """Replaces the record for all gates on this filter."""

    def still_rules_out(self, key: Key) -> bool:
        """Acts as `rules_out`. On a thread from `run_on_thread`, it also serves asyncio filters."""
        return self.rules_out(key)

    def after_fork(self) -> None:  # noqa: B027
        """Runs in the child after a fork."""

    def close(self) -> None:  # noqa: B027
        """Closes the filter if the gate opened it itself."""

    async def arules_out(self, key: Key) -> bool:
        """Acts as `rules_out`, without blocking the event loop on a server."""
        return self.rules_out(key)

    async def arules_out_many(self, keys: list[Any]) -> Mask:
        """Acts as `rules_out_many`, without blocking the event loop on a server."""
        return self.rules_out_many(keys)

    async def aupdate(self, keys: Keys) -> None:
        """Acts as `update`, without blocking the event loop on a server."""
        self.update(keys)
