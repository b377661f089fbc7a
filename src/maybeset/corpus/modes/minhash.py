"""The pure steps of `near`: signatures, their similarity, band keys, and the greedy choice.

native/kernel/minhash.hpp and bands.hpp explain the methods.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
import numpy.typing as npt

from maybeset._native import near as native
from maybeset.corpus.modes.base import NO_CAUSE
from maybeset.corpus.texts import Bytes, Indexes, Texts
from maybeset.keys import Mask

Words: TypeAlias = npt.NDArray[np.uint64]
Places: TypeAlias = npt.NDArray[Any]
Matches: TypeAlias = npt.NDArray[Any]

BINS = 1024
# One-byte minima of unrelated texts agree in this many bins.
CHANCE_AGREEMENTS = BINS // 256
LOWEST_THRESHOLD = 0.4
LEAST_WORDS = 20
# Each band costs a kept document one entry in the index.
MOST_BANDS = 24
# The most that a pair exactly at the threshold risks sharing no band.
MISS_RATE = 0.016
PATH_KEYS = 64
MOST_SIGNED = 12_000

PLACE = np.dtype([("key", "u8"), ("step", "u8")])
MATCH = np.dtype([("agreements", "i8"), ("number", "i8")])


def similarity(agreements: Indexes) -> npt.NDArray[np.float64]:
    """The estimate of Jaccard similarity. It is unbiased, and its standard error below 0.016."""
    return (agreements - CHANCE_AGREEMENTS) / (BINS - CHANCE_AGREEMENTS)


def agreements_needed(threshold: float) -> int:
    return int(np.searchsorted(similarity(np.arange(BINS + 1)), threshold))


def similarities(ones: Bytes, others: Bytes) -> npt.NDArray[np.float64]:
    """Of two arrays of signatures, row by row."""
    agreements = np.empty(len(ones), np.int64)
    native.count_agreements(ones, others, agreements)
    return similarity(agreements)


def no_matches(documents: int) -> Matches:
    return np.full(documents, np.array((0, NO_CAUSE), MATCH))


class Bands(NamedTuple):
    bands: int
    rows: int

    @classmethod
    def for_threshold(cls, threshold: float) -> Self:
        """The longest bands that still find a pair at the threshold."""
        if not LOWEST_THRESHOLD <= threshold <= 1:
            raise ValueError(f"threshold must be from {LOWEST_THRESHOLD} to 1, not {threshold}")
        shapes = (cls(min(MOST_BANDS, BINS // rows), rows) for rows in range(BINS, 0, -1))
        return next(shape for shape in shapes if shape.miss_rate(threshold) <= MISS_RATE)

    def miss_rate(self, jaccard: float) -> float:
        return math.pow(1 - jaccard**self.rows, self.bands)

    def start(self, keys: Words) -> Places:
        """The first place on each path: `bands` of them for each document, in one row."""
        places = np.zeros(keys.size, PLACE)
        places["key"] = keys.ravel()
        return places

    def advance(self, signatures: Bytes, places: Places, chosen: Indexes) -> Indexes:
        """Moves the chosen places to their next keys, and returns those whose paths go on."""
        native.advance(*self, signatures, chosen, places)
        return chosen[places["step"][chosen] < PATH_KEYS]

    def choose(
        self, signatures: Bytes, numbers: Indexes, needed: int, places: Places, best: Matches
    ) -> Mask:
        """Judges documents against each other, in order, and returns the kept ones.

        `places` are the first that no earlier document holds, and `best` the matches among those
        documents. Both are updated: the kept documents take the places where they end.
        """
        native.choose(*self, signatures, numbers, needed, places, best)
        kept: Mask = best["agreements"] < needed
        return kept


def key_digests(keys: Words) -> Words:
    """Band keys in the form that an index takes."""
    return np.column_stack([keys, keys * np.uint64(0x9E3779B97F4A7C15)])


class NearFingerprints(NamedTuple):
    is_long: Mask
    signatures: Bytes
    """A row of `BINS` for each long text."""
    keys: Words
    """A row for each long text: the first key of each band."""
    digests: Words
    """A row of two for each other text, which ignores case and spacing."""
    more: "Callable[[], NearFingerprints] | None" = None
    """If these are of a batch's first texts alone, it gives those of the next."""


class NearFingerprinter:
    def __init__(self, threshold: float, ngram: int = 5) -> None:
        self._bands, self._ngram = Bands.for_threshold(threshold), ngram

    def __call__(self, texts: Texts) -> NearFingerprints:
        return self._first(texts, len(texts))

    def in_parts(self, texts: Texts) -> NearFingerprints:
        """For a batch that may wait in memory: a signature can be 25 times the size of its text."""
        return self._first(texts, min(len(texts), MOST_SIGNED))

    def _first(self, texts: Texts, most: int) -> NearFingerprints:
        is_long = np.empty(len(texts), np.bool_)
        signatures = np.empty((most, BINS), np.uint8)
        keys = np.empty((most, self._bands.bands), np.uint64)
        digests = np.empty((len(texts), 2), np.uint64)
        taken = native.fingerprint(
            texts, self._ngram, LEAST_WORDS, *self._bands, is_long, signatures, keys, digests
        )
        signed = np.count_nonzero(is_long[:taken])
        more = (
            partial(self.in_parts, texts.take(slice(taken, None))) if taken < len(texts) else None
        )
        return NearFingerprints(
            is_long[:taken], signatures[:signed], keys[:signed], digests[: taken - signed], more
        )
