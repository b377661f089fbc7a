"""`paragraph --min-count`: a line is a repeat only if enough documents hold it, later ones too."""

import pickle
import tempfile
from collections.abc import Sequence

import numpy as np

from maybeset.core.keys import Mask
from maybeset.corpus.state.stores import Stores
from maybeset.corpus.steps.line_digests import LineDigests
from maybeset.corpus.steps.step import ReferenceSet, Verdicts
from maybeset.corpus.verdicts import NO_CAUSE, REFERENCES, Case, Verdict
from maybeset.execution.spread_array import SpreadArray
from maybeset.storage.shelves import Shelf, pieces


class LineCounter:
    """Judges documents only after the last one, in `conclude`. All its methods are collective.

    Every document's digests are numbered in one sequence, and a line is known by the number of its
    first one. All that grows with the input is in files, but for `share` of the memory.
    """

    def __init__(
        self,
        stores: Stores,
        share: float,
        min_count: int,
        references: ReferenceSet[LineDigests] | None,
    ) -> None:
        self._stores, self._min_count, self._references = stores, min_count, references
        self._index, self._digests = stores.temporary().index("lines", share, 0, values=True), 0
        self._firsts = Shelf(stores.scratch, stores.stack)
        """For each of this worker's digests, the number of the first that equals it."""
        self._waiting = stores.stack.enter_context(tempfile.TemporaryFile(dir=stores.scratch))  # noqa: SIM115

    def learn(self, cases: Sequence[Case[LineDigests]]) -> list[tuple[Mask | slice, slice, Mask]]:
        """Counts the lines. Returns for each case which of its digests count, where their `_firsts`
        are, and which of them are not the first."""
        batches = [case.fingerprints.of(case.live) for case in cases]
        sizes = [len(digests) for _, digests in batches]
        before, added = self._stores.peers.count_before(sum(sizes))
        bounds = np.cumsum([self._digests + before, *sizes]).tolist()
        numbers, self._digests = list(map(np.arange, bounds, bounds[1:])), self._digests + added
        firsts = self._index.setdefault_batches([digests for _, digests in batches], numbers)
        counted = []
        for (chosen, _), own_firsts, own in zip(batches, firsts, numbers, strict=True):
            start = self._firsts.count
            self._firsts.append(own_firsts)
            counted.append((chosen, slice(start, self._firsts.count), own_firsts != own))
        return counted

    def judge(self, cases: Sequence[Case[LineDigests]]) -> None:
        known = self._references.would_remove(cases) if self._references else [False] * len(cases)
        for case, counted, is_known in zip(cases, self.learn(cases), known, strict=True):
            if len(case.live):
                # Deciding needs only to know how many digests there are.
                lines = case.fingerprints._replace(digests=case.fingerprints.digests[:, :0])
                pickle.dump((lines, *counted, is_known, case.live, case.verdict), self._waiting)

    def conclude(self) -> Verdicts:
        stores, firsts = self._stores, self._firsts.rows().astype(np.int64, copy=False)
        holders = SpreadArray(
            self._digests, np.array(0), stores.peers, stores.scratch, stores.stack
        )
        for piece in pieces(len(firsts)):
            holders.add(firsts[piece], np.ones_like(firsts[piece]))
        stores.peers.wait_for_all()
        self._waiting.seek(0)

        def next_verdict(first: int, records: int) -> Verdict:
            lines, chosen, place, is_later, is_known, live, stored = pickle.load(self._waiting)
            verdict: Verdict = stored
            is_common = holders.take(firsts[place]) >= self._min_count
            lines.decide(chosen, is_later & is_common, live, 1.0, verdict)
            verdict.causes[verdict.removed & is_known & (verdict.causes == NO_CAUSE)] = REFERENCES
            return verdict

        return next_verdict
