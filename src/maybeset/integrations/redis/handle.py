"""One client's hold on a filter: it hashes keys, which are never sent, and cuts up batches."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, Generic

import numpy as np

from maybeset._native import core
from maybeset.arguments import given_parameters
from maybeset.errors import CorruptFileError
from maybeset.integrations.redis import description
from maybeset.integrations.redis.description import S
from maybeset.integrations.redis.filter_parts import ROUND_KEYS, Hashes, PartUse, Round
from maybeset.integrations.redis.steps import Steps
from maybeset.keys import Key, Keys, Mask, batch, hash_many, name_position
from maybeset.nulls import SkippedNulls
from maybeset.secret import derive

_SIZED_BY = "capacity", "initial_capacity", "error_rate", "window"


class Handle(Generic[S]):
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

    def one(self, key: Key, purpose: PartUse) -> Steps[bool]:
        """Whether the key was absent."""
        outcome = yield from self._round(self._hash(key), purpose)
        if outcome.refusal:
            raise outcome.refusal
        return bool(outcome.absent[0])

    def many(self, keys: Keys, purpose: PartUse, skip_nulls: bool = False) -> Steps[Mask]:
        """For TEST whether each key is present; otherwise whether it was absent."""
        if not skip_nulls:
            return (yield from self._many(keys, purpose))
        with SkippedNulls(keys) as nulls:
            answers = yield from self._many(nulls.keys, purpose)
        return nulls.put_back(answers)

    def _many(self, keys: Keys, purpose: PartUse) -> Steps[Mask]:
        absent = bytearray()

        def answers() -> Mask:
            done = np.frombuffer(absent, np.bool_)
            return ~done if purpose is PartUse.TEST else done

        try:
            for hashes in self._hash_in_rounds(keys, purpose is PartUse.ADD):
                while len(hashes):
                    outcome = yield from self._round(hashes[:ROUND_KEYS], purpose)
                    absent += outcome.absent.data
                    if outcome.refusal:
                        raise outcome.refusal
                    hashes = hashes[len(outcome.absent) :]
        except BaseException as error:
            name_position(error, len(absent))
            vars(error).update(consumed=len(absent), answers=answers())
            raise
        return answers()

    def _round(self, hashes: Hashes, purpose: PartUse) -> Steps[Round]:
        if purpose is not PartUse.RULE_OUT:
            return (yield from self.stored.round(hashes, purpose))
        try:
            outcome = yield from self.stored.round(hashes, purpose)
        except CorruptFileError:
            outcome = Round(np.zeros(len(hashes), np.bool_), incomplete=True)
        self.needs_fill |= outcome.incomplete
        return outcome

    def _hash(self, key: Key) -> Hashes:
        return np.array([core.hash_one(key, self._hash_key)], np.uint64)

    def _hash_in_rounds(self, keys: Keys, adding: bool) -> Iterator[Hashes]:
        source: Any = batch(keys)
        if isinstance(source, tuple):
            hashes = core.hash_many(source, self._hash_key, 1)
            yield np.frombuffer(hashes, np.uint64).reshape(-1, 2)
            return
        rest = iter(source)
        while True:
            # A key that is read from an iterator and then refused would be lost to the caller.
            sure = self.stored.sure_room() if adding and rest is source else ROUND_KEYS
            taken: list[Key] = []
            try:
                taken.extend(islice(rest, min(max(sure, 1), ROUND_KEYS)))
                hashed = hash_many(taken, self._hash_key)
            except Exception:
                yield from map(self._hash, taken)  # The keys before the bad one still count.
                raise
            if not taken:
                return
            yield hashed
