"""`maybeset.list_runs` and `maybeset.undo_runs`."""

import os
import re
import shutil
from bisect import bisect_left
from datetime import UTC, datetime
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import TypedDict

from maybeset.core.arguments import positive_int
from maybeset.corpus.state import history
from maybeset.corpus.state.checking import check_replaceable_files
from maybeset.corpus.state.ledger import Entry, stored_entries
from maybeset.corpus.state.parts import MANIFEST, State, locked, read_manifest
from maybeset.corpus.verdicts import REMOVAL
from maybeset.errors import CorruptFileError, MaybesetError
from maybeset.records.locations import as_path
from maybeset.storage.append import CheckedSize
from maybeset.storage.atomic import StrPath, require_local
from maybeset.storage.manifest import typed
from maybeset.storage.permissions import access_of_paths


class StoredInput(TypedDict):
    file: str
    reference: bool
    """It was given as `against`."""
    records: int
    removed: int


class StoredRun(TypedDict):
    run: int
    """Counted from 1."""
    time: str | None
    """When it began, in ISO 8601. None for an input of 0.1.0, each of which counts as a run."""
    output: str | None
    finished: bool
    can_undo: bool
    """Whether it can be forgotten, together with all later runs."""
    records: int
    removed: int
    inputs: list[StoredInput]
    """Those that were new to the state."""


def list_runs(state: StrPath) -> list[StoredRun]:
    """Lists the runs that have added to a `state` of `dedup` or of a pipeline.

    It changes nothing, and may be called while a run uses the state.

    Args:
        state: The state's folder.

    Returns:
        The runs, oldest first, each with its inputs and counts.

    Raises:
        MaybesetError: The folder holds no state, or its manifest is damaged.

    Example:
        >>> import maybeset as ms
        >>> _ = Path("pets.txt").write_text("cat\\ndog\\ncat\\n")
        >>> _ = ms.dedup("pets.txt", "unique", state="seen")
        >>> [run["can_undo"] for run in list_runs("seen")]
        [True]
    """
    folder = _existing(state)
    manifest = read_manifest(folder)
    return _described(folder, manifest.parts, manifest.runs)


def undo_runs(state: StrPath, runs: int = 1) -> list[StoredRun]:
    """Makes a `state` forget its latest runs, so that their records are new again.

    Their output files stay, and a run with this state may then replace them. After a kill, all
    are forgotten or none.

    Args:
        state: The state's folder.
        runs: How many to forget.

    Returns:
        The forgotten runs, oldest first.

    Raises:
        MaybesetError: The state is in use, has fewer runs, or holds too little to forget them.
            Nothing is then changed.

    Example:
        >>> import maybeset as ms
        >>> _ = Path("pets.txt").write_text("cat\\ndog\\ncat\\n")
        >>> _ = ms.dedup("pets.txt", "unique", state="seen")
        >>> len(undo_runs("seen")), list_runs("seen")
        (1, [])
    """
    runs, folder = positive_int("runs", runs), _existing(state)
    access = access_of_paths([folder / MANIFEST.name])
    with locked(folder, access):
        opened = State(folder, read_manifest(folder).rules, {}, access)
        listed = _described(folder, opened.snapshots, opened.runs)
        if runs > len(listed):
            has = f"only {len(listed):,}, not {runs:,}" if listed else "none"
            raise MaybesetError(f"there are too few runs to undo: the state in {folder} has {has}")
        if not listed[-runs]["can_undo"]:
            raise _too_little(folder, listed[-runs])
        _go_back(opened, len(listed) - runs)
    return listed[-runs:]


def _existing(state: StrPath) -> Path:
    require_local(path := as_path(state))
    if not Path(path, MANIFEST.name).is_file():
        raise MaybesetError(f"{path} holds no state; give the folder of a dedup's --state")
    return Path(path)


def _can_prune(folder: Path, parts: history.Parts) -> bool:
    """Whether it can go back without a point, as `pruning` does."""
    kinds = {name.partition(".")[0] for name in parts} - {"ledger", "journal", "signatures"}
    named = {path.name for path, _ in history.indexes(folder, parts)}
    return named == kinds and named <= {"exact", "near", "bands", "short-texts"}


def _removals(folder: Path, parts: history.Parts, entries: list[Entry]) -> list[int]:
    """Counts each entry's removed records in all the steps' journals. It reads few rows."""
    counts = [0] * len(entries)
    for name, snapshot in parts.items():
        if not (found := re.fullmatch(r"(?:[0-9]+-)?journal(?:\.([0-9]+))?", name)):
            continue
        size = typed(snapshot.get("removals"), CheckedSize, folder / name)["bytes"]
        with open(folder / name / "removals", "rb") as file:
            if os.fstat(file.fileno()).st_size < size:
                raise CorruptFileError(f"{file.name} is cut short")
            rows = range(0, size, REMOVAL.itemsize)
            before = partial(bisect_left, rows, key=partial(_number_at, file.fileno()))
            for at, entry in enumerate(entries):
                if entry.log == int(found[1] or 0):
                    counts[at] += before(entry.end) - before(entry.first)
    return counts


def _number_at(fd: int, offset: int) -> int:
    return int.from_bytes(os.pread(fd, 8, offset), "little")


def _described(folder: Path, parts: history.Parts, notes: list[history.RunNote]) -> list[StoredRun]:
    if not (entries := stored_entries(folder, parts)):
        return []
    removals = _removals(folder, parts, entries)
    inputs = [
        StoredInput(file=entry.name, reference=entry.reference, records=entry.records, removed=gone)
        for entry, gone in zip(entries, removals, strict=True)
    ]
    spans = pairwise([*(note.first_input for note in notes), len(inputs)])
    listed, prunes = list[StoredRun](), _can_prune(folder, parts)
    for note, (start, end) in zip(notes, spans, strict=True):
        judged = [own for own in inputs[start:end] if not own["reference"]]
        began = None if note.time is None else datetime.fromtimestamp(note.time, UTC)
        run = StoredRun(
            run=len(listed) + 1,
            time=began.isoformat() if began else None,
            output=note.output,
            finished=note.finished,
            can_undo=prunes or not start or note.before is not None,
            records=sum(own["records"] for own in judged),
            removed=sum(own["removed"] for own in judged),
            inputs=inputs[start:end],
        )
        listed.append(run)
    return listed


def _too_little(folder: Path, run: StoredRun) -> MaybesetError:
    reason = "it no longer keeps its files from before so old a run"
    if run["time"] is None:
        reason = "in this mode, maybeset 0.1.0 did not record which input each digest came from"
    return MaybesetError(
        f"the state in {folder} cannot forget run {run['run']}: {reason}; start another state, "
        "with the outputs of the runs to keep as --against"
    )


def _go_back(state: State, kept_runs: int) -> None:
    folder, present, note = state.folder, state.snapshots, state.runs[kept_runs]
    place, point = note.first_input, note.before
    if not place:
        point = history.Point(parts={}, file_bytes={})
    elif point:
        # No run checks the files that only a point needs, and a sound state must stay so.
        check_replaceable_files(folder, point.parts, history.replaceable_files(folder, present))
    else:
        from maybeset.corpus.state.pruning import point_before

        point = point_before(state, place)
    parts = dict(point.parts)
    if place:
        parts["ledger"] = {"inputs": present["ledger"]["inputs"][:place], **parts["ledger"]}
    entries = stored_entries(folder, present)
    origins = [[at, *entries[at].identity] for at in range(place, len(entries))]
    state.go_back(parts, kept_runs, origins)

    history.cut_back(folder, parts, point.file_bytes)
    for path in folder.iterdir():
        if path.name in present.keys() - parts.keys():
            shutil.rmtree(path)
