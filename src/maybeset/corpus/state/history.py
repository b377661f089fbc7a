"""The runs that made a state, and the points before them to which it can go back.

A part's files grow or are replaced, and never change. So an earlier snapshot stays valid for as
long as the replaced files that it names are spared.
"""

import os
import re
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, TypeAlias

import msgspec
from msgspec.structs import replace

from maybeset.corpus.state.digest_filter import filter_files
from maybeset.lsm import index_files
from maybeset.lsm.snapshots import FILE_NAME, Snapshot, reporting_damage
from maybeset.storage.manifest import Count

Parts: TypeAlias = dict[str, Snapshot]

# The latest runs always keep their points. Older ones do while the files that only points need
# take no more than the state's own indexes and filters, or than `FREE_BYTES`.
LEAST_POINTS, MOST_POINTS, FREE_BYTES = 3, 100, 1_000_000_000

_FILTER_NAME = re.compile(r"filter-[0-9]+\.(mset|changes)")


class Point(msgspec.Struct, forbid_unknown_fields=True):
    parts: Parts
    """The ledger's snapshot lacks its inputs, which are the first ones of the present ledger."""
    file_bytes: dict[str, int]
    """The sizes that the files which only grow had at most, by their paths within the state."""


class RunNote(msgspec.Struct, forbid_unknown_fields=True):
    first_input: Count
    """The place in the ledger of the first input or reference that it added."""
    time: Annotated[int, msgspec.Meta(ge=0, lt=1 << 37)] | None
    """When it began, in Unix seconds. None for an input of 0.1.0, which recorded no runs."""
    output: str | None
    finished: bool
    before: Point | None


def inputs_of(parts: Parts) -> list[dict[str, Any]]:
    """The ledger's entries, as they are stored."""
    inputs: list[dict[str, Any]] = parts["ledger"].get("inputs", 0) if parts else []
    return inputs


class PresentRun:
    """The run that is using a state. `parts` are the snapshots that it found, and its owner fills
    `places` with the ledger's places of its finished inputs."""

    def __init__(
        self, folder: Path, parts: Parts, output: str | None, places: Sequence[int]
    ) -> None:
        self._earlier_inputs, self._places = inputs_of(parts), places
        self.note = RunNote(
            first_input=len(self._earlier_inputs),
            time=int(time.time()),
            output=output,
            finished=False,
            before=point_at(folder, parts) if parts else None,
        )

    def _completes(self, last: RunNote) -> bool:
        """Whether that note is its own, or that of a broken run all of whose inputs it has."""
        if last.finished:
            return False
        places, own = range(last.first_input, self.note.first_input), set(self._places)
        return all(place in own or self._earlier_inputs[place]["reference"] for place in places)

    def added_to(self, notes: list[RunNote], inputs: int, finished: bool) -> list[RunNote]:
        """`inputs` counts the ledger's entries. A run that has added none gets no note."""
        if notes and self._completes(notes[-1]):
            return [*notes[:-1], replace(notes[-1], output=self.note.output, finished=finished)]
        if inputs > self.note.first_input:
            return [*notes, replace(self.note, finished=finished)]
        return notes


def notes_for_unrecorded(references: list[bool]) -> list[RunNote]:
    """Takes each input for a run, with the references just before it. The argument tells for each
    entry of the ledger whether it is a reference."""
    return [
        RunNote(first_input=place, time=None, output=None, finished=True, before=None)
        for place in range(len(references))
        if not place or not references[place - 1]
    ]


def indexes(folder: Path, parts: Parts) -> Iterator[tuple[Path, Snapshot]]:
    """The folder and snapshot of each digest index. It is a part, or a part's `index`."""
    for name, snapshot in parts.items():
        if isinstance(index := snapshot.get("index", snapshot), dict) and (
            "runs" in index or "shards" in index
        ):
            yield folder / name, index


def replaceable_files(folder: Path, parts: Parts) -> set[Path]:
    """Of the files that these snapshots need, those that a later run may remove."""
    files = {path for index in indexes(folder, parts) for path in index_files.named_files(*index)}
    for name, snapshot in parts.items():
        if "generation" in snapshot:
            files.update(filter_files(folder / name, snapshot))
    return files


def files_of_points(folder: Path, notes: list[RunNote]) -> set[Path]:
    points = (note.before for note in notes if note.before)
    return {path for point in points for path in replaceable_files(folder, point.parts)}


def _files(folder: Path, parts: Parts) -> Iterator[Path]:
    for part in folder.iterdir():
        if part.name in parts:
            yield from (path for path in part.rglob("*") if path.is_file())


def _is_replaceable(path: Path) -> bool:
    return bool(FILE_NAME.fullmatch(path.name) or _FILTER_NAME.fullmatch(path.name))


def point_at(folder: Path, parts: Parts) -> Point:
    """`parts` are the committed snapshots."""
    ledger = {name: value for name, value in parts["ledger"].items() if name != "inputs"}
    growing = (path for path in _files(folder, parts) if not _is_replaceable(path))
    sizes = {str(path.relative_to(folder)): path.stat().st_size for path in growing}
    return Point(parts={**parts, "ledger": ledger}, file_bytes=dict(sorted(sizes.items())))


def _size_bytes(paths: Set[Path]) -> int:
    total = 0
    for path in paths:
        with suppress(FileNotFoundError):
            total += path.stat().st_size
    return total


def within_budget(folder: Path, parts: Parts, notes: list[RunNote]) -> list[RunNote]:
    """The same notes, the oldest without their points if those cost too much."""
    needed = replaceable_files(folder, parts)
    left_bytes, kept = max(_size_bytes(needed), FREE_BYTES), 0
    for note in reversed(notes[-MOST_POINTS:]):
        own = files_of_points(folder, [note]) - needed
        needed, left_bytes = needed | own, left_bytes - _size_bytes(own)
        if left_bytes < 0 and kept >= LEAST_POINTS:
            break
        kept += 1
    dropped = len(notes) - kept
    return [replace(note, before=None) if at < dropped else note for at, note in enumerate(notes)]


def remove_unneeded(folder: Path, parts: Parts, notes: list[RunNote]) -> None:
    """For when nothing is being written to the parts."""
    needed = replaceable_files(folder, parts) | files_of_points(folder, notes)
    for path in set(filter(_is_replaceable, _files(folder, parts))) - needed:
        path.unlink()
    # A part that has been converted to a newer format stays while a point needs it.
    named = {*parts, *(name for note in notes if note.before for name in note.before.parts)}
    if "bands" in named and "near" not in named:
        shutil.rmtree(folder / "near", ignore_errors=True)


def cut_back(folder: Path, parts: Parts, file_bytes: Mapping[str, int]) -> None:
    """Gives back the room of what was appended after a point that has been committed again."""
    logs = (log for index in indexes(folder, parts) for log in index_files.named_logs(*index))
    sizes = {log.path: log.end[0] for log in logs}
    sizes |= {folder / name: size_bytes for name, size_bytes in file_bytes.items()}
    with reporting_damage(folder):
        for path in _files(folder, parts):
            if path in sizes and 0 <= sizes[path] < path.stat().st_size:
                os.truncate(path, sizes[path])
