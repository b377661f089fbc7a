"""What the report says about a step's removals, worked out from its journal by a worker."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np

from maybeset.corpus.report.cluster_sizes import ClusterCounter
from maybeset.corpus.report.samples import BINS, PAIRS, Document, Pair, Samples
from maybeset.corpus.state.documents import Documents
from maybeset.corpus.state.journal import Journal
from maybeset.corpus.verdicts import REMOVAL
from maybeset.execution.peers import Array


class Removals(NamedTuple):
    journal: Journal
    documents: Documents
    scratch: Path

    def _pieces(self, first: int, end: int) -> Iterator[Array]:
        return map(self.journal.with_survivors, self.journal.in_pieces("removals", first, end))

    def sample(
        self, shown: Samples, ranges: list[list[int]], kept: int, all_pairs: bool
    ) -> Samples:
        """Fills in the histogram, the pairs and the clusters, without the documents' texts.

        `ranges` give the run's documents, each a first number and a count, and `kept` of them stay.
        Unless `all_pairs` are wanted, a few equal pairs say as much as many.
        """
        histogram, least = np.zeros(BINS + 1, np.int64), np.empty(0, REMOVAL)
        with ExitStack() as stack:
            counter = ClusterCounter(self.scratch, stack)
            for piece in (
                own for first, count in ranges for own in self._pieces(first, first + count)
            ):
                scored = piece[~np.isnan(piece["similarity"])]
                bins = np.clip(scored["similarity"].astype(np.float64) * BINS + 1e-4, 0, BINS)
                histogram += np.bincount(bins.astype(np.int64), minlength=BINS + 1)
                scored = scored[scored["cause"] >= 0]
                counter.add(scored["cause"])
                least = np.concatenate([least, scored])
                least = least[np.argsort(least["similarity"], kind="stable")[:PAIRS]]
            shown.cluster_sizes, largest = counter.count(kept, ranges)
        if not all_pairs:
            least = least[: max(int(np.count_nonzero(least["similarity"] < 1)), 3)]
        shown.histogram = histogram.tolist()
        shown.pairs = [Pair(self._document(a), self._document(b), s) for a, b, s in least.tolist()]
        shown.largest = [(self._document(number), copies + 1) for number, copies in largest]
        return shown

    def _document(self, number: int) -> Document:
        names = self.documents.names(numbers := np.array([number]))
        name = json.loads(names.files[0]), int(names.rows[0]), names.ids[0].decode(errors="replace")
        is_reference = bool(self.documents.are_references(numbers)[0])
        return Document(int(self.documents.places(numbers)[0]), *name, is_reference)

    def by_cause(self, first: int, end: int) -> Counter[int]:
        """Counts those documents' removals by the ledger position of their cause's file, or -1."""
        lost = Counter[int]()
        for piece in self._pieces(first, end):
            places, counts = np.unique(self.documents.places(piece["cause"]), return_counts=True)
            lost.update(dict(zip(places.tolist(), counts.tolist(), strict=True)))
        return lost
