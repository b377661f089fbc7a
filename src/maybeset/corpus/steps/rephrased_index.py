"""Builds the tables by which `--rephrased` looks for the benchmarks' questions.

A *term* is the stem of a content word, or a number. A *view* is a text by which an item is looked
for. native/kernel/dedup/rephrased.hpp reads the tables.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import numpy.typing as npt

from maybeset._native import rephrased as native
from maybeset.core.keys import Mask
from maybeset.corpus.steps.common_words import HIGHEST_WEIGHTS
from maybeset.records.texts import Indexes, Texts

# Text that more different questions share is a template, as in
# native/kernel/dedup/benchmark_items.hpp.
MOST_SHARERS = 10
# A longer view is cut to its last terms, where a question about a passage stands.
MOST_VIEW_TERMS = 255
# A view has up to 2 ** ANCHOR_BITS anchors. A term that weighs less is in too many views to be one.
ANCHOR_BITS, LEAST_ANCHOR_WEIGHT = 4, 0.4
# A view is compared where this share of its anchors stand together, and this many at least.
LEAST_ANCHOR_SHARE, LEAST_ANCHORS = 0.3, 3
# A passage must hold this share of a view's weight. Below that weight, no score would suffice.
LEAST_OVERLAP, LEAST_WEIGHT = 0.45, 1.75
# A view with fewer words could be told from other text by its numbers alone.
LEAST_WORDS = 3
# The rule was fitted on this many questions. Fewer are weighed as if others made up the number.
USUAL_QUESTIONS = 2000

_ABOVE_ALL_TERMS = ~np.uint64(0)
_VIEW = np.dtype(
    [
        ("start", "u4"),
        ("end", "u4"),
        ("reach", "u4"),
        ("least_anchors", "u4"),
        ("least_weight", "f4"),
    ]
)


class Question(NamedTuple):
    """All that `--rephrased` needs of an item."""

    text: bytes
    right_option: bytes = b""
    """The text of the right answer, if the item has options."""


class Tables(NamedTuple):
    """The members of `ViewTables` in native/kernel/dedup/rephrased.hpp, which explains them."""

    terms: npt.NDArray[np.uint64]
    directory: npt.NDArray[np.uint32]
    weights: npt.NDArray[np.float32]
    posting_starts: npt.NDArray[np.uint32]
    postings: npt.NDArray[np.uint32]
    views: npt.NDArray[np.void]
    view_terms: npt.NDArray[np.uint32]


class Index(NamedTuple):
    """The tables, and for each view its item and what a passage could share with it at most."""

    tables: Tables
    items: Indexes
    word_weights: npt.NDArray[np.float64]
    number_weights: npt.NDArray[np.float64]
    number_counts: Indexes


class _Terms(NamedTuple):
    """The terms of many texts, one text after another."""

    terms: npt.NDArray[np.uint64]
    owners: Indexes
    """For each term, the index of its text."""

    @classmethod
    def read(cls, texts: Sequence[bytes]) -> Self:
        counts = np.empty(len(texts), np.int64)
        terms = np.frombuffer(native.terms(Texts.from_list(texts), counts), np.uint64)
        return cls(terms, np.repeat(np.arange(len(texts)), counts))

    @property
    def is_number(self) -> Mask:
        return (self.terms & np.uint64(1)).astype(np.bool_)

    def only(self, chosen: Mask | Indexes) -> Self:
        return type(self)(self.terms[chosen], self.owners[chosen])

    def distinct(self) -> Self:
        """Keeps the first occurrence of each term in each text."""
        pairs = self.terms + self.owners.astype(np.uint64) * np.uint64(2)
        return self.only(np.sort(np.unique(pairs, return_index=True)[1]))

    def windows(self, length: int) -> tuple[Self, Indexes]:
        """Returns a hash of each run of `length` terms within a text, and where each run starts."""
        starts = np.flatnonzero(self.owners[length - 1 :] == self.owners[: 1 - length])
        hashes = np.zeros(len(starts), np.uint64)
        for offset in range(length):
            hashes = hashes * np.uint64(0x9E3779B97F4A7C15) + self.terms[starts + offset]
        return type(self)(hashes, self.owners[starts]), starts

    def text_counts(self, terms: npt.NDArray[np.uint64]) -> Indexes:
        """Returns for each of `terms` the number of texts that have it."""
        held = np.sort(self.distinct().terms)
        return np.searchsorted(held, terms, "right") - np.searchsorted(held, terms, "left")


def build_index(questions: Iterable[Question]) -> Index:
    """Indexes the questions, which are numbered from 0. Of equal ones, the first stands for all."""
    first_items: dict[bytes, int] = {}
    last_lines: dict[bytes, int] = {}
    for item, (text, right_option) in enumerate(questions):
        first_items.setdefault(text, item)
        if right_option:
            last_line = text.rstrip().rpartition(b"\n")[2]
            last_lines.setdefault(last_line + b"\n" + right_option, item)
            if last_line != text:
                last_lines.setdefault(last_line, item)
    items = np.array([*first_items.values(), *last_lines.values()], np.int64)
    read = _Terms.read([*first_items, *last_lines])
    asked = read.only(read.owners < len(first_items))

    views = _last_terms(read.only(~_in_template(read, asked)))
    lengths = np.bincount(views.owners, minlength=len(items))
    views = views.distinct()
    words = np.bincount(views.owners, ~views.is_number)
    views = views.only(words[views.owners] >= LEAST_WORDS)

    terms = np.unique(np.append(views.terms, _ABOVE_ALL_TERMS))
    weights = _weights(terms, asked, len(first_items))
    return _tabulated(views, items, lengths, terms, weights)


def _tabulated(
    views: _Terms,
    items: Indexes,
    lengths: Indexes,
    terms: npt.NDArray[np.uint64],
    weights: npt.NDArray[np.float32],
) -> Index:
    """`items` and `lengths`, in terms with repeats, are of each view, and `weights` of `terms`."""

    def sums(values: npt.NDArray[Any]) -> npt.NDArray[np.float64]:
        return np.bincount(views.owners, values, len(items)).astype(np.float64)

    ids = np.searchsorted(terms, views.terms)
    sizes = np.bincount(views.owners, minlength=len(items))
    rows = np.zeros(len(items), _VIEW)
    rows["end"] = np.cumsum(sizes)
    rows["start"] = rows["end"] - sizes
    rows["reach"] = 1.5 * lengths + 8
    rows["least_weight"] = np.maximum(LEAST_OVERLAP * sums(weights[ids]), LEAST_WEIGHT)

    # Sorting by view first leaves each view's terms in its own part of the array.
    heaviest_first = ids[np.lexsort((-weights[ids], views.owners))]
    ranks = np.arange(len(ids)) - rows["start"][views.owners]
    is_anchor = (ranks < 1 << ANCHOR_BITS) & (weights[heaviest_first] >= LEAST_ANCHOR_WEIGHT)
    rows["least_anchors"] = np.maximum(np.ceil(LEAST_ANCHOR_SHARE * sums(is_anchor)), LEAST_ANCHORS)
    anchors = heaviest_first[is_anchor]
    postings = (views.owners << ANCHOR_BITS | ranks)[is_anchor][np.argsort(anchors, kind="stable")]

    bits = len(terms).bit_length() + 2
    lowest_terms = np.arange(1 << bits, dtype=np.uint64) << np.uint64(64 - bits)
    tables = Tables(
        terms=terms,
        directory=np.searchsorted(terms, lowest_terms).astype(np.uint32),
        weights=weights,
        posting_starts=np.bincount(anchors + 1, minlength=len(terms) + 1).cumsum(dtype=np.uint32),
        postings=postings.astype(np.uint32),
        views=rows,
        view_terms=ids.astype(np.uint32),
    )
    return Index(
        tables,
        items,
        word_weights=sums(weights[ids] * ~views.is_number),
        number_weights=sums(weights[ids] * views.is_number),
        number_counts=sums(views.is_number).astype(np.int64),
    )


def _last_terms(views: _Terms) -> _Terms:
    """Cuts each view to its last MOST_VIEW_TERMS terms."""
    ends = np.cumsum(np.bincount(views.owners))
    return views.only(ends[views.owners] - np.arange(len(views.owners)) <= MOST_VIEW_TERMS)


def _in_template(views: _Terms, questions: _Terms) -> Mask:
    """Tells for each term of the views whether it lies in text that many questions share.

    That is a run of three words, whatever numbers stand between them, or a run of any four terms.
    """
    shared = np.zeros(len(views.terms), np.bool_)
    for length, numbers_count in (3, False), (4, True):
        counted = np.flatnonzero(~views.is_number | numbers_count)
        windows, starts = views.only(counted).windows(length)
        asked, _ = questions.only(~questions.is_number | numbers_count).windows(length)
        starts = starts[asked.text_counts(windows.terms) > MOST_SHARERS]
        shared[counted[starts[:, None] + np.arange(length)]] = True
    return shared


def _weights(
    terms: npt.NDArray[np.uint64], questions: _Terms, count: int
) -> npt.NDArray[np.float32]:
    """Weighs each term from 1, if one of the `count` questions has it, to nearly 0 if all do.

    That is its inverse document frequency, times the share of the questions that lack it. Few
    questions cannot tell which words are common, so those of a list have a highest weight.
    """
    having = np.maximum(questions.text_counts(terms), 1)
    rarities = 1 - np.log(having) / np.log(max(count, USUAL_QUESTIONS))
    weights = np.array(rarities * (1 - (having - 1) / max(count, 1)), np.float32)
    for words, highest in HIGHEST_WEIGHTS:
        listed = np.isin(terms, _Terms.read([words.encode()]).terms)
        weights[listed] = np.minimum(weights[listed], highest)
    return weights
