"""An index of digests whose shards are spread over the workers of a run."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from maybeset.core.keys import Mask
from maybeset.execution.peers import Array, Peers
from maybeset.lsm.entries import Digests, Values
from maybeset.lsm.shards import shards_of


class SpreadIndex:
    """Has the methods of a `ShardedIndex`, and gives the answers that one would give.

    All workers must construct it together, and call the methods that add together. If several
    add one digest, the worker that comes first in `Peers.order` counts as the first to add it.
    """

    def __init__(self, own: Any, shards: int, peers: Peers, key_words: int = 2) -> None:
        """`own` is the index of this worker's shards, or None if this worker stores nothing."""
        self._own, self._shards, self._peers = own, shards, peers
        self._no_keys = np.empty((0, key_words), np.uint64)
        self._contains = peers.register(lambda digests: own.contains_many(digests))
        self._get = peers.register(lambda digests: own.get_many(digests))

    def add_batches(self, digests: Sequence[Digests]) -> list[Mask]:
        return self._send(lambda *columns: self._own.add_batches(*columns), digests)

    def setdefault_batches(
        self, digests: Sequence[Digests], values: Sequence[Values]
    ) -> list[Values]:
        return self._send(lambda *given: self._own.setdefault_batches(*given), digests, values)

    def insert_batches(self, digests: Sequence[Digests], values: Sequence[Values]) -> None:
        self._send(lambda *given: self._own.insert_batches(*given), digests, values)

    def _send(
        self, function: Callable[..., Any], digests: Sequence[Digests], *values: Sequence[Values]
    ) -> list[Array]:
        columns = [np.concatenate([self._no_keys, *digests])]
        columns += (np.concatenate([np.empty(0, np.int64), *own]) for own in values)
        answers = self._peers.send_rows(shards_of(columns[0], self._shards), columns, function)
        return np.split(answers, np.cumsum(list(map(len, digests)), dtype=np.int64))[:-1]

    def contains_many(self, digests: Digests) -> Mask:
        return self._peers.ask_rows(self._contains, shards_of(digests, self._shards), digests)

    def get_many(self, digests: Digests) -> Values:
        return self._peers.ask_rows(self._get, shards_of(digests, self._shards), digests)
