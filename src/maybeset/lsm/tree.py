"""The log-structured merge tree under SeenSet and DigestIndex."""

import errno
from collections.abc import Iterable, Iterator, Set
from contextlib import ExitStack, contextmanager
from enum import IntEnum
from functools import partial
from pathlib import Path

import numpy as np

from maybeset._native.index import Lsm
from maybeset.core.keys import Mask
from maybeset.core.lock import Hold
from maybeset.core.secret import Secret
from maybeset.core.structure import Layout
from maybeset.errors import CorruptFileError, IncompatibleError
from maybeset.lsm.entries import Digests, Entries, EntryType, Values
from maybeset.lsm.log import Log
from maybeset.lsm.runs import Fill, SortedRun
from maybeset.lsm.snapshots import (
    FILE_NAME,
    FORMAT_VERSION,
    Snapshot,
    describe,
    named_log,
    named_runs,
    reporting_damage,
)
from maybeset.lsm.table import MemoryTable, resident_bytes
from maybeset.storage import system
from maybeset.storage.atomic import sync_folder
from maybeset.storage.blocks import BLOCK_BYTES

# Runs of about one size merge when there would be this many.
FAN_IN = 4
# When its work is done, an index leaves no more than this for the next opening to read whole.
MOST_OPENING_BYTES = 1 << 20


class Operation(IntEnum):
    """What native code does with a key. Only a tree with marks can discard.

    INSERT adds without asking the runs. It is for a log, and for keys that are known to be new.
    """

    ASK, ADD, DISCARD, INSERT = range(4)


@contextmanager
def unless_disk_is_full() -> Iterator[None]:
    """Gives up a step that is not essential if there is no room for its files."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise


class Tree(Lsm):
    """New entries go to a table in memory. A full table becomes a run, and runs merge.

    What a snapshot names stays as it is until a later one has been committed.
    """

    _spared: Set[Path] = frozenset()
    """Files that it must never remove."""
    _versions: tuple[int, ...] = 1, FORMAT_VERSION
    """Those of the snapshots that it can open."""

    def _open(
        self,
        folder: Path,
        table: MemoryTable,
        snapshot: Snapshot | None,
        secret: Secret | None = None,
        open_runs: Iterable[SortedRun] = (),
    ) -> None:
        """Opens at `snapshot`, or empty. It takes over those of `open_runs` that this names."""
        self._folder, self._secret, self._table = folder, secret, table
        self._runs: list[SortedRun] = []
        self._log: Log | None = None
        self._unsynced: set[Path] = set()
        self._lookups, self._next_review = 0, 0
        self._serial = max(map(_serial, self._files()), default=0)
        try:
            self._restore(snapshot, {run.path: run for run in open_runs})
        except BaseException:
            self._close()
            raise

    def _restore(self, snapshot: Snapshot | None, open_runs: dict[Path, SortedRun]) -> None:
        log, count = None, 0
        with reporting_damage(self._folder):
            if snapshot is not None:
                log, count = self._read_snapshot(snapshot, open_runs)
            with self._exclusive():
                self._bind()
        self._committed_files = self._prepared_files = self._live_files(log)
        if log:
            self._replay(log)
        if (held := min(self._count(), self._entries())) != count:
            raise CorruptFileError(
                f"the index in {self._folder} holds {held:,} keys, not {count:,}"
            )
        self._log = self._log or log or Log(self._new_path("log"))
        self._remove_unneeded()

    def _read_snapshot(
        self, snapshot: Snapshot, open_runs: dict[Path, SortedRun]
    ) -> tuple[Log | None, int]:
        """Opens the runs, and returns the checked log and the number of keys."""
        if (version := snapshot["version"]) not in self._versions:
            raise IncompatibleError(
                f"the index in {self._folder} has version {version}; upgrade maybeset"
            )
        if (stored := EntryType.of_snapshot(snapshot)) != (ours := self._table.entry_type):
            raise IncompatibleError(
                f"the index in {self._folder} has entries of type {stored.name}, not {ours.name}"
            )
        self._runs = [
            open_runs.get(path) or SortedRun.open(path, checksum, ours)
            for path, checksum in named_runs(self._folder, snapshot)
        ]
        if log := named_log(self._folder, snapshot):
            log.check(self._table.entry_bytes)
        return log, int(snapshot["count"])

    def _replay(self, log: Log, after: Log | None = None) -> None:
        """Puts the log's entries into the table. They are logged again only if the table is
        smaller than it was, and spills."""
        for frame in log.frames(self._table.entry_bytes, after):
            self._replay_frame(frame)
        self._write_journal()

    def _replay_frame(self, frame: bytes) -> None:
        # A frame may repeat earlier entries, and after a spill those are in a run.
        operation = Operation.ADD if self._log else Operation.INSERT
        self._apply(*Entries.from_slots(frame, self._table.entry_type), operation)

    def _exclusive(self) -> Hold[None]:
        return Hold(self, lambda: None, write=True)

    def _bind(self) -> None:
        """Divides the memory between the filters and the table, and shows both to native code."""
        fitting = self._fitting_filters()
        for run in set(self._runs) - set(fitting):
            run.drop_filter()
        self._table.leave_room(sum(resident_bytes(run.filter_bytes) for run in fitting))
        self._attach(self._layout())  # Frees the other memory before filters take its place.
        self._load_filters(fitting)

    def _fitting_filters(self) -> list[SortedRun]:
        """Each filter saves a look-up one read, whatever its size, so the smallest come first."""
        room, fitting = self._table.filter_budget, []
        for run in sorted(self._runs, key=lambda run: run.filter_bytes):
            if (room := room - resident_bytes(run.filter_bytes)) >= 0:
                fitting.append(run)
        return fitting

    def _load_filters(self, runs: list[SortedRun]) -> None:
        """A stored filter stays on the disk until there have been as many look-ups as it has
        blocks, so that a small job reads only the blocks that it needs."""
        for run in runs:
            if not run.checks.blocks or self._lookups * BLOCK_BYTES >= run.filter_bytes:
                run.load_filter()
        self._attach(self._layout())

    def _expect_lookups(self, count: int) -> None:
        """Reads whole those stored filters and runs for which that has become the cheaper way."""
        self._lookups += count
        if self._lookups < self._next_review or not self._runs:
            return
        if not any(run.checks.blocks for run in self._runs):
            return
        with self._exclusive():
            self._next_review = self._lookups * 5 // 4
            self._opened()
            for run in self._runs:
                # A few look-ups say nothing about how many will follow.
                if self._lookups * BLOCK_BYTES >= run.size_bytes:
                    run.check_if_repaid()
            self._load_filters(self._fitting_filters())

    def _layout(self) -> Layout:
        params = {
            "entry_type": self._table.entry_type,
            "watched": False,
            "runs": [run.params for run in self._runs],
        }
        of_runs = (section for run in self._runs for section in run.sections)
        return Layout(params, (*self._table.sections, *of_runs), self._secret)

    def _count(self) -> int:
        with self._exclusive():
            self._opened()
            return self._keys()

    def _keys(self) -> int:
        return self._entries()

    def _entries(self) -> int:
        return self._table.count + sum(run.count for run in self._runs)

    @property
    def _closed(self) -> bool:
        return "_table" not in vars(self)

    def _opened(self) -> MemoryTable:
        if self._closed:
            raise ValueError("this structure is closed")
        return self._table

    def _apply(self, digests: Digests, values: Values, operation: Operation) -> Mask:
        """Returns True where a key was absent. Each other key's stored value is put in `values`.

        An error has the attributes `consumed` and `answers`, which say how far it came.
        """
        absent = np.empty(len(digests), np.bool_)
        at = 0
        try:
            if operation != Operation.INSERT:
                self._expect_lookups(len(digests))
            while (reached := self._answer(digests, at, operation, absent, values)) < len(digests):
                if reached == at:
                    self._make_room(operation)
                at = reached
        except Exception as error:
            vars(error).update(consumed=at, answers=absent[:at])
            raise
        return absent

    def _make_room(self, operation: int = Operation.ADD) -> None:
        """Grows or spills a full table, or empties the journal. Native code calls it too."""
        with self._exclusive():
            # Another thread may have made room already.
            if self._opened().full:
                if shape := self._table.next_shape():
                    self._grow(*shape)
                else:
                    self._spill()
            else:
                self._write_journal()

    def _write_journal(self) -> None:
        if self._log and len(entries := self._table.journaled()):
            self._make_folder()
            self._unsynced.add(self._log.path)
            self._log.append(entries)
        self._table.clear_journal()

    def _spill(self, kept: int | None = None) -> None:
        """Writes the table as a run, merged with the runs of its size and then with those of
        theirs. No more than the first `kept` runs stay as they are."""
        kept = len(self._runs) if kept is None else kept
        while kept >= FAN_IN - 1 and self._runs[kept - FAN_IN + 1].count < 2 * self._merging(kept):
            kept -= FAN_IN - 1
        self._merge_from(kept)

    def _merging(self, kept: int) -> int:
        """Counts the entries of the table and of all runs but the first `kept`."""
        return self._table.count + sum(run.count for run in self._runs[kept:])

    def _flush(self, most_bytes: int = MOST_OPENING_BYTES) -> bool:
        """Turns the log, and any runs of an older format, into a new run if opening the index
        would have to read more than `most_bytes` of them. Returns whether it did."""
        with self._exclusive(), unless_disk_is_full():
            self._opened()
            old = [at for at, run in enumerate(self._runs) if run.is_old]
            if self._logged_bytes() + sum(self._runs[at].size_bytes for at in old) > most_bytes:
                self._spill(min(old, default=None))
                return True
        return False

    def _logged_bytes(self) -> int:
        """Returns the size that the log will have once the journal has been written to it."""
        return len(self._table.journaled()) + (self._log.end[0] if self._log else 0)

    def _merge_from(self, kept: int) -> None:
        """Puts one run in the place of the table and of all runs but the first `kept`."""
        with ExitStack() as stack:
            for old in self._runs[kept:]:
                old.check()
                stack.enter_context(old.read_in_order())
            runs = self._merged(kept)
        for old in self._runs[kept:]:
            old.drop_filter()
        try:
            self._move_to(runs)
        except BaseException:
            # Stopped halfway, as by Ctrl-C, it would hold entries twice.
            self._move_to(runs)
            raise
        self._remove_unneeded()

    def _merged(self, kept: int) -> list[SortedRun]:
        """Writes the merged run, and returns all the runs that the tree is to have."""
        run = self._write_run(self._merging(kept), self._merger(kept), marked=False)
        return sorted([*self._runs[:kept], run], key=lambda run: -run.count)

    def _merger(self, kept: int) -> Fill:
        return partial(self._merge, np.zeros(1 + len(self._runs) - kept, np.uint64))

    def _write_run(self, count: int, fill: Fill, *, marked: bool) -> SortedRun:
        self._make_folder()
        table = self._table
        run = SortedRun.write(
            self._new_path("run"), count, table.entry_type, fill, table.scratch, marked
        )
        self._unsynced.add(run.path)
        return run

    def _move_to(self, runs: list[SortedRun]) -> None:
        self._runs, self._log = runs, Log(self._new_path("log"))
        self._table.clear()
        self._bind()

    def _prepare(self) -> Snapshot:
        """Makes the present entries durable, and returns the snapshot that names their files."""
        with self._exclusive():
            table = self._opened()
            if not table.durable:
                raise ValueError("this index was opened with durable=False")
            self._write_journal()
            log = self._log if self._log and self._log.end[0] else None
            files = self._live_files(log)
            for path in self._unsynced & files:
                with open(path, "rb") as file:
                    system.sync(file.fileno())
            if files - self._prepared_files:
                sync_folder(self._folder)
            self._unsynced.clear()
            self._prepared_files = files
            # Its owner may have stored this snapshot, and failed before it could say so.
            self._committed_files = self._committed_files | files
            return self._snapshot(log)

    def _snapshot(self, log: Log | None) -> Snapshot:
        return {
            "version": FORMAT_VERSION,
            "values": self._table.entry_type.has_values,
            **({"short_keys": True} if self._table.entry_type.has_short_keys else {}),
            "count": self._keys(),
            "runs": [describe(run.path, run.checksum) for run in self._runs],
            "log": log and describe(log.path, log.end[1], size_bytes=log.end[0]),
        }

    def _committed(self) -> None:
        """Removes the files that only snapshots before the last prepared one need."""
        with self._exclusive():
            self._opened()
            if self._committed_files != self._prepared_files:
                self._committed_files = self._prepared_files
                self._remove_unneeded()

    def _close(self) -> None:
        with self._exclusive():
            self._detach()

    def _detach(self) -> None:
        self._attach(None)
        self._runs = []
        vars(self).pop("_table", None)

    def _make_folder(self) -> None:
        if not self._folder.is_dir():
            self._folder.mkdir(parents=True, exist_ok=True)
            sync_folder(self._folder.parent)

    def _new_path(self, suffix: str) -> Path:
        self._serial += 1
        return self._folder / f"{self._serial:08}.{suffix}"

    def _files(self) -> list[Path]:
        return [path for path in self._folder.glob("*.*") if FILE_NAME.fullmatch(path.name)]

    def _live_files(self, log: Log | None) -> set[Path]:
        return {run.path for run in self._runs} | ({log.path} if log else set())

    def _remove_unneeded(self) -> None:
        for path in set(self._files()) - self._committed_files - self._live_files(self._log):
            if path not in self._spared:
                path.unlink()


def _serial(path: Path) -> int:
    return int(path.stem)
