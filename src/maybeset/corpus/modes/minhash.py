"""The pure steps of `near`: signatures, their similarity, band keys, and the greedy choice.

native/kernel/minhash.hpp and bands.hpp explain the methods.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
import numpy.typing as npt

from maybeset._native import near as native
from maybeset.corpus.rule_versions import RULES_VERSION
from maybeset.corpus.verdicts import NO_CAUSE
from maybeset.keys import Mask
from maybeset.records.texts import Bytes, Indexes, Texts

Words: TypeAlias = npt.NDArray[np.uint64]
Places: TypeAlias = npt.NDArray[Any]
Matches: TypeAlias = npt.NDArray[Any]

BINS = 1024
# One-byte minima of unrelated texts agree in this many bins.
CHANCE_AGREEMENTS = BINS // 256
LOWEST_THRESHOLD = 0.4
# A text is short, and has no signature, under this many times `ngram` words.
LEAST_NGRAMS = 4
_LEAST_WORDS_IN_VERSION_1 = 20
# Each band costs a kept document one entry in the index.
MOST_BANDS = 24
# The most that a pair exactly at the threshold risks sharing no band.
MISS_RATE = 0.016
PATH_KEYS = 64
MOST_SIGNED = 12_000
# native/kernel/parts.hpp agrees.
_MOST_PARTS = 255

PLACE = np.dtype([("key", "u8"), ("step", "u8")])
MATCH = np.dtype([("agreements", "i8"), ("number", "i8")])


def similarity(agreements: Indexes) -> npt.NDArray[np.float64]:
    """The estimate of Jaccard similarity. It is unbiased, and its standard error below 0.016."""
    return (agreements - CHANCE_AGREEMENTS) / (BINS - CHANCE_AGREEMENTS)


def agreements_needed(threshold: float) -> int:
    return int(np.searchsorted(similarity(np.arange(BINS + 1)), threshold))


def similarities(ones: Bytes, others: Bytes) -> npt.NDArray[np.float64]:
    """Of two arrays of documents' signatures, row by row: that of the least similar part."""
    agreements = np.empty(ones.size // BINS, np.int64)
    native.count_agreements(ones, others, agreements)
    return similarity(agreements.reshape(len(ones), -1).min(axis=1))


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
        native.advance(*self, signatures, signatures.shape[1], chosen, places)
        return chosen[places["step"][chosen] < PATH_KEYS]

    def choose(
        self, signatures: Bytes, numbers: Indexes, needed: int, places: Places, best: Matches
    ) -> Mask:
        """Judges documents against each other, in order, and returns the kept ones.

        `places` are the first that no earlier document holds, and `best` the matches among those
        documents. Both are updated: the kept documents take the places where they end.
        """
        native.choose(*self, signatures, signatures.shape[1], numbers, needed, places, best)
        kept: Mask = best["agreements"] < needed
        return kept


def key_digests(keys: Words) -> Words:
    """Band keys in the form that an index takes."""
    return np.column_stack([keys, keys * np.uint64(0x9E3779B97F4A7C15)])


class SignedGroup(NamedTuple):
    """Texts with the same number of long parts. A text can match only within its group."""

    indexes: Indexes
    """Of the texts, in their batch."""
    signatures: Bytes
    """By text, long part and bin."""
    keys: Words


class NearFingerprints(NamedTuple):
    """A text is long if any of its parts is."""

    long_parts: Bytes
    """How many each text has."""
    signatures: Bytes
    """A row of `BINS` for each long part."""
    keys: Words
    """A row for each long text: the first key of each band. Texts share keys only if their short
    parts match."""
    digests: Words
    """A row of two for each other text, equal for those whose parts all match."""
    unsigned: Texts | None = None
    """If these are of a batch's first texts alone, the others."""

    @classmethod
    def joined(cls, pieces: Sequence[Self]) -> Self:
        """Of all that the pieces have signed."""
        arrays = zip(*(piece[:4] for piece in pieces), strict=True)
        return cls._make([*map(np.concatenate, arrays), None])

    @property
    def is_long(self) -> Mask:
        return self.long_parts > 0

    def groups(self) -> Iterator[SignedGroup]:
        indexes = np.flatnonzero(self.long_parts)
        counts = self.long_parts[indexes]
        for parts in np.unique(counts).tolist():
            own = counts == parts
            signatures = self.signatures if own.all() else self.signatures[np.repeat(own, counts)]
            yield SignedGroup(indexes[own], signatures.reshape(-1, parts, BINS), self.keys[own])


class NearFingerprinter:
    """Takes texts whose parts are joined by the byte 0xFF. `version` is that of the state."""

    def __init__(self, threshold: float, ngram: int = 5, version: int = RULES_VERSION) -> None:
        self.threshold, self.version = threshold, version
        self.bands = Bands.for_threshold(threshold)
        least_words = _LEAST_WORDS_IN_VERSION_1 if version == 1 else LEAST_NGRAMS * ngram
        self._rule = version, ngram, least_words

    def __call__(self, texts: Texts) -> NearFingerprints:
        pieces = [self._first(texts, 3 * len(texts))]
        while rest := pieces[-1].unsigned:
            pieces.append(self._first(rest, 3 * len(rest)))
        return NearFingerprints.joined(pieces) if pieces[1:] else pieces[0]

    def first_piece(self, texts: Texts) -> NearFingerprints:
        """For a batch that may wait in memory: a signature can be 25 times the size of its text."""
        piece = self._first(texts, min(3 * len(texts), MOST_SIGNED))
        return piece._replace(unsigned=piece.unsigned and piece.unsigned.compacted())

    def _first(self, texts: Texts, most_signatures: int) -> NearFingerprints:
        room = max(most_signatures, _MOST_PARTS)
        long_parts = np.empty(len(texts), np.uint8)
        signatures = np.empty((room, BINS), np.uint8)
        keys = np.empty((min(room, len(texts)), self.bands.bands), np.uint64)
        digests = np.empty((len(texts), 2), np.uint64)
        taken = native.fingerprint(
            texts, *self._rule, *self.bands, long_parts, signatures, keys, digests
        )
        long_parts, rest = long_parts[:taken], texts.take(slice(taken, None))
        signed = np.count_nonzero(long_parts)
        return NearFingerprints(
            long_parts,
            signatures[: long_parts.sum()],
            keys[:signed],
            digests[: taken - signed],
            rest if len(rest) else None,
        )
