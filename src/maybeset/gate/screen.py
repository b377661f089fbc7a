"""A screen is a gate's filter together with what is known of whether it holds every key."""

import logging
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from typing import Any, Protocol

from maybeset.keys import Key, Keys, Mask

log = logging.getLogger("maybeset.gate")


class KeyFilter(Protocol):
    """Any filter of maybeset's, or a SeenSet."""

    def __contains__(self, key: Key, /) -> bool: ...
    def contains_many(self, keys: Keys, /) -> Any: ...


class Screen(ABC):
    filter: Any

    @property
    @abstractmethod
    def needs_fill(self) -> bool:
        """Whether the filter was incomplete when last looked at, and a fill could mend that."""

    @abstractmethod
    def rules_out(self, key: Key) -> bool:
        """True only if the filter is known to be complete, and lacks the key."""

    @abstractmethod
    def rules_out_many(self, keys: list[Any]) -> Mask: ...

    @abstractmethod
    def update(self, keys: Keys) -> None:
        """If this returns, no gate on the filter will rule these keys out."""

    @abstractmethod
    def filling(self) -> AbstractContextManager[bool]:
        """Gives True if the caller is to add the store's keys; False if the filter is complete or
        another is filling it. If the block succeeds with no key lost, the filter is complete."""

    def after_fork(self) -> None:  # noqa: B027
        """Called in the child."""

    def close(self) -> None:  # noqa: B027
        """Closes a filter that the gate opened itself."""

    async def arules_out(self, key: Key) -> bool:
        return self.rules_out(key)

    async def arules_out_many(self, keys: list[Any]) -> Mask:
        return self.rules_out_many(keys)

    async def aupdate(self, keys: Keys) -> None:
        self.update(keys)
