"""An exact set of keys that may be larger than memory."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeVar, overload

import numpy as np

from maybeset.arguments import positive_seconds, size_bytes
from maybeset.keys import Key, Keys, Mask, batch, hash_many, name_position
from maybeset.lsm.transactions import TransactionalTree
from maybeset.lsm.tree import NO_VALUES, Digests, Operation
from maybeset.nulls import items_and_keys, past_nulls
from maybeset.storage.atomic import StrPath

Item = TypeVar("Item")


class SeenSet(TransactionalTree):
    """Never wrong in either direction, at any size, within `memory`. What does not fit is on disk.

    It lives in the folder `path`, or in a temporary one. `commit`, `close` and a clean exit from
    `with` make the changes durable; after a crash it opens at its last commit. Any number of
    threads may use it. A folder has one writer, and any number of `read_only` sets, each of which
    answers from the last commit.

    With `ttl`, it remembers a key for that many seconds of `clock` after its last `add`, and
    forgets it by 1.25 times that. The folder keeps its `ttl` until it is opened with another one;
    `math.inf` ends expiry.
    """

    def __init__(
        self,
        path: StrPath | None = None,
        memory: int | str = "256MB",
        *,
        ttl: float | None = None,
        clock: Callable[[], float] = time.time,
        read_only: bool = False,
    ) -> None:
        if hasattr(self, "_place"):
            raise TypeError("a SeenSet cannot be initialised twice")
        if ttl is not None and ttl != math.inf:
            ttl = positive_seconds("ttl", ttl)
        if not callable(clock):
            raise TypeError(f"clock must be a function such as time.time, not {clock!r}")
        self._begin(path, size_bytes("memory", memory), ttl, clock, read_only)

    def __len__(self) -> int:
        self._before(Operation.ASK)
        return self._count()

    def update(self, keys: Keys, *, skip_nulls: bool = False) -> None:
        """Adds each key. After an error, the first `error.consumed` keys are in the set."""
        if skip_nulls:
            past_nulls(self.update, keys)
        else:
            self._run(keys, Operation.ADD, answers=None)

    def add_many(self, keys: Keys, *, skip_nulls: bool = False) -> Mask:
        """Calls `add` on each key in order: True where it is new.

        After an error, `error.answers` holds the answers for the first `error.consumed` keys.
        """
        return self._answers(keys, Operation.ADD, skip_nulls)

    def contains_many(self, keys: Keys, *, skip_nulls: bool = False) -> Mask:
        """`key in self` for each key."""
        return self._answers(keys, Operation.ASK, skip_nulls)

    def discard_many(self, keys: Keys, *, skip_nulls: bool = False) -> Mask:
        """Calls `discard` on each key in order: True where it was in the set.

        After an error, `error.answers` holds the answers for the first `error.consumed` keys.
        """
        return self._answers(keys, Operation.DISCARD, skip_nulls)

    def _answers(self, keys: Keys, operation: Operation, skip_nulls: bool = False) -> Mask:
        if skip_nulls:
            return past_nulls(self._answers, keys, operation=operation)
        self._run(keys, operation, answers=(answers := bytearray()))
        return np.frombuffer(answers, np.bool_)

    def _run(self, keys: Keys, operation: Operation, *, answers: bytearray | None) -> None:
        """Goes piece by piece, so the digests of a large batch are never all in memory."""
        source, consumed = batch(keys), 0
        with self._exclusive():
            piece = self._opened().piece
        digests = np.empty((min(piece, len(keys) + 1) if type(keys) is list else piece, 2), "u8")

        def keep(absent: Mask) -> None:
            nonlocal consumed
            consumed += len(absent)
            if answers is not None:
                answers.extend((absent if operation == Operation.ADD else ~absent).data)

        def take(count: int) -> None:
            try:
                keep(self._apply_now(digests[:count], operation))
            except Exception as error:
                keep(vars(error).get("answers", np.empty(0, np.bool_)))
                raise

        try:
            self._hash_in_slices(source, digests, take)
        except Exception as error:
            name_position(error, consumed)
            so_far = None if answers is None else np.frombuffer(answers, np.bool_)
            vars(error).update(consumed=consumed, answers=so_far)
            raise

    def _apply_now(self, digests: Digests, operation: Operation) -> Mask:
        self._before(operation)
        if operation == Operation.DISCARD and not self._marks:
            # With nothing to discard, a set keeps its plain form, which is faster.
            absent = self._apply(digests, NO_VALUES, Operation.ASK)
            if absent.all():
                return absent
        return self._apply(digests, NO_VALUES, operation)

    @overload
    def unseen(
        self, items: Keys, key: None = None, *, skip_nulls: bool = False
    ) -> AbstractContextManager[list[Any]]: ...
    @overload
    def unseen(
        self,
        items: Iterable[Item],
        key: "Callable[[Item], Key | None]",
        *,
        skip_nulls: bool = False,
    ) -> AbstractContextManager[list[Item]]: ...
    @contextmanager
    def unseen(
        self, items: Any, key: Callable[[Any], Any] | None = None, *, skip_nulls: bool = False
    ) -> Iterator[list[Any]]:
        """Yields the items whose keys are not in the set, in order, and only the first for a key.

        An item's key is `key(item)`, or the item itself. The keys are added and committed if the
        block succeeds, and otherwise stay unseen. Until then they are unseen for other threads too.
        """
        self._require_writer()
        listed, keys = items_and_keys(items, key, skip_nulls)
        digests = hash_many(keys, self._secret and self._secret.hash_key)
        absent = np.flatnonzero(self._apply_now(digests, Operation.ASK))
        _, first = np.unique(digests[absent].view("V16"), return_index=True)
        fresh = absent[np.sort(first)]
        yield [listed[position] for position in fresh.tolist()]
        with self._transaction:
            self._apply_now(digests[fresh], Operation.ADD)
            self.commit()

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError(
            "a SeenSet has one writer, so it cannot be pickled or copied; another process can open "
            "its folder with read_only=True"
        )

    def __repr__(self) -> str:
        if self._closed:
            return "<closed SeenSet>"
        return f"SeenSet({str(self._place.path)!r}, keys={len(self)})"
