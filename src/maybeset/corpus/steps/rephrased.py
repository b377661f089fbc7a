"""`decontaminate --rephrased`: finds the passages that ask a benchmark's question in other words.

A rephrasing keeps most of a question's names, numbers and rare words, close together and mostly in
order. Native code finds and measures such passages, and the rule here says which of them match.
docs/rephrased.md states it. Its constants were fitted on half of the `quality` suite's rephrasings.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

import numpy as np
import numpy.typing as npt

from maybeset._native import rephrased as native
from maybeset.core.keys import Mask
from maybeset.corpus.steps.benchmarks import Item
from maybeset.corpus.steps.rephrased_index import Question, build_index
from maybeset.records.texts import Texts

# `Passage` in native/kernel/dedup/rephrased.hpp explains the fields.
_PASSAGE = np.dtype(
    [(name, "i8") for name in ("document", "view", "start", "end", "document_words")]
    + [(name, "f4") for name in ("word_weight", "number_weight")]
    + [(name, "i4") for name in ("words", "numbers", "other_numbers", "length", "hits", "in_order")]
)


class Rephrasing(NamedTuple):
    """A passage of a document that asks an item's question in other words."""

    document: int
    item: int
    start: int
    """Where the passage starts in the document, in bytes."""
    end: int
    overlap: float
    """The share of the question's terms that the passage holds, by weight."""


class RephrasingFinder:
    """Finds rephrasings of some questions. It can be pickled, and called from many threads."""

    def __init__(self, questions: Iterable[Question]) -> None:
        self._index = build_index(questions)

    @classmethod
    def of_items(cls, items: Iterable[Item]) -> Self:
        """Returns a finder whose item numbers are the positions in `items`."""
        return cls(
            Question(item.question.encode(), item.answer.encode() if item.options else b"")
            for item in items
        )

    def __call__(self, texts: Texts) -> Iterator[Rephrasing]:
        """Yields one passage for each text and each item that it rephrases, a text's best first."""
        index = self._index
        passages = np.frombuffer(native.passages(texts, *index.tables), _PASSAGE)
        scores = self._scores(passages)
        matching = _is_match(passages, scores)
        passages, scores = passages[matching], scores[matching]
        passages = passages[np.lexsort((-scores, passages["document"]))]
        views = passages["view"]
        held = passages["word_weight"] + passages["number_weight"]
        overlaps = np.minimum(held / (index.word_weights[views] + index.number_weights[views]), 1)
        columns = passages["document"], index.items[views], passages["start"], passages["end"]
        named = set()
        for found in map(Rephrasing, *(column.tolist() for column in (*columns, overlaps))):
            if (found.document, found.item) not in named:
                named.add((found.document, found.item))
                yield found

    def _scores(self, passages: npt.NDArray[np.void]) -> npt.NDArray[np.float64]:
        views, shared = passages["view"], passages["words"] + passages["numbers"]
        missing_weight = self._index.word_weights[views] - passages["word_weight"]
        missing_numbers = self._index.number_counts[views] - passages["numbers"]
        scores: npt.NDArray[np.float64] = (
            passages["word_weight"]
            - 0.25 * missing_weight
            + np.minimum(passages["number_weight"], 2.5)
            - 0.5 * np.minimum(missing_numbers, 3)
            - 0.5 * np.minimum(passages["other_numbers"], 3)
            + 1.25 * shared / passages["length"]
            + passages["in_order"] / shared
        )
        return scores


def _is_match(passages: npt.NDArray[np.void], scores: npt.NDArray[np.float64]) -> Mask:
    shared = passages["words"] + passages["numbers"]
    # Among the many passages of a long document, a few shared terms are likelier to be chance.
    has_many = (passages["words"] >= 9) | ((passages["numbers"] >= 2) & (shared >= 7))
    is_short = (passages["document_words"] <= 80) & (shared >= 4)
    least_scores = np.where(is_short, 4.0, np.where(has_many, 4.5, np.inf))
    matching: Mask = (scores >= least_scores) & (shared >= 0.25 * passages["length"])
    return matching
