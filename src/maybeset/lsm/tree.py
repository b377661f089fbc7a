"""The log-structured merge tree under SeenSet and DigestIndex."""

from collections.abc import Iterable, Set
from enum import IntEnum
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from maybeset._native.index import Lsm
from maybeset.core.keys import Mask
from maybeset.core.lock import Hold
from maybeset.core.secret import Secret
from maybeset.core.structure import Layout
from maybeset.errors import CorruptFileError, IncompatibleError
from maybeset.lsm.log import Log
from maybeset.lsm.runs import Fill, SortedRun
from maybeset.lsm.snapshots import FILE_NAME, describe, named_log, named_path, reporting_damage
from maybeset.lsm.table import MemoryTable, resident_bytes
from maybeset.storage import system
from maybeset.storage.atomic import sync_folder

Digests: TypeAlias = npt.NDArray[np.uint64]
Values: TypeAlias = npt.NDArray[np.int64]
Snapshot: TypeAlias = dict[str, Any]

FORMAT_VERSION = 1
# Runs of about one size merge when there would be this many.
FAN_IN = 4
NO_VALUES: Values = np.empty(0, np.int64)


class Operation(IntEnum):
    """What native code does with a digest. A tree without marks only asks and adds."""

    ASK, ADD, DISCARD, REPLAY = range(4)


class Tree(Lsm):
    """New digests go to a table in memory. A full table becomes a run, and runs merge.

    What a snapshot names stays as it is until a later one has been committed.
    """

    _spared: Set[Path] = frozenset()

    def _open(
        self,
        folder: Path,
        table: MemoryTable,
        snapshot: Snapshot | None,
        secret: Secret | None = None,
        checked: Iterable[SortedRun] = (),
    ) -> None:
        """`checked` runs are open already, and are not read again."""
        self._folder, self._secret, self._table = folder, secret, table
        self._runs: list[SortedRun] = []
        self._log: Log | None = None
        self._unsynced: set[Path] = set()
        self._serial = max(map(_serial, self._files()), default=0)
        try:
            self._restore(snapshot, {run.path: run for run in checked})
        except BaseException:
            self._close()
            raise

    def _restore(self, snapshot: Snapshot | None, checked: dict[Path, SortedRun]) -> None:
        log, count = None, 0
        with reporting_damage(self._folder):
            if snapshot is not None:
                log, count = self._read_snapshot(snapshot, checked)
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
        self, snapshot: Snapshot, checked: dict[Path, SortedRun]
    ) -> tuple[Log | None, int]:
        for name, ours in ("version", FORMAT_VERSION), ("values", self._table.values):
            if snapshot[name] != ours:
                raise IncompatibleError(
                    f"the index in {self._folder} has {name} {snapshot[name]}, not {ours}"
                )
        self._runs = []
        for run in snapshot["runs"]:
            path = named_path(self._folder, run["name"])
            self._runs.append(
                checked.get(path)
                or SortedRun.open(path, int(run["checksum"], 16), self._table.values)
            )
        if log := named_log(self._folder, snapshot):
            log.check(self._table.entry_bytes)
        return log, int(snapshot["count"])

    def _replay(self, log: Log, after: Log | None = None) -> None:
        """These entries are logged again only if a smaller budget than before makes them spill."""
        for frame in log.frames(self._table.entry_bytes, after):
            self._replay_frame(frame)
        self._write_journal()

    def _replay_frame(self, frame: bytes) -> None:
        words = np.frombuffer(frame, np.uint64).reshape(-1, self._table.entry_bytes // 8)
        values = words[:, 2].astype(np.int64) if self._table.values else NO_VALUES
        self._absent(np.ascontiguousarray(words[:, :2]), values, add=True)

    def _exclusive(self) -> Hold[None]:
        return Hold(self, lambda: None, write=True)

    def _bind(self) -> None:
        """Shows native code the present runs. The largest filters that fit are held in memory."""
        room, chosen = self._table.filter_budget, []
        for run in self._runs:
            if (cost := resident_bytes(run.filter.nbytes)) <= room:
                room -= cost
                chosen.append(run)
            else:
                run.filter = run.mapped_filter
        self._attach(self._layout())  # Frees the other filters before these take their place.
        for run in chosen:
            run.load_filter()
        self._attach(self._layout())

    def _layout(self) -> Layout:
        params = {
            "values": self._table.values,
            "watched": False,
            "runs": [run.params for run in self._runs],
        }
        of_runs = (section for run in self._runs for section in (run.slots, run.filter))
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

    def _absent(self, digests: Digests, values: Values, *, add: bool) -> Mask:
        return self._apply(digests, values, Operation.ADD if add else Operation.ASK)

    def _apply(self, digests: Digests, values: Values, operation: Operation) -> Mask:
        """True where a digest was absent; the others get their `values`. An error says how far."""
        absent = np.empty(len(digests), np.bool_)
        at = 0
        try:
            while (reached := self._answer(digests, at, operation, absent, values)) < len(digests):
                if reached == at:
                    self._make_room(operation)
                at = reached
        except Exception as error:
            vars(error).update(consumed=at, answers=absent[:at])
            raise
        return absent

    def _make_room(self, operation: int = Operation.ADD) -> None:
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

    def _spill(self) -> None:
        """Writes the table, merged with the runs of its size and then with those of theirs."""
        kept, count = len(self._runs), self._table.count
        while kept >= FAN_IN - 1 and self._runs[kept - FAN_IN + 1].count < 2 * count:
            kept -= FAN_IN - 1
            count = self._table.count + sum(run.count for run in self._runs[kept:])
        self._merge_from(kept)

    def _merge_from(self, kept: int) -> None:
        """Puts one run in the place of the table and of all runs but the first `kept`."""
        for old in self._runs[kept:]:
            old.expect_sweep(True)
        runs = self._merged(kept)
        for old in self._runs[kept:]:
            old.filter = old.mapped_filter
        try:
            self._move_to(runs)
        except BaseException:
            # Stopped halfway, as by Ctrl-C, it would hold entries twice.
            self._move_to(runs)
            raise
        self._remove_unneeded()

    def _merged(self, kept: int) -> list[SortedRun]:
        count = self._table.count + sum(run.count for run in self._runs[kept:])
        run = self._write_run(count, self._merger(kept), marked=False)
        return sorted([*self._runs[:kept], run], key=lambda run: -run.count)

    def _merger(self, kept: int) -> Fill:
        return partial(self._merge, np.zeros(1 + len(self._runs) - kept, np.uint64))

    def _write_run(self, count: int, fill: Fill, *, marked: bool) -> SortedRun:
        self._make_folder()
        table = self._table
        run = SortedRun.write(
            self._new_path("run"), count, table.values, fill, table.scratch, marked
        )
        self._unsynced.add(run.path)
        return run

    def _move_to(self, runs: list[SortedRun]) -> None:
        self._runs, self._log = runs, Log(self._new_path("log"))
        self._table.clear()
        self._bind()

    def _prepare(self) -> Snapshot:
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
            "values": self._table.values,
            "count": self._keys(),
            "runs": [describe(run.path, run.checksum) for run in self._runs],
            "log": log and describe(log.path, log.end[1], size_bytes=log.end[0]),
        }

    def _committed(self) -> None:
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
