"""A folder that remembers a run: `--state`, or the hidden one that lets a run resume."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any, Protocol, TypeAlias

from maybeset.corpus.rule_versions import with_rules_version
from maybeset.corpus.state import history
from maybeset.errors import CorruptFileError, IncompatibleError, MaybesetError
from maybeset.storage.atomic import StrPath, sync_folder
from maybeset.storage.manifest import Manifest, sole_user
from maybeset.storage.permissions import ANYONE, Access
from maybeset.storage.shapes import fits

VERSION = 2
MANIFEST = Manifest("state.json", "state.lock", "a maybeset state", (1, VERSION), "maybeset-state")
_SHAPE = {
    "rules": dict,
    "salt": str,
    "parts": dict,
    "run": (dict, None),
    "runs": ([history.NOTE_SHAPE], ...),
    "undone": ([list], ...),
}

Snapshot: TypeAlias = dict[str, Any]
"""JSON that names a durable state of something on disk."""


class Durable(Protocol):
    """A part of a state: files that change in steps which the state commits.

    It is opened with a folder of its own and a snapshot, or None to start empty, and drops
    whatever was written after that snapshot. So that a run can be undone, its files only grow,
    unless they are those of an index or a filter, of which it leaves alone `State.spared`.
    """

    def prepare(self) -> Snapshot:
        """Makes the present state durable. It may go on changing, and both this snapshot and the
        one before stay valid until `committed`."""

    def committed(self) -> None:
        """The state has stored the last snapshot, so older ones need no files."""

    def close(self) -> None: ...


def require_shape(snapshot: Snapshot | None, shape: object, folder: Path) -> None:
    """Anyone can compute a manifest's checksum, so each part checks its own snapshot."""
    if snapshot is not None and not fits(snapshot, shape):
        raise CorruptFileError(f"the state's record of {folder} is damaged")


def _refuse_other_files(folder: Path) -> None:
    if MANIFEST.strangers(folder):
        raise MaybesetError(f"{folder} holds other files; a state needs a folder of its own")


@contextmanager
def locked(folder: Path, access: Access) -> Iterator[None]:
    """Creates the folder of a `--state`, and keeps other runs out of it."""
    if folder.is_dir():
        _refuse_other_files(folder)
    with sole_user(folder / MANIFEST.lock_name, access):
        yield


@contextmanager
def left_as_it_was(folder: Path) -> Iterator[None]:
    """Takes back what a run that commits nothing adds to the parts: new files, and longer ones."""
    sizes = {path: path.lstat().st_size for path in folder.glob("*/**/*")}
    try:
        yield
    finally:
        for path in sorted(folder.glob("*/**/*"), reverse=True):
            if path not in sizes:
                path.rmdir() if path.is_dir() else path.unlink()
            elif path.is_file() and path.lstat().st_size > sizes[path]:
                os.truncate(path, sizes[path])


def _are_parts(parts: dict[str, Any]) -> bool:
    snapshots = all(fits(snapshot, dict) and snapshot for snapshot in parts.values())
    return snapshots and parts.keys() >= {"ledger", "journal"}


def read_manifest(folder: Path) -> dict[str, Any]:
    """Its checked fields, with `runs`, `undone` and `rules_version` also if it lacks them."""
    manifest = MANIFEST.verify((path := folder / MANIFEST.name).read_bytes(), path)
    if not (
        fits(manifest, _SHAPE)
        and (not (parts := manifest["parts"]) or _are_parts(parts))
        and re.fullmatch("([0-9a-f]{2})*", manifest["salt"])
        and fits(inputs := parts["ledger"].get("inputs") if parts else [], [dict])
    ):
        raise MANIFEST.damaged(path)
    if "runs" not in manifest:
        references = [bool(entry.get("reference")) for entry in inputs]
        manifest["runs"] = history.notes_for_unrecorded(references)
    edges = [*(note["first_input"] for note in manifest["runs"]), len(inputs)]
    if (
        edges[0]
        or any(start >= end for start, end in pairwise(edges))
        or not all(_are_parts(n["before"]["parts"]) for n in manifest["runs"] if n["before"])
    ):
        raise MANIFEST.damaged(path)
    return {"undone": [], **manifest, "rules": with_rules_version(manifest["rules"])}


def stored_rules(folder: StrPath) -> dict[str, Any] | None:
    """The rules that the state there must keep, if it holds anything."""
    if not Path(folder, MANIFEST.name).exists():
        return None
    manifest = read_manifest(Path(folder))
    return manifest["rules"] if manifest["parts"] else None


class State:
    """One manifest commits all the `Durable` parts in the folder at once."""

    def __init__(
        self,
        folder: Path,
        rules: dict[str, Any],
        unrecorded: Mapping[str, Any],
        access: Access = ANYONE,
    ) -> None:
        """`unrecorded` has what a rule was if the state does not say. From `claim` on, its files
        are kept from those whom `access` does not let read."""
        self.folder, self._rules, self._access = folder, rules, access.readers
        stored: dict[str, Any] = {}
        if (folder / MANIFEST.name).exists():
            stored = read_manifest(folder)
        else:
            _refuse_other_files(folder)
        MANIFEST.drop_drafts(folder)
        self.runs: list[history.RunNote] = stored.get("runs", [])
        self.undone: list[list[Any]] = stored.get("undone", [])
        """The place and identity of each input that it has forgotten."""
        self.spared = frozenset(history.files_of_points(folder.absolute(), self.runs))
        """Files that the parts must not remove, by their absolute paths."""
        self._present: history.PresentRun | None = None
        self.is_new = not stored.get("parts")
        if self.is_new:
            # Under --approximate the hash decides the mistakes, so it must not vary between runs.
            salt = b"" if rules.get("approximate") else os.urandom(16)
            stored = {"rules": rules, "salt": salt.hex(), "parts": {}, "run": None}
        for name in {**stored["rules"], **rules}:
            then, now = stored["rules"].get(name, unrecorded.get(name)), rules.get(name)
            if then != now:
                then, now = ("unset" if value is None else value for value in (then, now))
                raise IncompatibleError(
                    f"the state in {folder} was made with {name} {then}, not {now}; "
                    "use the same settings, or another folder"
                )
        self.salt = bytes.fromhex(stored["salt"])
        self.snapshots: dict[str, Snapshot] = stored["parts"]
        self.run: dict[str, Any] | None = stored["run"]
        """How far the run that made the last commit had come, unless it had ended."""

    def claim(self) -> None:
        """Marks a new folder as a state, before anything else is put there."""
        self._narrow()
        if self.is_new:
            self.commit({}, {}, None)

    def begin_run(self, output: str | None, places: Sequence[int]) -> None:
        """From now on, commits list this run in `runs` if it has added an input to the ledger.

        Call it before opening the parts, and add each finished input's ledger place to `places`.
        """
        self._present = history.PresentRun(self.folder, self.snapshots, output, places)
        self.spared |= history.files_of_points(self.folder.absolute(), [self._present.note])

    def runs_with(self, inputs: int, *, finished: bool) -> list[history.RunNote]:
        """What `runs` will be after the commit of a ledger with that many entries."""
        return self._present.added_to(self.runs, inputs, finished) if self._present else self.runs

    def _narrow(self) -> None:
        if self._access != ANYONE:
            for path in (self.folder, *self.folder.rglob("*")):
                self._access.narrow(path)

    def part_folder(self, name: str) -> Path:
        folder = self.folder / name
        if name not in self.snapshots:
            shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(self._access.folder_mode, exist_ok=True)
        return folder

    def commit(
        self,
        parts: Mapping[str, Durable],
        snapshots: dict[str, Snapshot],
        run: dict[str, Any] | None,
    ) -> None:
        """`snapshots` are the last that the parts have prepared. Without `run`, it has ended."""
        runs = self.runs_with(len(history.inputs_of(snapshots)), finished=run is None)
        if run is None:
            runs = history.within_budget(self.folder, snapshots, runs)
        self._store(snapshots, run, runs, self.undone)
        for part in parts.values():
            part.committed()
        if run is None:
            history.remove_unneeded(self.folder, snapshots, self.runs)

    def go_back(
        self, snapshots: dict[str, Snapshot], kept_runs: int, forgotten: list[list[Any]]
    ) -> None:
        """Commits the snapshots that it had after its first `kept_runs`. No part may be open."""
        undone = {repr(origin): origin for origin in self.undone + forgotten}
        self._store(snapshots, None, self.runs[:kept_runs], list(undone.values()))
        history.remove_unneeded(self.folder, snapshots, self.runs)

    def _store(
        self,
        snapshots: dict[str, Snapshot],
        run: dict[str, Any] | None,
        runs: list[history.RunNote],
        undone: list[list[Any]],
    ) -> None:
        manifest = {"rules": self._rules, "salt": self.salt.hex(), "parts": snapshots, "run": run}
        notes = {name: own for name, own in (("runs", runs), ("undone", undone)) if own}
        self._narrow()
        sync_folder(self.folder)
        MANIFEST.commit(self.folder, VERSION, {**manifest, **notes}, self._access)
        self.snapshots, self.run, self.runs, self.undone = snapshots, run, runs, undone
