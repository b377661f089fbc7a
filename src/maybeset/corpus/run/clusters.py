"""`--annotate` and `--count-field`: how many records each survivor stands for."""

from collections.abc import Sequence

import numpy as np

from maybeset.corpus.job import Job
from maybeset.corpus.run.reading import Piece
from maybeset.corpus.state.documents import Documents
from maybeset.corpus.state.journal import Journal, NumberedRows
from maybeset.corpus.state.stores import Stores
from maybeset.corpus.verdicts import UnusableValueError
from maybeset.execution.peers import Array
from maybeset.execution.spread_array import SpreadArray
from maybeset.records.extras import decode_all
from maybeset.records.texts import Indexes, Texts
from maybeset.storage.shelves import PIECE_ROWS

# So that a billion of them add up within 64 bits.
MOST_COUNT = 10**9
_COUNT = np.dtype([("number", "<i8"), ("count", "<i8")])


def counts_in(values: Texts, field: str, first: int) -> Indexes:
    """Reads a count from each JSON value; a missing one is 1. Raises UnusableValueError with the
    number of the record, which is `first` for the first."""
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
            raise UnusableValueError(first + position, f"{reason}; give --count-field another name")
        counts[position] = count
    return counts


class Clusters:
    """Works out two sums for each document from the steps' journals: of the records that it stands
    for, itself included, and of their counts. Only `columns` is not collective."""

    def __init__(self, job: Job, stores: Stores, documents: Documents) -> None:
        self._options, self._stores = job.options, stores
        self._counts = NumberedRows("counts", {"counts": _COUNT}, stores, documents)
        """The counts other than 1 that the records came with."""

    def note_counts(self, pieces: Sequence[Piece]) -> None:
        """For the first pass. Raises UnusableValueError."""
        rows = [np.empty((0, 2), np.int64)]
        for piece in pieces if (field := self._options.count_field) else ():
            assert field and piece.first is not None
            counts = counts_in(piece.added[-1], field, piece.first)
            others = np.flatnonzero(counts != 1)
            rows.append(np.column_stack([piece.first + others, counts[others]]))
        self._counts.append("counts", np.concatenate(rows).view(_COUNT)[:, 0])

    def add_up(self, journals: Sequence[Journal], references: int, documents: int) -> None:
        """Of all the `documents`, the first are the records of `references`, which stand for
        none."""
        stores, peers = self._stores, self._stores.peers
        self._references, ones = references, np.ones(2, np.int64)
        self._sums = sums = SpreadArray(documents, ones, peers, stores.scratch, stores.stack)
        own_ranges = [
            (start, min(start + PIECE_ROWS, documents))
            for start in range(peers.rank * PIECE_ROWS, documents, peers.size * PIECE_ROWS)
        ]
        for start, end in own_ranges:
            numbers = np.arange(start, min(end, references))
            sums.put(numbers, np.zeros((len(numbers), 2), np.int64))
            rows = self._counts.between("counts", start, end)
            sums.put(rows["number"], np.column_stack([np.ones_like(rows["count"]), rows["count"]]))
        for journal in journals:
            peers.wait_for_all()
            for start, end in own_ranges:
                rows = journal.with_survivors(journal.between("removals", start, end))
                rows = rows[rows["cause"] >= 0]
                sums.add(rows["cause"], sums.take(rows["number"]))
        peers.wait_for_all()

    def columns(self, piece: Piece) -> list[Array]:
        """Returns the values of the added fields. The verdicts' causes must be survivors."""
        assert piece.first is not None
        numbers = np.arange(piece.first, piece.first + piece.records)
        if not self._options.annotate:
            return [self._sums.take(numbers)[:, 1].copy()]
        verdict = piece.verdicts[0]
        survivors = np.where(verdict.removed & (verdict.causes >= 0), verdict.causes, numbers)
        sums = self._sums.take(survivors)
        counts = [np.where(verdict.removed, 0, sums[:, 1])] * bool(self._options.count_field)
        return [verdict.removed, survivors - self._references, sums[:, 0].copy(), *counts]
