"""How a SeenSet opens its folder, commits, rolls back, survives a fork, and closes."""

import math
import os
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple, Self

from maybeset.core.secret import derive
from maybeset.core.structure import Layout
from maybeset.errors import CorruptFileError, MaybesetError
from maybeset.lsm import index_files
from maybeset.lsm.entries import EntryType
from maybeset.lsm.folder import MANIFEST, Folder, read_manifest
from maybeset.lsm.follower import Follower
from maybeset.lsm.forgetting import ForgettingTree
from maybeset.lsm.forking import guard_forks
from maybeset.lsm.snapshots import reporting_damage
from maybeset.lsm.table import MemoryTable
from maybeset.lsm.tree import Operation
from maybeset.storage.atomic import StrPath, require_local


class SeenSetStats(NamedTuple):
    """The size of a `SeenSet`, as its `stats` gives it."""

    keys: int
    """The number of keys in the set."""
    uncommitted: int
    """The adds, renewals and discards that a rollback or a crash would undo."""
    runs: int
    """The number of sorted files on disk."""
    memory_bytes: int
    """The bytes of the table and the filters that are held in memory."""
    disk_bytes: int
    """The bytes of the runs and the log."""


def check_folder(folder: Path) -> None:
    """Reads all files of the last commit of the SeenSet there. Raises CorruptFileError."""
    while True:
        with reporting_damage(folder), open(folder / MANIFEST, "rb") as file:
            try:
                if snapshot := read_manifest(file)[1]:
                    index_files.verify(folder, snapshot)
                return
            except CorruptFileError:
                # Otherwise the writer has committed again, and may have removed files.
                if os.path.samestat(os.fstat(file.fileno()), os.stat(file.name)):
                    raise


class TransactionalTree(ForgettingTree):
    """Either the one writer of a folder, or a reader that follows that writer's commits."""

    _place: Folder | Follower

    def _begin(
        self,
        path: StrPath | None,
        memory_bytes: int,
        ttl: float | None,
        clock: Callable[[], float],
        read_only: bool,
    ) -> None:
        require_local(path or "")
        self._clock, self._owner = clock, os.getpid()
        self._transaction, self._step = threading.RLock(), threading.Lock()
        table = MemoryTable(memory_bytes, EntryType.DIGEST, durable=True)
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

    def _start(self, table: MemoryTable, ttl: float | None) -> None:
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
        """The seconds for which a key is remembered after its last add, or None for ever."""
        marks = self._marks
        return marks.ttl if marks and marks.ttl != math.inf else None

    @property
    def read_only(self) -> bool:
        """Whether the set was opened with `read_only=True`."""
        return isinstance(self._place, Follower)

    def commit(self) -> None:
        """Makes every change so far survive a crash or a power cut.

        It writes only what is new, unless a fifth of what is stored is discarded or expired. Then
        it writes the rest anew, and gives that space back.

        Raises:
            MaybesetError: The set is read-only, or this process is a fork of its writer.
            OSError: The disk cannot be written.
        """
        folder = self._require_writer()
        with self._transaction, self._no_reentry():
            self._reclaim()
            snapshot = self._prepare()
            # A set that has not changed keeps its version, so that older releases still open it.
            if (
                not folder.snapshot
                or folder.snapshot | {"version": snapshot["version"]} != snapshot
            ):
                folder.store(snapshot)
            self._committed()

    def rollback(self) -> None:
        """Undoes the adds and discards that any thread has made since the last commit.

        Raises:
            MaybesetError: The set is read-only, or this process is a fork of its writer.
        """
        folder = self._require_writer()
        with self._transaction, self._no_reentry():
            with self._exclusive():
                changed = self._stats().uncommitted
            if changed:
                # A commit that raised may have reached the disk all the same.
                folder.load()
                self._revert(folder.snapshot)

    def _no_reentry(self) -> AbstractContextManager[bool]:
        """Refuses a commit within a commit, as from a signal handler. When the outer one went on,
        it would put the older state back."""
        if self._step.locked():
            raise RuntimeError(
                "a signal handler cannot commit or roll back in the middle of either"
            )
        return self._step

    def check(self) -> None:
        """Reads every file of the last commit, to find damage that no look-up has met yet.

        Opening a set reads little of it, and each block is checked when it is first needed. So
        damage never gives a wrong answer, but it may go unnoticed for long. Other threads, and a
        writer in another process, may go on meanwhile.

        Raises:
            CorruptFileError: A file is damaged, cut short or missing.
        """
        self._count()  # Raises if the set is closed.
        check_folder(self._place.path)

    def close(self) -> None:
        """Commits, and frees the folder for another writer. A temporary set is removed.

        Raises:
            OSError: The commit failed. The set is closed all the same.
        """
        self._finish(commit=True)

    def _finish(self, *, commit: bool) -> None:
        commit = commit and self._writes and not self._place.temporary
        with self._transaction:
            try:
                if commit and not self._closed:
                    self._reclaim()
                    # Keys may have expired, though nothing was changed.
                    if self._flush() or self._marks:
                        self.commit()
                while commit and not self._close_if_committed():
                    self.commit()
            finally:
                self._close()
                self._place.release()

    def _close_if_committed(self) -> bool:
        """Tests and closes under one lock, since another thread may add a key after a commit."""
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
        """The set's counts of keys and uncommitted changes, and its use of memory and disk."""
        self._before(Operation.ASK)
        with self._exclusive():
            return self._stats()

    def _stats(self) -> SeenSetStats:
        table, runs, stored = self._opened(), self._runs, self._place.snapshot or {}
        changes = self._marks.changes if self._marks else self._keys()
        filters = sum(run.filter_bytes for run in runs if run.has_loaded_filter)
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
        """Makes a forked child's copy read-only, and gives up its share of the folder's lock."""
        self._transaction = threading.RLock()
        if self._is_held():
            self._detach()  # A signal handler forked halfway through a change.
        if not self.read_only:
            self._place.release()
            if not self._closed:
                self._table.refuse_more()
