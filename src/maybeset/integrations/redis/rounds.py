"""Hashes keys, which are never sent, and cuts a batch into rounds that one script can take."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from maybeset._native import core
from maybeset.core.keys import Key, Keys, Mask, batch, hash_many, name_position
from maybeset.core.nulls import SkippedNulls
from maybeset.integrations.redis.filter_parts import ROUND_KEYS, Hashes, Operation, Round
from maybeset.integrations.redis.steps import Steps


class KeySender(ABC):
    """The single and batch calls of any structure in Redis. A subclass sends each round."""

    _hash_key: bytes | None

    @abstractmethod
    def _round(self, hashes: Hashes, purpose: Operation) -> Steps[Round]:
        """Sends up to ROUND_KEYS hashes to the server."""

    def _sure_room(self) -> int:
        """How many more keys the structure is known to take."""
        return ROUND_KEYS

    def one(self, key: Key, purpose: Operation) -> Steps[bool]:
        """Sends one key, and returns whether it was absent."""
        outcome = yield from self._round(self._hash(key), purpose)
        if outcome.refusal:
            raise outcome.refusal
        return bool(outcome.absent[0])

    def many(self, keys: Keys, purpose: Operation, skip_nulls: bool = False) -> Steps[Mask]:
        """Sends a batch.

        The answers mean "present" for TEST and DISCARD, and otherwise "absent".
        """
        if not skip_nulls:
            return (yield from self._many(keys, purpose))
        with SkippedNulls(keys) as nulls:
            answers = yield from self._many(nulls.keys, purpose)
        return nulls.put_back(answers)

    def _many(self, keys: Keys, purpose: Operation) -> Steps[Mask]:
        absent = bytearray()

        def answers() -> Mask:
            done = np.frombuffer(absent, np.bool_)
            return ~done if purpose in (Operation.TEST, Operation.DISCARD) else done

        try:
            for hashes in self._hash_in_rounds(keys, purpose is Operation.ADD):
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
            sure = self._sure_room() if adding and rest is source else ROUND_KEYS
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
