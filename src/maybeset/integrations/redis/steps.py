"""Steps: generators that yield Redis commands, so that one piece of code serves threads and
asyncio.
"""

from collections.abc import Generator
from typing import Any, NamedTuple, TypeAlias, TypeVar

T = TypeVar("T")


class Command(NamedTuple):
    key: str
    """The key that decides which node of a cluster gets the command."""
    words: tuple[Any, ...]
    may_fail: bool = False
    """If True, an error from the server is passed back as the reply instead of being raised."""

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
