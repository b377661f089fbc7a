"""`paragraph` and `ngram`: a block of lines goes if every line in it is a repeat.

A line is a repeat if earlier documents have enough of its digests: those of its n-grams or, if it
has none, the one of its bytes. native/kernel/blocks.hpp says which lines make a block.
"""

from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from maybeset._native import lines as native
from maybeset.corpus.modes.base import Verdict
from maybeset.corpus.modes.exact import xxh3_secret
from maybeset.corpus.modes.seen import Digests, SetJudge, Store
from maybeset.keys import Mask
from maybeset.records.texts import Texts

_LINE = np.dtype([("document", "u4"), ("number", "u4"), ("end", "u4"), ("joined", "u4")])
_DOCUMENT = np.dtype([("digests", "u4"), ("lines", "u4")])


class LineDigests(NamedTuple):
    """native/kernel/lines.hpp describes the fields."""

    digests: Digests
    uses: npt.NDArray[np.uint32]
    lines: npt.NDArray[Any]
    documents: npt.NDArray[Any]

    def of(self, live: Mask) -> tuple[Mask | slice, Digests]:
        """Which digests belong to the live documents, and those digests."""
        if live.all():
            return slice(None), self.digests
        chosen = np.repeat(live, self.documents["digests"])
        # As single items, runs of them are copied at once.
        return chosen, self.digests.view("V16")[:, 0][chosen].view(np.uint64).reshape(-1, 2)

    def decide(self, seen: Mask, live: Mask, threshold: float, verdict: Verdict) -> None:
        """`seen` tells for each digest whether an earlier document has it."""
        repeated = np.empty(len(self.lines), np.bool_)
        native.mark_repeated(self.lines, self.uses, seen, threshold, repeated)
        cut = self.lines[repeated & live[self.lines["document"]]]
        counts = np.bincount(cut["document"], minlength=len(live))
        emptied = (counts > 0) & (counts == self.documents["lines"])
        verdict.removed |= emptied
        verdict.similarities[emptied] = np.nan
        cut = cut[~emptied[cut["document"]]]
        verdict.cuts = np.column_stack([cut["document"], cut["number"]]).astype(np.int64)


class LineFingerprinter:
    def __init__(self, salt: bytes, ngram: int, min_words: int, code: bool) -> None:
        """An `ngram` of 0 is `paragraph`."""
        self._rules = xxh3_secret(salt), ngram, min_words, code

    def __call__(self, texts: Texts) -> LineDigests:
        digests, uses, lines, documents = native.fingerprint(texts, *self._rules)
        return LineDigests(
            np.frombuffer(digests, np.uint64).reshape(-1, 2),
            np.frombuffer(uses, np.uint32),
            np.frombuffer(lines, _LINE),
            np.frombuffer(documents, _DOCUMENT),
        )


class LineJudge(SetJudge):
    def __init__(self, store: Store, threshold: float) -> None:
        super().__init__(store.open_set())
        self._threshold = threshold

    def judge(self, fingerprints: LineDigests, live: Mask, first: int, verdict: Verdict) -> None:
        chosen, digests = fingerprints.of(live)
        seen = np.zeros(len(fingerprints.digests), np.bool_)
        seen[chosen] = ~self._seen.add_many(digests)
        fingerprints.decide(seen, live, self._threshold, verdict)

    def remember(self, fingerprints: LineDigests, live: Mask, first: int) -> None:
        self._seen.add_many(fingerprints.of(live)[1])
