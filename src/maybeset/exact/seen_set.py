"""An exact set of keys that may be larger than memory."""

import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple, Self

import numpy as np

from maybeset.arguments import size_bytes
from maybeset.errors import MaybesetError
from maybeset.exact.folder import Folder
from maybeset.exact.table import Table
from maybeset.exact.tree import NO_VALUES, Tree
from maybeset.keys import Keys, Mask, batch, hash_many, key_list, name_position
from maybeset.nulls import past_nulls
from maybeset.secret import derive
from maybeset.storage.atomic import StrPath


class SeenSetStats(NamedTuple):
    keys: int
    uncommitted: int
    """The keys that a rollback or a crash would drop."""
    runs: int
    memory_bytes: int
    """The table and the filters that are held in memory."""
    disk_bytes: int
    """The runs and the log."""


class SeenSet(Tree):
    """Never wrong in either direction, at any size, within `memory`. What does not fit is on disk.

    It lives in the folder `path`, or in a temporary one. `commit`, `close` and a clean exit from
    `with` make the keys durable; after a crash it opens at its last commit. Any number of threads
    may use it, and a second SeenSet on the same folder is refused.
    """

    def __init__(self, path: StrPath | None = None, memory: int | str = "256MB") -> None:
        if hasattr(self, "_place"):
            raise TypeError("a SeenSet cannot be initialised twice")
        table = Table(size_bytes("memory", memory), values=False, durable=True, expected=0)
        self._place = place = Folder(path)
        self._owner = os.getpid()
        self._transaction, self._step = threading.RLock(), threading.Lock()
        try:
            self._open(place.path, table, place.snapshot, derive(place.secret))
        except BaseException:
            place.release()
            raise
        _open_sets.add(self)

    def __len__(self) -> int:
        return self._count()

    def update(self, keys: Keys, *, skip_nulls: bool = False) -> None:
        """Adds each key. After an error, the first `error.consumed` keys are in the set."""
        if skip_nulls:
            past_nulls(self.update, keys)
        else:
            self._run(keys, add=True, answers=None)

    def add_many(self, keys: Keys, *, skip_nulls: bool = False) -> Mask:
        """Calls `add` on each key in order: True where it is new.

        After an error, `error.answers` holds the answers for the first `error.consumed` keys.
        """
        if skip_nulls:
            return past_nulls(self.add_many, keys)
        self._run(keys, add=True, answers=(answers := bytearray()))
        return np.frombuffer(answers, np.bool_)

    def contains_many(self, keys: Keys, *, skip_nulls: bool = False) -> Mask:
        """`key in self` for each key."""
        if skip_nulls:
            return past_nulls(self.contains_many, keys)
        self._run(keys, add=False, answers=(answers := bytearray()))
        return np.frombuffer(answers, np.bool_)

    def _run(self, keys: Keys, *, add: bool, answers: bytearray | None) -> None:
        """Goes piece by piece, so the digests of a large batch are never all in memory."""
        source, consumed = batch(keys), 0
        with self._exclusive():
            piece = self._opened().piece
        digests = np.empty((min(piece, len(keys) + 1) if type(keys) is list else piece, 2), "u8")

        def keep(absent: Mask) -> None:
            nonlocal consumed
            consumed += len(absent)
            if answers is not None:
                answers.extend((absent if add else ~absent).data)

        def take(count: int) -> None:
            try:
                keep(self._absent(digests[:count], NO_VALUES, add=add))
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

    @contextmanager
    def unseen(self, keys: Keys) -> Iterator[list[Any]]:
        """Yields the keys that are not in the set, in order and without repeats.

        They are added and committed if the block succeeds, and otherwise stay unseen. Until then
        they are unseen for other threads too.
        """
        listed = key_list(keys)
        digests = hash_many(listed, self._secret and self._secret.hash_key)
        absent = np.flatnonzero(self._absent(digests, NO_VALUES, add=False))
        _, first = np.unique(digests[absent].view("V16"), return_index=True)
        fresh = absent[np.sort(first)]
        yield [listed[position] for position in fresh.tolist()]
        with self._transaction:
            self._absent(digests[fresh], NO_VALUES, add=True)
            self.commit()

    def commit(self) -> None:
        """Makes every key so far survive a crash or a power cut. It writes only what is new."""
        self._require_owner()
        with self._transaction, self._undisturbed():
            snapshot = self._prepare()
            if snapshot != self._place.snapshot:
                self._place.store(snapshot)
            self._committed()

    def rollback(self) -> None:
        """Drops the keys that any thread has added since the last commit."""
        self._require_owner()
        with self._transaction, self._undisturbed():
            if self.stats.uncommitted:
                # A commit that raised may have reached the disk all the same.
                self._place.load()
                self._revert(self._place.snapshot)

    def _undisturbed(self) -> AbstractContextManager[bool]:
        """A commit that went on after a signal handler's commit would put the older state back."""
        if self._step.locked():
            raise RuntimeError(
                "a signal handler cannot commit or roll back in the middle of either"
            )
        return self._step

    def close(self) -> None:
        """Commits, and frees the folder for another writer. A temporary set is removed."""
        self._finish(commit=True)

    def _finish(self, *, commit: bool) -> None:
        if os.getpid() != self._owner:
            self._close()
            return
        with self._transaction:
            try:
                while commit and not self._place.temporary and not self._close_if_committed():
                    self.commit()
            finally:
                self._close()
                self._place.release()

    def _close_if_committed(self) -> bool:
        """In one step, since another thread may add a key after a commit."""
        with self._exclusive():
            if not self._closed and not self._stats().uncommitted:
                self._detach()
            return self._closed

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *error: object) -> None:
        self._finish(commit=error_type is None)

    @property
    def stats(self) -> SeenSetStats:
        with self._exclusive():
            return self._stats()

    def _stats(self) -> SeenSetStats:
        table, runs, committed = self._opened(), self._runs, self._place.snapshot
        keys = table.count + sum(run.count for run in runs)
        filters = sum(run.filter.nbytes for run in runs if run.filter is not run.mapped_filter)
        return SeenSetStats(
            keys,
            keys - (committed["count"] if committed else 0),
            len(runs),
            table.size_bytes + filters,
            sum(run.size_bytes for run in runs) + (self._log.end[0] if self._log else 0),
        )

    def _make_room(self) -> None:
        self._require_owner()
        super()._make_room()

    def _require_owner(self) -> None:
        if os.getpid() != self._owner:
            raise MaybesetError(
                "a forked process can only read its parent's SeenSet; to add keys from several "
                "processes, send them to one, or use BloomFilter.open"
            )

    def _leave_to_parent(self) -> None:
        self._place.release()
        self._transaction = threading.RLock()
        if self._is_held():
            # Another thread was halfway through a change, and does not exist here.
            self._close()
        elif not self._closed:
            self._table.refuse_more()

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("a SeenSet has one writer, so it cannot be pickled or copied")

    def __repr__(self) -> str:
        if self._closed:
            return "<closed SeenSet>"
        return f"SeenSet({str(self._place.path)!r}, keys={len(self)})"


_open_sets: "weakref.WeakSet[SeenSet]" = weakref.WeakSet()


def _leave_sets_to_parent() -> None:
    for seen in list(_open_sets):
        seen._leave_to_parent()


os.register_at_fork(after_in_child=_leave_sets_to_parent)
