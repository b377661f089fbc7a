"""How a filter is stored in Redis: a description under its name, and its bits in several parts."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from enum import Enum, auto
from time import monotonic
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np
import numpy.typing as npt

from maybeset.core.keys import Mask
from maybeset.errors import CorruptFileError
from maybeset.integrations.redis import cleanup, scripts, server_memory
from maybeset.integrations.redis.key_names import marker_start
from maybeset.integrations.redis.steps import Command, Steps, command, script

# A batch makes a call for each part, so only a cluster gets many: enough to spread over its nodes.
SERVER_PARTS, CLUSTER_PARTS = 8, 64
MAX_PARTS = 1 << 16
# The server does nothing else during a script. This keeps one to a few milliseconds.
ROUND_KEYS = 1000
# How long a client may go on using a filter whose name has expired.
_NAME_CHECK_SECONDS = 1.0

Hashes: TypeAlias = npt.NDArray[np.uint64]


class Operation(Enum):
    """What a call does with its keys."""

    ADD = auto()
    TEST = auto()
    DISCARD = auto()
    """Removes the keys, which only an exact set can do."""
    RULE_OUT = auto()
    """Tests the keys for a gate: only a part that is complete and not full calls one absent."""


class Round(NamedTuple):
    """The outcome of adding or testing up to ROUND_KEYS keys."""

    absent: Mask
    """For each key that was processed, whether it was absent. Those are the first of the round."""
    refusal: Exception | None = None
    """The error that stopped the next key from being added, if any."""
    incomplete: bool = False
    """For RULE_OUT, whether one of the parts lacks a finished fill."""


class Estimates(NamedTuple):
    keys: int
    error_rate: float
    size_bytes: int


class FilterPart(NamedTuple):
    """One Redis string of a filter, which answers for a share of the keys."""

    key: str
    marker: bytes
    """The bytes that the string begins with, unless the part was lost or overwritten."""
    stamp_at: int
    """The offset in the string at which a fill writes its stamp."""

    def call(self, source: bytes, *arguments: Any, other_keys: Sequence[str] = ()) -> Command:
        return script(source, [self.key, *other_keys], self.marker, *arguments)


def lost(key: str) -> CorruptFileError:
    return CorruptFileError(
        f"the Redis key {key!r} expired or was evicted, flushed or overwritten, so its filter has "
        "lost keys; delete the filter and fill it again, on a server that does not evict"
    )


class Stored(ABC):
    """A filter's parts on the server, and the steps that read and change them.

    It belongs to one description: a filter made again under the same name needs a new object.
    """

    format: ClassVar[str]
    needs: ClassVar[str]
    """The arguments that creating such a filter requires, as an error message words them."""
    parts: list[FilterPart]
    clock: Callable[[], float] | None = None
    """The user's clock for a window filter, or None for the server's."""

    def __init__(self, name: str, described: dict[str, Any]) -> None:
        """Raises LookupError, TypeError or ValueError if the description is not valid."""
        self.name, self.id, self.params = name, str(described["id"]), described["params"]
        self._check_name_at = 0.0

    @classmethod
    @abstractmethod
    def design(cls, wanted: dict[str, Any], clustered: bool) -> tuple[dict[str, Any], int]:
        """Returns the parameters of a new filter, and its number of parts."""

    @abstractmethod
    def first_sizes(self) -> list[int]:
        """Returns the bytes that each part needs when it is created."""

    @abstractmethod
    def creation(self, index: int) -> Command:
        """Returns a command that creates the part at `index`, unless it exists."""

    @abstractmethod
    def refresh(self) -> Steps[None]:
        """Reads every part's state, and so raises if one is lost."""

    @abstractmethod
    def round(self, hashes: Hashes, purpose: Operation) -> Steps[Round]:
        """Adds or tests up to ROUND_KEYS keys, as a rule in one exchange with each node."""

    @abstractmethod
    def sure_room(self) -> int:
        """Returns how many more keys certainly fit, as last heard from the server."""

    @abstractmethod
    def estimates(self) -> Steps[Estimates]: ...

    @abstractmethod
    def clear(self) -> Steps[None]: ...

    def marker(self, suffix: object) -> bytes:
        return f"{marker_start(self.id)}{suffix}".encode().ljust(scripts.MARKER_BYTES)

    def call(self, commands: list[Command]) -> Steps[list[Any]]:
        """Sends scripts to parts and returns their replies. A lost part raises CorruptFileError."""
        checks_name = (now := monotonic()) >= self._check_name_at
        try:
            replies = yield [*commands, command("EXISTS", self.name)] if checks_name else commands
        except Exception as error:
            server_memory.raise_if_out_of_memory(self.name, error)
            raise
        if checks_name:
            if not replies.pop() and not (yield from cleanup.may_be_evicted(self.name)):
                yield from cleanup.remove_parts(self.name, self.id, len(self.parts))
                raise lost(self.name)
            self._check_name_at = now + _NAME_CHECK_SECONDS
        if None in replies:
            raise lost(commands[replies.index(None)].key)
        return replies


def group(owners: npt.NDArray[Any]) -> dict[int, npt.NDArray[np.intp]]:
    """Maps each part's index to the positions of its keys. `owners` has the index for each key."""
    return {part: np.flatnonzero(owners == part) for part in set(owners.tolist())}
