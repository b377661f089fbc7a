"""`--keep`: judges records in the order of their ranks, and gives the verdict in their own."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

from maybeset.corpus.judging import AllFingerprints, Judges
from maybeset.corpus.verdicts import NO_CAUSE, Case, Verdict
from maybeset.keys import Mask
from maybeset.records.texts import Bytes, Indexes
from maybeset.storage.shelves import RaggedShelf, Shelf, pieces

# Judged at once: so many that their fingerprints take an eighth of the memory, at 4 kB each.
_RECORD_BYTES, _MOST_AT_ONCE = 8 * 4096, 1 << 14


class Reordering:
    """Holds every record's fingerprints and rank in files in `folder`, until `stack` is closed."""

    def __init__(self, judges: Judges, highest: bool, folder: Path, stack: ExitStack) -> None:
        """With `highest`, the highest rank goes first. Missing ones go last either way."""
        self._judges, self._highest = judges, highest
        self._new_shelf: Callable[[], Shelf] = partial(Shelf, folder, stack)
        self._new_ragged: Callable[[], RaggedShelf] = partial(RaggedShelf, folder, stack)
        self._columns: list[RaggedShelf] = []
        self._ranks, self._indexes = self._new_shelf(), self._new_shelf()
        self._rank_shapes: list[tuple[int, ...]] = []
        self._count = 0

    def add(self, fingerprints: AllFingerprints, live: Mask, ranks: Bytes) -> None:
        """Takes the next batch. `ranks` are as `Ranker.of_values` gives them."""
        columns = self._judges.to_columns(fingerprints)
        self._columns = self._columns or [self._new_ragged() for _ in columns]
        for shelf, column in zip(self._columns, columns, strict=True):
            shelf.append(*column)
        self._ranks.append((ranks := ranks[live]).reshape(-1))
        self._rank_shapes.append(ranks.shape)
        self._indexes.append(self._count + np.flatnonzero(live))
        self._count += len(live)

    def judge(self, first: int, memory_bytes: int) -> Verdict:
        """On all the records, which are numbered from `first`. Its arrays are mapped files."""
        start = np.False_, np.int64(NO_CAUSE), np.float32(1)
        whole = Verdict(*(self._new_shelf().fill(self._count, value) for value in start))  # type: ignore[arg-type]
        keys = self._sorted_keys()
        for piece in pieces(len(keys), min(memory_bytes // _RECORD_BYTES + 1, _MOST_AT_ONCE)):
            indexes: Indexes = keys[piece, -8:].copy().view(">i8")[:, 0].astype(np.int64)
            found = self._judges.from_columns([shelf.take(indexes) for shelf in self._columns])
            verdict, live = Verdict.keeping(len(indexes)), np.ones(len(indexes), np.bool_)
            self._judges.judge([Case(found, live, first + indexes, verdict)])
            gone = indexes[verdict.removed]
            whole.removed[gone], whole.causes[gone] = True, verdict.causes[verdict.removed]
            whole.similarities[gone] = verdict.similarities[verdict.removed]
        return whole

    def _sorted_keys(self) -> Bytes:
        """A row for each live record: its rank, and then its index, which settles a tie."""
        width = max((shape[1] for shape in self._rank_shapes), default=1)
        shelf, ranks, indexes = self._new_shelf(), self._ranks.rows(), self._indexes.rows()
        for count, own_width in self._rank_shapes:
            keys = np.zeros((count, width + 8), np.uint8)
            keys[:, :own_width] = ranks[: count * own_width].reshape(count, own_width)
            if self._highest:
                keys[keys[:, 0] == 0, 1:width] ^= 0xFF
            keys[:, width:] = indexes[:count].astype(">i8").view(np.uint8).reshape(count, 8)
            shelf.append(keys)
            ranks, indexes = ranks[count * own_width :], indexes[count:]
        if len(rows := shelf.rows()):
            rows.view(f"S{width + 8}")[:, 0].sort()
        return rows
