"""`near`: a document goes if each of its parts matches that part of one earlier, kept document.

A long part matches by the threshold, and a short one by its digest.
"""

from dataclasses import dataclass
from typing import Any

from maybeset.corpus.state.stores import Stores
from maybeset.corpus.steps.exact import EXACT_SHARE, exact_stage
from maybeset.corpus.steps.minhash import LOWEST_THRESHOLD, NearFingerprinter
from maybeset.corpus.steps.near_judge import NearJudge
from maybeset.corpus.steps.step import Stage, WholeRecordStep, checked_ngram, checked_share
from maybeset.records.contract import Purpose


@dataclass(frozen=True, kw_only=True)
class Near(WholeRecordStep):
    """Removes each record that equals a kept one, or is as similar to it as the threshold.

    Args:
        threshold: The share of their n-grams that two documents must have in common.
        ngram: The words in an n-gram.

    Raises:
        ValueError: An option is out of range.
    """

    mode = "near"
    threshold: float = 0.8
    ngram: int = 5

    def __post_init__(self) -> None:
        super().__post_init__()
        threshold = checked_share("threshold", self.threshold, LOWEST_THRESHOLD)
        self._set(threshold=threshold, ngram=checked_ngram(self.ngram))

    @property
    def purpose(self) -> Purpose:
        return Purpose.DIALOGUE if self.rules_version == 1 else Purpose.PARTS

    @property
    def compared_words(self) -> int:
        return self.ngram

    def open(self, stores: Stores) -> list[Stage[Any]]:
        fingerprinter = NearFingerprinter(self.threshold, self.ngram, self.rules_version)
        exact, judge = (
            exact_stage(stores, EXACT_SHARE),
            NearJudge(stores, 1 - EXACT_SHARE, fingerprinter),
        )
        return [exact, Stage(fingerprinter.first_part, judge.judge, learn=judge.learn)]
