"""One client's handle on a filter that has a description under its name."""

import logging
from collections.abc import Callable
from typing import Any, Generic

from maybeset.core.arguments import given_parameters
from maybeset.core.secret import derive
from maybeset.errors import CorruptFileError
from maybeset.integrations.redis import description
from maybeset.integrations.redis.description import S
from maybeset.integrations.redis.filter_parts import Estimates, Hashes, Operation, Round
from maybeset.integrations.redis.rounds import KeySender
from maybeset.integrations.redis.steps import Steps, T


class Handle(KeySender, Generic[S]):
    """What the blocking and the asyncio classes both do, as steps for their transport to run."""

    stored: S
    """The filter on the server. A subclass replaces it on finding that it was created again."""

    def __init__(self, kind: type[S], name: str, secret: bytes | None, clustered: bool) -> None:
        if not isinstance(name, str):
            raise TypeError(f"name must be a str, not {type(name).__name__}")
        self.kind, self.name, self.secret, self._clustered = kind, name, derive(secret), clustered
        self._hash_key = self.secret.hash_key if self.secret else None

    def join(
        self, *, create: bool, clock: Callable[[], float] | None = None, **given: Any
    ) -> Steps[None]:
        """Opens or creates the filter. A parameter that is None may be anything."""
        if clock is not None and not callable(clock):
            raise TypeError(f"clock must be a function such as time.time, not {clock!r}")
        wanted = given_parameters(given)
        self.stored = yield from description.join(
            self.kind, self.name, wanted, self.secret, self._clustered, create=create, clock=clock
        )

    @property
    def _sizing(self) -> dict[str, Any]:
        """The arguments of `join` that describe a filter like this one."""
        names = "capacity", "initial_capacity", "error_rate", "window"
        return {name: self.stored.params.get(name) for name in names}

    def _round(self, hashes: Hashes, purpose: Operation) -> Steps[Round]:
        return self._on_stored(lambda stored: stored.round(hashes, purpose))

    def estimates(self) -> Steps[Estimates]:
        return self._on_stored(lambda stored: stored.estimates())

    def clear(self) -> Steps[None]:
        return self._on_stored(lambda stored: stored.clear())

    def _on_stored(self, work: Callable[[S], Steps[T]]) -> Steps[T]:
        return work(self.stored)

    def _sure_room(self) -> int:
        return self.stored.sure_room()


class WindowHandle(Handle[S]):
    """The handle of a window filter, which moves to a filter that is created again under its name.

    The other filters promise never to forget, so for their running clients that stays an error.
    """

    def _on_stored(self, work: Callable[[S], Steps[T]]) -> Steps[T]:
        stored = self.stored
        try:
            return (yield from work(stored))
        except CorruptFileError:
            raw = yield from description.read(self.name)
            if raw is None or stored.id.encode() in raw:
                raise
        if self.stored is stored:
            yield from self.join(create=False, clock=stored.clock, **self._sizing)
            logging.getLogger("maybeset.redis").warning(
                "the window filter %r was created again, and has forgotten its earlier keys",
                self.name,
            )
        return (yield from work(self.stored))
