"""A folder that remembers a run: `--state`, or the hidden one that lets a run resume."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Protocol, TypeAlias

import msgspec

from maybeset.corpus.rule_versions import with_rules_version
from maybeset.corpus.state import history
from maybeset.errors import IncompatibleError, MaybesetError
from maybeset.storage.atomic import StrPath, sync_folder
from maybeset.storage.manifest import Manifest, sole_user, typed, wait_for_workers
from maybeset.storage.permissions import ANYONE, Access

VERSION = 3
MANIFEST = Manifest("state.json", "state.lock", "a maybeset state", (1, 2, 3), "maybeset-state")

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


class Stored(msgspec.Struct, forbid_unknown_fields=True):
    """The contents of a state's manifest."""

    rules: dict[str, Any]
    salt: Annotated[str, msgspec.Meta(pattern="^([0-9a-f]{2})*$")]
    parts: dict[str, Snapshot]
    run: dict[str, Any] | None
    """How far the run that made the last commit had come, unless it had ended."""
    runs: list[history.RunNote] = []
    undone: list[list[Any]] = []
    """The place and identity of each input that the state has forgotten."""


def merged_snapshots(by_worker: Sequence[dict[str, Snapshot]]) -> dict[str, Snapshot]:
    """Puts together the workers' snapshots. Only an index's shards are spread over several."""
    merged: dict[str, Snapshot] = {}
    for name, snapshot in (item for own in by_worker for item in own.items()):
        if name in merged and "shards" in snapshot:
            pairs = zip(merged[name]["shards"], snapshot["shards"], strict=True)
            snapshot = snapshot | {"shards": [one or other for one, other in pairs]}
        merged[name] = snapshot
    return merged


def _refuse_other_files(folder: Path) -> None:
    if MANIFEST.strangers(folder):
        raise MaybesetError(f"{folder} holds other files; a state needs a folder of its own")


@contextmanager
def locked(folder: Path, access: Access) -> Iterator[None]:
    """Creates the folder of a `--state`, and keeps other runs out of it."""
    if folder.is_dir():
        _refuse_other_files(folder)
    with sole_user(folder / MANIFEST.lock_name, access):
        wait_for_workers(folder)
        yield


@contextmanager
def left_as_it_was(folder: Path) -> Iterator[None]:
    """Takes back what a run that commits nothing adds to the parts: new files, and longer ones."""
    sizes = {path: path.lstat().st_size for path in (*folder.glob("*/"), *folder.glob("*/**/*"))}
    try:
        yield
    finally:
        for path in sorted({*folder.glob("*/"), *folder.glob("*/**/*")}, reverse=True):
            if path not in sizes:
                path.rmdir() if path.is_dir() else path.unlink()
            elif path.is_file() and path.lstat().st_size > sizes[path]:
                os.truncate(path, sizes[path])


def _are_parts(parts: dict[str, Snapshot]) -> bool:
    are_names = all(re.fullmatch(r"[\w-]+(\.[0-9]+)?", name) for name in parts)
    return are_names and all(parts.values()) and parts.keys() >= {"ledger", "journal"}


def read_manifest(folder: Path) -> Stored:
    """Returns it checked, and with `runs` and `rules_version` also if it was stored without."""
    fields = MANIFEST.verify((path := folder / MANIFEST.name).read_bytes(), path)
    stored = typed(fields, Stored, path)
    if stored.parts and not _are_parts(stored.parts):
        raise MANIFEST.damaged(path)
    inputs = typed(history.inputs_of(stored.parts), list[dict[str, Any]], path)
    if "runs" not in fields:
        stored.runs = history.notes_for_unrecorded([bool(own.get("reference")) for own in inputs])
    edges = [*(note.first_input for note in stored.runs), len(inputs)]
    if (
        edges[0]
        or any(start >= end for start, end in pairwise(edges))
        or not all(_are_parts(note.before.parts) for note in stored.runs if note.before)
    ):
        raise MANIFEST.damaged(path)
    if "steps" in stored.rules:
        typed(stored.rules["steps"], list[dict[str, Any]], path)
    else:
        stored.rules = with_rules_version(stored.rules)
    return stored


def stored_rules(folder: StrPath) -> dict[str, Any] | None:
    """Returns the rules that the state there must keep, if it holds anything."""
    if not Path(folder, MANIFEST.name).exists():
        return None
    stored = read_manifest(Path(folder))
    return stored.rules if stored.parts else None


def _difference(then: dict[str, Any], now: dict[str, Any], unrecorded: Mapping[str, Any]) -> str:
    """Names a setting that differs between two sets of rules, or returns nothing."""
    if len(steps := then.get("steps", [then])) != len(others := now.get("steps", [now])):
        modes = (", ".join(str(step.get("mode")) for step in own) for own in (steps, others))
        return "the steps {}, not {}".format(*modes)
    for number, (old, new) in enumerate(zip(steps, others, strict=True), 1):
        for name in ("mode", *old, *new):
            values = old.get(name, unrecorded.get(name)), new.get(name)
            if values[0] != values[1]:
                shown = ("unset" if value is None else value for value in values)
                return (
                    f"{name} "
                    + "{}, not {}".format(*shown)
                    + f", in step {number}" * bool(steps[1:])
                )
    return "another --on-error" * (then.get("skips") != now.get("skips"))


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
        self.folder_mode = self._access.folder_mode
        stored = Stored(rules, "", {}, None)
        if (folder / MANIFEST.name).exists():
            stored = read_manifest(folder)
        else:
            _refuse_other_files(folder)
        MANIFEST.drop_drafts(folder)
        self.runs, self.undone = stored.runs, stored.undone
        self._present: history.PresentRun | None = None
        if difference := _difference(stored.rules, rules, unrecorded):
            if stored.parts:
                raise IncompatibleError(
                    f"the state in {folder} was made with {difference}; "
                    "use the same settings, or another folder"
                )
            stored.run = None
        self.salt, self.snapshots, self.run = bytes.fromhex(stored.salt), stored.parts, stored.run
        if not (stored.parts or stored.run):
            # Under --approximate the hash decides the mistakes, so it must not vary between runs.
            is_approximate = any(step.get("approximate") for step in rules.get("steps", [rules]))
            self.salt = b"" if is_approximate else os.urandom(16)
        self.spared = history.files_of_points(folder.absolute(), self.runs)
        """Files that the parts must not remove, by their absolute paths."""
        self.spared |= history.replaceable_files(folder.absolute(), self.snapshots)

    def start_over(self) -> None:
        """Marks a new folder as a state, and forgets the notes of an interrupted run, before
        anything else is written there."""
        self._narrow()
        if self.run or not self.snapshots:
            self.note_progress(None)

    def begin_run(self, output: str | None, places: Sequence[int]) -> None:
        """From now on, commits list this run in `runs` if it has added an input to the ledger.

        Call it before opening the parts, and add each finished input's ledger place to `places`.
        """
        self._present = history.PresentRun(self.folder, self.snapshots, output, places)

    def runs_with(self, inputs: int, *, finished: bool) -> list[history.RunNote]:
        """What `runs` will be after the commit of a ledger with that many entries."""
        return self._present.added_to(self.runs, inputs, finished) if self._present else self.runs

    def _narrow(self) -> None:
        if self._access != ANYONE:
            for path in (self.folder, *self.folder.rglob("*")):
                self._access.narrow(path)

    def note_progress(self, run: dict[str, Any] | None) -> None:
        """Stores how far a run has come, and leaves what the state knows as it is."""
        self._store(self.snapshots, run, self.runs, self.undone)

    def commit(self, snapshots: dict[str, Snapshot], run: dict[str, Any] | None) -> None:
        """`snapshots` are the last that the parts have prepared. Without `run`, it has ended."""
        runs = self.runs_with(len(history.inputs_of(snapshots)), finished=run is None)
        if run is None:
            runs = history.within_budget(self.folder, snapshots, runs)
        self._store(snapshots, run, runs, self.undone)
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
        stored = Stored(self._rules, self.salt.hex(), snapshots, run, runs, undone)
        self._narrow()
        sync_folder(self.folder)
        MANIFEST.commit(self.folder, VERSION, msgspec.to_builtins(stored), self._access)
        self.snapshots, self.run, self.runs, self.undone = snapshots, run, runs, undone
