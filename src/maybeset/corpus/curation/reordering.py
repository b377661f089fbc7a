"""`--keep`: judges records in the order of their ranks, and gives the verdict in their own."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

from maybeset.corpus.curation.ranks import Ranking
from maybeset.corpus.judging import AllFingerprints, Judges
from maybeset.corpus.verdicts import NO_CAUSE, Case, Verdict
from maybeset.keys import Mask
from maybeset.storage.shelves import RaggedShelf, Shelf

# Judged at once: so many that their fingerprints take an eighth of the memory, at 4 kB each.
_RECORD_BYTES, _MOST_AT_ONCE = 8 * 4096, 1 << 14


class Reordering:
    """Holds every record's fingerprints in files in `folder`, until `stack` is closed."""

    def __init__(self, judges: Judges, folder: Path, stack: ExitStack) -> None:
        self._judges = judges
        self._new_shelf: Callable[[], Shelf] = partial(Shelf, folder, stack)
        self._new_ragged: Callable[[], RaggedShelf] = partial(RaggedShelf, folder, stack)
        self._columns: list[RaggedShelf] = []
        self._count = 0

    def add(self, fingerprints: AllFingerprints, live: Mask) -> None:
        """Takes the next batch."""
        columns = self._judges.to_columns(fingerprints)
        self._columns = self._columns or [self._new_ragged() for _ in columns]
        for shelf, column in zip(self._columns, columns, strict=True):
            shelf.append(*column)
        self._count += len(live)

    def judge(self, ranking: Ranking, first: int, memory_bytes: int) -> Verdict:
        """On all the records, which are numbered from `first`. Its arrays are mapped files."""
        start = np.False_, np.int64(NO_CAUSE), np.float32(1)
        whole = Verdict(*(self._new_shelf().fill(self._count, value) for value in start))  # type: ignore[arg-type]
        for indexes in ranking.best_first(min(memory_bytes // _RECORD_BYTES + 1, _MOST_AT_ONCE)):
            found = self._judges.from_columns([shelf.take(indexes) for shelf in self._columns])
            verdict, live = Verdict.keeping(len(indexes)), np.ones(len(indexes), np.bool_)
            self._judges.judge([Case(found, live, first + indexes, verdict)])
            gone = indexes[verdict.removed]
            whole.removed[gone], whole.causes[gone] = True, verdict.causes[verdict.removed]
            whole.similarities[gone] = verdict.similarities[verdict.removed]
        return whole
