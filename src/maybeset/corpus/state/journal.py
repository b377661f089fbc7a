"""Every removal and cut by document number, so that an input given again gets the same verdicts."""

import os
from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from maybeset._native import corpus as native
from maybeset.corpus.state.parts import Snapshot, require_shape
from maybeset.corpus.verdicts import Verdict
from maybeset.errors import CorruptFileError
from maybeset.storage.append import CHECKED_FILE, CheckedFile
from maybeset.storage.atomic import sync_folder

REMOVAL = np.dtype([("number", "<i8"), ("cause", "<i8"), ("similarity", "<f4")])
CUT = np.dtype([("number", "<i8"), ("line", "<i8")])
_SHAPE = {"removals": CHECKED_FILE, "cuts": CHECKED_FILE}


def count_removals(folder: Path, snapshot: Snapshot, edges: Sequence[int]) -> list[int]:
    """Those of a stored journal from each number in `edges` to the next. It reads few rows."""
    require_shape(snapshot, _SHAPE, folder)
    rows = range(0, snapshot["removals"]["bytes"], REMOVAL.itemsize)
    with open(folder / "removals", "rb") as file:
        if os.fstat(file.fileno()).st_size < rows.stop:
            raise CorruptFileError(f"{file.name} is cut short")

        def number_at(offset: int) -> int:
            return int.from_bytes(os.pread(file.fileno(), 8, offset), "little")

        before = [bisect_left(rows, edge, key=number_at) for edge in edges]
    return [end - start for start, end in pairwise(before)]


def _between(rows: npt.NDArray[Any], first: int, end: int) -> npt.NDArray[Any]:
    # np.searchsorted would copy the whole column first.
    numbers = rows["number"]
    return rows[bisect_left(numbers, first) : bisect_left(numbers, end)]


def _is_sorted(numbers: npt.NDArray[np.int64]) -> bool:
    return bool((numbers[:-1] <= numbers[1:]).all())


class Verdicts(NamedTuple):
    """Both are sorted by number."""

    removals: npt.NDArray[Any]
    cuts: npt.NDArray[Any]

    def of(self, first: int, records: int) -> "Verdicts":
        return Verdicts(*(_between(rows, first, first + records) for rows in self))

    def replay(self, first: int, records: int) -> Verdict:
        removals, cuts = self.of(first, records)
        verdict, indexes = Verdict.keeping(records), removals["number"] - first
        verdict.removed[indexes] = True
        verdict.causes[indexes] = removals["cause"]
        verdict.similarities[indexes] = removals["similarity"]
        verdict.cuts = np.column_stack([cuts["number"] - first, cuts["line"]])
        return verdict


class Journal:
    """Two files that only grow: one of removals, and one of cuts. A state commits it."""

    def __init__(self, folder: Path, snapshot: Snapshot | None) -> None:
        require_shape(snapshot, _SHAPE, folder)
        snapshot = snapshot or {}
        self._removals = CheckedFile(folder / "removals", snapshot.get("removals"))
        self._cuts = CheckedFile(folder / "cuts", snapshot.get("cuts"))
        for file, row in (self._removals, REMOVAL), (self._cuts, CUT):
            if file.size_bytes % row.itemsize or not _is_sorted(file.view(row)["number"]):
                self.close()
                raise CorruptFileError(f"{file.path} is damaged: its rows are cut or out of order")

    def append(self, first: int, verdict: Verdict) -> None:
        indexes = np.flatnonzero(verdict.removed)
        removals = np.empty(len(indexes), REMOVAL)
        removals["number"] = indexes + first
        removals["cause"] = verdict.causes[indexes]
        removals["similarity"] = verdict.similarities[indexes]
        self._removals.append(removals)
        if len(verdict.cuts):
            self._cuts.append(verdict.cuts + np.array([first, 0]))

    def name_survivors(self, first: int, verdict: Verdict) -> None:
        """Where a record's cause was itself removed, gives it that one's cause and similarity.
        The batch's first record has the number `first`, and all before it are in the journal."""
        arrays = verdict.removed, verdict.causes, verdict.similarities
        native.name_survivors(self._removals.view(np.uint8), first, *arrays)

    def verdicts(self) -> Verdicts:
        """All so far. Later appends leave the result as it is."""
        return Verdicts(self._removals.view(REMOVAL), self._cuts.view(CUT))

    def snapshot_before(self, number: int) -> Snapshot:
        """The one that it had before the verdict on that document."""
        removals, cuts = self.verdicts().of(0, number)
        return {
            "removals": self._removals.snapshot_at(removals.nbytes),
            "cuts": self._cuts.snapshot_at(cuts.nbytes),
        }

    def prepare(self) -> Snapshot:
        sync_folder(self._cuts.path.parent)
        return {"removals": self._removals.prepare(), "cuts": self._cuts.prepare()}

    def committed(self) -> None:
        pass

    def close(self) -> None:
        self._removals.close()
        self._cuts.close()
