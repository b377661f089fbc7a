"""One client's hold on a filter that has a description under its name."""

from collections.abc import Callable
from typing import Any, Generic

import numpy as np

from maybeset.arguments import given_parameters
from maybeset.errors import CorruptFileError
from maybeset.integrations.redis import description
from maybeset.integrations.redis.description import S
from maybeset.integrations.redis.filter_parts import Hashes, PartUse, Round
from maybeset.integrations.redis.rounds import KeySender
from maybeset.integrations.redis.steps import Steps
from maybeset.secret import derive

_SIZED_BY = "capacity", "initial_capacity", "error_rate", "window"


class Handle(KeySender, Generic[S]):
    """What the blocking and the asyncio classes both do, as steps for their transport to run."""

    stored: S
    """The filter on the server. It is replaced when a gate finds that it was made again."""

    def __init__(self, kind: type[S], name: str, secret: bytes | None, clustered: bool) -> None:
        if not isinstance(name, str):
            raise TypeError(f"name must be a str, not {type(name).__name__}")
        self.kind, self.name, self.secret, self._clustered = kind, name, derive(secret), clustered
        self._hash_key = self.secret.hash_key if self.secret else None
        self.needs_fill = True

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

    def create_again(self) -> Steps[None]:
        """Replaces what is left of the filter with an empty one of the same parameters."""
        yield from description.delete(self.kind, self.name)
        params = self.stored.params
        yield from self.join(create=True, **{name: params.get(name) for name in _SIZED_BY})

    def _round(self, hashes: Hashes, purpose: PartUse) -> Steps[Round]:
        if purpose is not PartUse.RULE_OUT:
            return (yield from self.stored.round(hashes, purpose))
        try:
            outcome = yield from self.stored.round(hashes, purpose)
        except CorruptFileError:
            outcome = Round(np.zeros(len(hashes), np.bool_), incomplete=True)
        self.needs_fill |= outcome.incomplete
        return outcome

    def _sure_room(self) -> int:
        return self.stored.sure_room()
