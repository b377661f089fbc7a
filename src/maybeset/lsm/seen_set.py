"""An exact set of keys that may be larger than memory."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeVar, overload

import numpy as np

from maybeset.core.arguments import positive_seconds, size_bytes
from maybeset.core.keys import Key, Keys, Mask, batch, hash_many, name_position
from maybeset.core.nulls import call_without_nulls, items_and_keys
from maybeset.lsm.entries import NO_VALUES, Digests
from maybeset.lsm.transactions import TransactionalTree
from maybeset.lsm.tree import Operation
from maybeset.storage.atomic import StrPath

Item = TypeVar("Item")


class SeenSet(TransactionalTree):
    """An exact set of keys of any size, which keeps on disk what does not fit in `memory`.

    It has no false positives and no false negatives. `commit`, `close` and a clean exit from `with`
    make the changes durable; after a crash it opens at its last commit. Any number of threads may
    use it. A folder has one writer, and any number of read-only sets.

    Args:
        path: The set's folder, which is created if need be. The default is a temporary one.
        memory: The most memory to use, in bytes or as text such as "2GB".
        ttl: The seconds for which a key is remembered after its last `add`. It is forgotten by 1.25
            times that. The folder keeps its `ttl` until it is opened with another one; `math.inf`
            ends expiry.
        clock: A function that returns the time in seconds, for `ttl`.
        read_only: Open the folder beside its writer, and answer from that writer's last commit.

    Raises:
        MaybesetError: Another writer has the folder open.
        CorruptFileError: The folder's files are damaged.
        ValueError: An argument is out of range.

    Example:
        >>> import maybeset as ms
        >>> with ms.SeenSet("seen") as seen:
        ...     seen.add_many(["a", "b", "a"]).tolist()
        [True, True, False]
        >>> with ms.SeenSet("seen") as seen, seen.unseen(["b", "c"]) as new:
        ...     print(new)
        ['c']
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
        """Returns the exact number of keys, including those that are not yet committed."""
        self._before(Operation.ASK)
        return self._count()

    def update(self, keys: Keys, *, skip_nulls: bool = False) -> None:
        """Adds each key of a batch. After an error, the first `error.consumed` keys are in the set.

        Args:
            keys: An iterable of keys, or a NumPy, Arrow, pandas or polars column.
            skip_nulls: Skip a missing value. Otherwise it is a TypeError or ValueError.

        Raises:
            TypeError: `keys` is one key rather than a batch, or holds something that is not a key.
            MaybesetError: The set is read-only, or this process is a fork of its writer.
        """
        if skip_nulls:
            call_without_nulls(self.update, keys)
        else:
            self._run(keys, Operation.ADD, answers=None)

    def add_many(self, keys: Keys, *, skip_nulls: bool = False) -> Mask:
        """Calls `add` on each key of a batch in order, and returns the answers.

        After an error, `error.answers` holds the answers for the first `error.consumed` keys.

        Args:
            keys: An iterable of keys, or a NumPy, Arrow, pandas or polars column.
            skip_nulls: Answer False for a missing value. Otherwise it is a TypeError or ValueError.

        Returns:
            A NumPy array with one bool for each key: True where it is new.

        Raises:
            TypeError: `keys` is one key rather than a batch, or holds something that is not a key.
            MaybesetError: The set is read-only, or this process is a fork of its writer.
        """
        return self._answers(keys, Operation.ADD, skip_nulls)

    def contains_many(self, keys: Keys, *, skip_nulls: bool = False) -> Mask:
        """Answers `key in self` for each key of a batch.

        Args:
            keys: An iterable of keys, or a NumPy, Arrow, pandas or polars column.
            skip_nulls: Answer False for a missing value. Otherwise it is a TypeError or ValueError.

        Returns:
            A NumPy array with one bool for each key: True exactly where it is in the set.

        Raises:
            TypeError: `keys` is one key rather than a batch, or holds something that is not a key.
        """
        return self._answers(keys, Operation.ASK, skip_nulls)

    def discard_many(self, keys: Keys, *, skip_nulls: bool = False) -> Mask:
        """Calls `discard` on each key of a batch in order, and returns the answers.

        After an error, `error.answers` holds the answers for the first `error.consumed` keys.

        Args:
            keys: An iterable of keys, or a NumPy, Arrow, pandas or polars column.
            skip_nulls: Answer False for a missing value. Otherwise it is a TypeError or ValueError.

        Returns:
            A NumPy array with one bool for each key: True where it was in the set.

        Raises:
            TypeError: `keys` is one key rather than a batch, or holds something that is not a key.
            MaybesetError: The set is read-only, or this process is a fork of its writer.
        """
        return self._answers(keys, Operation.DISCARD, skip_nulls)

    def _answers(self, keys: Keys, operation: Operation, skip_nulls: bool = False) -> Mask:
        if skip_nulls:
            return call_without_nulls(self._answers, keys, operation=operation)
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
        """Gives a `with` block the items whose keys are not in the set, and adds those afterwards.

        The keys are added and committed if the block succeeds, and otherwise stay unseen. Until
        then they are unseen for other threads too.

        Args:
            items: A batch of keys, or of anything if `key` is given.
            key: A function that gives an item's key.
            skip_nulls: Leave out items whose key is missing, instead of raising.

        Returns:
            A context manager that gives a list of the new items, in order, and the first for a key.

        Raises:
            TypeError: An item's key is not of a type that can be a key.
            MaybesetError: The set is read-only, or this process is a fork of its writer.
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
