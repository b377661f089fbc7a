"""Work on a server, written without input or output so that it serves threads and asyncio alike."""

from collections.abc import Generator
from typing import Any, NamedTuple, TypeAlias, TypeVar

T = TypeVar("T")


class Command(NamedTuple):
    key: str
    """It goes to the node that holds this key."""
    words: tuple[Any, ...]
    may_fail: bool = False
    """If the server refuses it, the error is its reply, and is not raised."""

    def tolerated(self) -> "Command":
        return self._replace(may_fail=True)


# Yields the commands of one round trip, is sent their replies, and at last returns a result.
Steps: TypeAlias = Generator[list[Command], list[Any], T]


def command(verb: str, key: str, *arguments: Any) -> Command:
    return Command(key, (verb, key, *arguments))


def script(source: bytes, keys: list[str], *arguments: Any) -> Command:
    # The source goes along each time, so a restart or a failover cannot lose it.
    return Command(keys[0], ("EVAL", source, len(keys), *keys, *arguments))


def ask(sent: Command) -> Steps[Any]:
    (reply,) = yield [sent]
    return reply
