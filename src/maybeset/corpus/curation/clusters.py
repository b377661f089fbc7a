"""`--annotate` and `--count-field`: how many records each survivor stands for."""

from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from maybeset.corpus.curation.options import Curation
from maybeset.corpus.curation.ranks import UnusableValueError
from maybeset.corpus.verdicts import Verdict
from maybeset.errors import CorruptFileError
from maybeset.records.extras import decode_all
from maybeset.records.texts import Indexes, Texts
from maybeset.storage import system
from maybeset.storage.append import AppendFile
from maybeset.storage.shelves import pieces

# So that a billion of them add up within 64 bits.
MOST_COUNT = 10**9


def counts_in(values: Texts, field: str) -> Indexes:
    """Reads a count from each JSON value; a missing one is 1. Raises UnusableValueError."""
    given = np.flatnonzero(values.ends > values.starts)
    decoded, counts = decode_all(values.take(given)), np.ones(len(values), np.int64)
    if set(map(type, decoded)) == {int} and min(decoded) >= 0 and max(decoded) <= MOST_COUNT:
        counts[given] = decoded
        return counts
    for position, value in zip(given.tolist(), decoded, strict=True):
        try:
            # pandas makes floats of a column with gaps, and every cell of a CSV file is text.
            count = 1.0 if value in (None, "") or value != value else float(value)
        except (TypeError, ValueError, OverflowError):
            count = -1.0
        if isinstance(value, bool) or not (0 <= count <= MOST_COUNT and count.is_integer()):
            reason = f"{field!r} is {value!r:.60}, not a count from 0 to {MOST_COUNT:,}"
            raise UnusableValueError(position, f"{reason}; give --count-field another name")
        counts[position] = count
    return counts


class Clusters:
    """A file with two sums for each document's number: of the records that it stands for, itself
    included, and of their counts. A run that resumes finds it in its work folder."""

    def __init__(self, curation: Curation, work: Path) -> None:
        self._curation, self._path = curation, work / "clusters"

    def begin(self, stack: ExitStack) -> None:
        self._file = stack.enter_context(closing(AppendFile(self._path, 0)))

    def add(self, records: int, counts: Indexes | int) -> None:
        """Takes the next batch. A reference's records have the count 0, and stand for none."""
        sums = np.empty((records, 2), np.int64)
        sums[:, 0], sums[:, 1] = isinstance(counts, np.ndarray) or counts, counts
        self._file.append(sums.reshape(-1))

    def add_up(self, removals: npt.NDArray[Any]) -> None:
        """`removals` are the journal's, and name survivors."""
        if len(removals):
            sums = np.memmap(self._path, np.int64, "r+").reshape(-1, 2)
            for piece in pieces(len(removals)):
                rows = removals[piece][removals[piece]["cause"] >= 0]
                for column in sums.T:
                    np.add.at(column, rows["cause"], column[rows["number"]])
        system.sync_files([str(self._path)])

    def open(self, documents: int, references: int) -> None:
        """For `columns`. Of all the `documents`, that many at the start are `references`."""
        if not self._path.exists() or self._path.stat().st_size != 16 * documents:
            raise CorruptFileError(f"{self._path} is missing or cut")
        self._references = references
        self._sums = np.memmap(self._path, np.int64, "r").reshape(-1, 2) if documents else None

    def columns(self, first: int, verdict: Verdict) -> list[npt.NDArray[Any]]:
        """The values of `Curation.added` for the batch whose first record has that number."""
        numbers = np.arange(first, first + len(verdict.removed))
        survivors = np.where(verdict.removed & (verdict.causes >= 0), verdict.causes, numbers)
        sums = (
            np.zeros((0, 2), np.int64) if self._sums is None else np.asarray(self._sums)[survivors]
        )
        columns: list[npt.NDArray[Any]] = []
        if self._curation.annotate:
            columns += verdict.removed, survivors - self._references, sums[:, 0].copy()
        if self._curation.count_field:
            columns.append(np.where(verdict.removed, 0, sums[:, 1]))
        return columns
