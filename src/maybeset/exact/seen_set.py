"""An exact set of keys that may be larger than memory."""

import math
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple, Self, TypeVar, overload

import numpy as np

from maybeset.arguments import positive_seconds, size_bytes
from maybeset.errors import MaybesetError
from maybeset.exact.folder import Folder
from maybeset.exact.follower import Follower
from maybeset.exact.forgetting import ForgettingTree
from maybeset.exact.forking import guard_forks
from maybeset.exact.table import Table
from maybeset.exact.tree import NO_VALUES, Digests, Operation
from maybeset.keys import Key, Keys, Mask, batch, hash_many, key_list, name_position
from maybeset.nulls import is_null, past_nulls
from maybeset.secret import derive
from maybeset.storage.atomic import StrPath
from maybeset.structure import Layout

Item = TypeVar("Item")


class SeenSetStats(NamedTuple):
    keys: int
    uncommitted: int
    """The adds, renewals and discards that a rollback or a crash would undo."""
    runs: int
    memory_bytes: int
    """The table and the filters that are held in memory."""
    disk_bytes: int
    """The runs and the log."""


class SeenSet(ForgettingTree):
    """Never wrong in either direction, at any size, within `memory`. What does not fit is on disk.

    It lives in the folder `path`, or in a temporary one. `commit`, `close` and a clean exit from
    `with` make the changes durable; after a crash it opens at its last commit. Any number of
    threads may use it. A folder has one writer, and any number of `read_only` sets, each of which
    answers from the last commit.

    With `ttl`, it remembers a key for that many seconds of `clock` after its last `add`, and
    forgets it by 1.25 times that. The folder keeps its `ttl` until it is opened with another one;
    `math.inf` ends expiry.
    """

    _place: Folder | Follower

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
        self._clock, self._owner = clock, os.getpid()
        self._transaction, self._step = threading.RLock(), threading.Lock()
        memory_bytes = size_bytes("memory", memory)
        table = Table(memory_bytes, values=False, durable=True, expected=0)
        if not read_only:
            self._place = Folder(path)
        elif path is None:
            raise ValueError("read_only=True needs the path of a set")
        else:
            self._place = Follower(path, memory_bytes)
        try:
            self._start(table, ttl)
        except BaseException:
            self._close()
            self._place.release()
            raise
        guard_forks(self)

    def _start(self, table: Table, ttl: float | None) -> None:
        if isinstance(place := self._place, Follower):
            with self._exclusive():
                self._follow(place)
        else:
            self._open(place.path, table, place.snapshot, derive(place.secret))
        if ttl is None or ttl == (self.ttl or math.inf):
            return
        if self.read_only:
            raise ValueError(
                f"{place.path} has ttl={self.ttl}, not {ttl}, and only its writer can change that"
            )
        self._set_ttl(ttl)
        self.commit()

    @property
    def ttl(self) -> float | None:
        """Seconds, or None if keys do not expire."""
        marks = self._marks
        return marks.ttl if marks and marks.ttl != math.inf else None

    @property
    def read_only(self) -> bool:
        return isinstance(self._place, Follower)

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
        listed = list(items) if key and isinstance(items, tuple | np.ndarray) else None
        if listed is None:
            listed = items.tolist() if skip_nulls and np.ma.isMA(items) else key_list(items)
        keys = list(map(key, listed)) if key else listed
        if skip_nulls:
            rows = [row for row, each in enumerate(keys) if not is_null(each)]
            listed, keys = [listed[row] for row in rows], [keys[row] for row in rows]
        digests = hash_many(keys, self._secret and self._secret.hash_key)
        absent = np.flatnonzero(self._apply_now(digests, Operation.ASK))
        _, first = np.unique(digests[absent].view("V16"), return_index=True)
        fresh = absent[np.sort(first)]
        yield [listed[position] for position in fresh.tolist()]
        with self._transaction:
            self._apply_now(digests[fresh], Operation.ADD)
            self.commit()

    def commit(self) -> None:
        """Makes every change so far survive a crash or a power cut.

        It writes only what is new, unless a fifth of what is stored is discarded or expired. Then
        it writes the rest anew, and gives that space back.
        """
        folder = self._require_writer()
        with self._transaction, self._undisturbed():
            self._reclaim()
            snapshot = self._prepare()
            if snapshot != folder.snapshot:
                folder.store(snapshot)
            self._committed()

    def rollback(self) -> None:
        """Undoes the adds and discards that any thread has made since the last commit."""
        folder = self._require_writer()
        with self._transaction, self._undisturbed():
            with self._exclusive():
                changed = self._stats().uncommitted
            if changed:
                # A commit that raised may have reached the disk all the same.
                folder.load()
                self._revert(folder.snapshot)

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
        commit = commit and self._writes and not self._place.temporary
        with self._transaction:
            try:
                if commit and self._marks and not self._closed:
                    self.commit()  # Keys may have expired, though nothing was changed.
                while commit and not self._close_if_committed():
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
        self._before(Operation.ASK)
        with self._exclusive():
            return self._stats()

    def _stats(self) -> SeenSetStats:
        table, runs, stored = self._opened(), self._runs, self._place.snapshot or {}
        changes = self._marks.changes if self._marks else self._keys()
        filters = sum(run.filter.nbytes for run in runs if run.filter is not run.mapped_filter)
        return SeenSetStats(
            self._keys(),
            changes - (stored["marks"]["changes"] if "marks" in stored else stored.get("count", 0)),
            len(runs),
            table.size_bytes + filters,
            sum(run.size_bytes for run in runs) + (self._log.end[0] if self._log else 0),
        )

    def _layout(self) -> Layout:
        layout = super()._layout()
        return layout._replace(params={**layout.params, "watched": self.read_only})

    def _before(self, operation: int) -> None:
        if operation != Operation.ASK:
            self._require_writer()
        elif isinstance(place := self._place, Follower) and not self._closed and place.behind:
            with self._exclusive():
                self._opened()
                self._follow(place)
        super()._before(operation)

    def _follow(self, follower: Follower) -> None:
        try:
            follower.follow()
        finally:
            if follower.replica:
                self._adopt(follower.replica)

    def _make_room(self, operation: int = Operation.ADD) -> None:
        self._require_writer()
        super()._make_room(operation)

    @property
    def _writes(self) -> bool:
        return not self.read_only and os.getpid() == self._owner

    def _require_writer(self) -> Folder:
        if isinstance(self._place, Follower):
            raise MaybesetError("this SeenSet was opened with read_only=True")
        if os.getpid() != self._owner:
            raise MaybesetError(
                "a forked process can only read its parent's SeenSet; to add keys from several "
                "processes, send them to one, or use BloomFilter.open"
            )
        return self._place

    def _leave_to_parent(self) -> None:
        self._transaction = threading.RLock()
        if self._is_held():
            self._detach()  # A signal handler forked halfway through a change.
        if not self.read_only:
            self._place.release()
            if not self._closed:
                self._table.refuse_more()

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError(
            "a SeenSet has one writer, so it cannot be pickled or copied; another process can open "
            "its folder with read_only=True"
        )

    def __repr__(self) -> str:
        if self._closed:
            return "<closed SeenSet>"
        return f"SeenSet({str(self._place.path)!r}, keys={len(self)})"
