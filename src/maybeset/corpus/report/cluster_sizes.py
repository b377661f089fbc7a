"""Counts a run's clusters exactly, in a few MB. A cluster is a kept document and its copies."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from maybeset.corpus.totals import ClusterSize
from maybeset.records.texts import Indexes
from maybeset.storage.append import AppendFile

LARGEST = 10
PIECE = 1 << 18
"""Causes are sorted this many at a time, and counted for this many document numbers at a time."""

# The greatest size of each bin: 1, 2, 3, 4, 8, 16 and so on.
_MOSTS = np.array([1, 2, 3, *(1 << power for power in range(2, 62))])


class ClusterCounter:
    """`add` takes the causes of the run's removals, and then `count` is called once."""

    def __init__(self, scratch: Path, stack: ExitStack) -> None:
        self._path, self._stack = scratch / "causes", stack
        self._waiting: Indexes = np.empty(0, np.int64)
        self._file: AppendFile | None = None

    def add(self, causes: Indexes) -> None:
        self._waiting = np.concatenate([self._waiting, causes])
        while len(self._waiting) >= PIECE:
            if not self._file:
                self._stack.callback(self._path.unlink, missing_ok=True)
                self._file = self._stack.enter_context(closing(AppendFile(self._path, 0)))
            self._file.append(np.sort(self._waiting[:PIECE]))
            self._waiting = self._waiting[PIECE:]

    def _copies(self) -> Iterator[tuple[Indexes, Indexes]]:
        """The numbers of the documents that have copies, ascending, and how many each has."""
        stored = self._file.view(np.int64).reshape(-1, PIECE) if self._file else ()
        pieces = [*stored, np.sort(self._waiting)]
        while pieces := [piece for piece in pieces if len(piece)]:
            first = min(int(piece[0]) for piece in pieces)
            ends = [int(piece.searchsorted(first + PIECE)) for piece in pieces]
            taken = [piece[:end] for piece, end in zip(pieces, ends, strict=True) if end]
            copies = np.zeros(max(int(piece[-1]) for piece in taken) - first + 1, np.int64)
            for piece in taken:
                np.add.at(copies, piece - first, 1)
            yield first + (found := np.flatnonzero(copies)), copies[found]
            pieces = [piece[end:] for piece, end in zip(pieces, ends, strict=True)]

    def count(
        self, kept: int, ranges: list[list[int]]
    ) -> tuple[list[ClusterSize], list[tuple[int, int]]]:
        """The bins up to the last that is not empty, none if there are no copies; and for each of
        the largest clusters, its document's number and its copies.

        `ranges` give the run's own documents, each a first number and a count. `kept` of them stay.
        """
        edges = np.array([(first, first + count) for first, count in sorted(ranges)]).ravel()
        clusters, removed = np.zeros((2, len(_MOSTS)), np.int64)
        largest, clusters[0] = np.empty((0, 2), np.int64), kept
        for numbers, copies in self._copies():
            bins = _MOSTS.searchsorted(copies + 1)
            np.add.at(clusters, bins, 1)
            np.add.at(removed, bins, copies)
            clusters[0] -= np.count_nonzero(edges.searchsorted(numbers, "right") % 2)
            rivals = copies > (largest[-1, 1] if len(largest) == LARGEST else 0)
            largest = np.concatenate([largest, np.column_stack([numbers[rivals], copies[rivals]])])
            largest = largest[np.argsort(-largest[:, 1], kind="stable")[:LARGEST]]
        sizes = [
            ClusterSize(
                least=int(_MOSTS[at - 1]) + 1 if at else 1,
                most=int(_MOSTS[at]),
                clusters=int(clusters[at]),
                removed=int(removed[at]),
            )
            for at in range(len(np.trim_zeros(removed, "b")))
        ]
        return sizes, [(number, copies) for number, copies in largest.tolist()]
