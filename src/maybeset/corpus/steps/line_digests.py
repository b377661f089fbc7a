"""What `paragraph` and `ngram` know of a batch, and the cuts that follow from what was seen."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from maybeset._native import lines as native
from maybeset.core.keys import Mask
from maybeset.corpus.rule_versions import RULES_VERSION
from maybeset.corpus.verdicts import Verdict
from maybeset.lsm.entries import Digests
from maybeset.records.texts import Texts

_LINE = np.dtype([("document", "u4"), ("number", "u4"), ("end", "u4"), ("joined", "u4")])
_DOCUMENT = np.dtype([("digests", "u4"), ("lines", "u4")])


class LineDigests(NamedTuple):
    """native/kernel/dedup/line_digests.hpp describes the fields."""

    digests: Digests
    uses: npt.NDArray[np.uint32]
    lines: npt.NDArray[Any]
    documents: npt.NDArray[Any]

    def of(self, live: Mask) -> tuple[Mask | slice, Digests]:
        """Which digests belong to the live documents, and those digests."""
        if not self.documents["digests"][~live].any():
            return slice(None), self.digests
        chosen = np.repeat(live, self.documents["digests"])
        # As single items, runs of them are copied at once.
        return chosen, self.digests.view("V16")[:, 0][chosen].view(np.uint64).reshape(-1, 2)

    def decide(
        self, chosen: Mask | slice, seen: Mask, live: Mask, threshold: float, verdict: Verdict
    ) -> None:
        """`seen` tells for each of the `chosen` digests whether an earlier document has it."""
        all_seen = np.zeros(len(self.digests), np.bool_)
        all_seen[chosen] = seen
        repeated = np.empty(len(self.lines), np.bool_)
        native.mark_repeated(self.lines, self.uses, all_seen, threshold, repeated)
        cut = np.flatnonzero(repeated)
        documents = self.lines["document"][cut]
        counts = np.bincount(documents, minlength=len(live))
        emptied = live & (counts > 0) & (counts == self.documents["lines"])
        verdict.removed |= emptied
        verdict.similarities[emptied] = np.nan
        edits = (live & ~emptied)[documents]
        verdict.cuts = np.empty((np.count_nonzero(edits), 2), np.int64)
        verdict.cuts[:, 0], verdict.cuts[:, 1] = documents[edits], self.lines["number"][cut[edits]]


@dataclass(frozen=True)
class LineDigester:
    secret: bytes
    ngram: int
    min_words: int
    code: bool
    rules_version: int = RULES_VERSION

    def __call__(self, texts: Texts) -> LineDigests:
        digests, uses, lines, documents = native.fingerprint(
            texts, self.secret, self.ngram, self.min_words, self.code, self.rules_version
        )
        return LineDigests(
            np.frombuffer(digests, np.uint64).reshape(-1, 2),
            np.frombuffer(uses, np.uint32),
            np.frombuffer(lines, _LINE),
            np.frombuffer(documents, _DOCUMENT),
        )
