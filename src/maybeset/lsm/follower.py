"""Reads a SeenSet's folder beside its writer: it takes no lock there, and changes nothing."""

import os
import tempfile
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from maybeset.core.secret import derive
from maybeset.errors import CorruptFileError, MaybesetError
from maybeset.lsm.entries import EntryType
from maybeset.lsm.folder import MANIFEST, read_manifest
from maybeset.lsm.forgetting import ForgettingTree
from maybeset.lsm.marks import Marks
from maybeset.lsm.runs import SortedRun
from maybeset.lsm.snapshots import Snapshot, named_log, named_runs, reporting_damage
from maybeset.lsm.table import MemoryTable
from maybeset.storage.atomic import StrPath


class Replica(ForgettingTree):
    """A reader's copy of one commit. If the log is too long for its table, it spills to temporary
    files that have no name."""

    def _new_path(self, suffix: str) -> Path:
        return Path(tempfile.gettempdir(), f"maybeset-{os.urandom(12).hex()}.{suffix}")

    def _make_folder(self) -> None:
        pass

    def _remove_unneeded(self) -> None:
        while self._unsynced:
            self._unsynced.pop().unlink()  # It stays mapped.

    def _catch_up(self, before: Snapshot, after: Snapshot) -> None:
        """Replays what a later commit has appended to the log. It may be repeated."""
        with reporting_damage(self._folder):
            old, new = (named_log(self._folder, snapshot) for snapshot in (before, after))
            assert old and new
            new.check(self._table.entry_bytes, after=old)
            if self._marks:
                with self._exclusive():
                    self._marks = Marks.from_json(after["marks"])
                    self._bind()
            self._replay(new, after=old)


class Follower:
    """Keeps `replica` at the last commit. Its caller lets one thread at a time `follow`."""

    temporary = False

    def __init__(self, path: StrPath, memory_bytes: int) -> None:
        self.path, self._memory_bytes = Path(path).absolute(), memory_bytes
        self._manifest_path = str(self.path / MANIFEST)
        self.snapshot: Snapshot | None = None
        self.replica: Replica | None = None
        self._secret: bytes | None = None
        self._runs: dict[tuple[Path, int], SortedRun] = {}
        self._inode: int | None = None
        self._unpin: Callable[[], object] = lambda: None

    @property
    def behind(self) -> bool:
        """Whether there is a newer commit. Each commit replaces the manifest, and the last one that
        was read is held open, so that its inode cannot be used again."""
        return os.stat(self._manifest_path).st_ino != self._inode

    def follow(self) -> None:
        while True:
            with open(self._manifest_path, "rb") as file:
                inode = os.fstat(file.fileno()).st_ino
                try:
                    self._move_to(*read_manifest(file))
                except CorruptFileError:
                    # Unless the writer has committed again, and removed the files of this commit.
                    if os.stat(self._manifest_path).st_ino == inode:
                        raise
                    continue
                self._unpin()
                self._unpin = weakref.finalize(self, os.close, os.dup(file.fileno()))
                self._inode = inode
                return

    def _move_to(self, secret: bytes, snapshot: Snapshot | None) -> None:
        if self._secret not in (None, secret):
            raise MaybesetError(f"{self.path} holds another set now; open it again")
        with reporting_damage(self.path):
            if not self._caught_up(snapshot):
                table = MemoryTable(self._memory_bytes, EntryType.DIGEST, durable=False)
                replica = Replica()
                replica._open(self.path, table, snapshot, derive(secret), self._open_runs(snapshot))
                self.replica = replica
        self._secret, self.snapshot = secret, snapshot

    def _caught_up(self, snapshot: Snapshot | None) -> bool:
        """Tries to reach that snapshot by replaying more of the log, and returns whether it did."""
        if self.replica and self.snapshot and snapshot and _extends(snapshot, self.snapshot):
            # A set that was empty in between may have given the name to another log.
            with suppress(CorruptFileError):
                self.replica._catch_up(self.snapshot, snapshot)
                return True
        return False

    def _open_runs(self, snapshot: Snapshot | None) -> list[SortedRun]:
        """Each run is opened and checked once, however many commits name it or retries need it."""
        named = named_runs(self.path, snapshot) if snapshot else []
        self._runs = {key: run for key, run in self._runs.items() if key in named}
        for key in named:
            if key not in self._runs:
                self._runs[key] = SortedRun.open(*key, EntryType.DIGEST)
        return list(self._runs.values())

    def release(self) -> None:
        self._unpin()
        self.replica, self._runs = None, {}


def _extends(after: Snapshot, before: Snapshot) -> bool:
    """Whether the two differ only by more of the same log."""
    return (
        all(after[name] == before[name] for name in ("version", "runs"))
        and bool(after["log"] and before["log"])
        and after["log"]["name"] == before["log"]["name"]
        and after["log"]["size_bytes"] >= before["log"]["size_bytes"]
    )
