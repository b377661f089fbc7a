"""`paragraph --min-count`: a line is a repeat only if enough documents hold it, later ones too."""

import pickle
import tempfile
from collections.abc import Iterator, Sequence

import numpy as np

from maybeset.corpus.modes.line_digests import LineDigests
from maybeset.corpus.modes.stores import Stores
from maybeset.corpus.verdicts import Case, Verdict
from maybeset.storage.shelves import Shelf, pieces


class LineCounter:
    """A judge that gives its verdicts only after the last document, from `conclude`.

    Every document's digests are numbered in one sequence, and a line is known by the number of its
    first one. All that grows with the input is in files, but for `share` of the memory.
    """

    def __init__(self, stores: Stores, share: float, min_count: int) -> None:
        self._stores, self._min_count = stores, min_count
        self._index = stores.temporary().index("lines", share, 0, values=True)
        self._firsts = Shelf(stores.scratch, stores.stack)
        """For each digest, the number of the first that equals it."""
        self._waiting = stores.stack.enter_context(tempfile.TemporaryFile(dir=stores.scratch))  # noqa: SIM115
        self._waiting_cases = 0

    def judge(self, cases: Sequence[Case[LineDigests]]) -> None:
        batches = [case.fingerprints.of(case.live) for case in cases]
        bounds = np.cumsum([self._firsts.count, *(len(digests) for _, digests in batches)]).tolist()
        numbers = list(map(np.arange, bounds[:-1], bounds[1:]))
        firsts = self._index.setdefault_batches([digests for _, digests in batches], numbers)
        for case, (chosen, _), own in zip(cases, batches, firsts, strict=True):
            place = slice(self._firsts.count, self._firsts.count + len(own))
            self._firsts.append(own)
            if len(case.live) and not case.is_reference:
                # Deciding needs only to know how many digests there are.
                lines = case.fingerprints._replace(digests=case.fingerprints.digests[:, :0])
                waiting = int(case.numbers[0]), lines, chosen, place, case.live, case.verdict
                pickle.dump(waiting, self._waiting)
                self._waiting_cases += 1

    def conclude(self) -> Iterator[tuple[int, Verdict]]:
        firsts = self._firsts.rows().astype(np.int64, copy=False)
        holders = Shelf(self._stores.scratch, self._stores.stack).fill(len(firsts), np.int64(0))
        for piece in pieces(len(firsts)):
            np.add.at(holders, firsts[piece], 1)
        self._waiting.seek(0)
        for _ in range(self._waiting_cases):
            first, lines, chosen, place, live, verdict = pickle.load(self._waiting)
            is_later = firsts[place] != np.arange(place.start, place.stop)
            is_common = holders[firsts[place]] >= self._min_count
            lines.decide(chosen, is_later & is_common, live, 1.0, verdict)
            yield first, verdict
