"""The pure steps of `near`: signatures, their similarity, band keys, and the greedy choice.

native/kernel/dedup/minhash.hpp and lsh_bands.hpp explain the methods.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
import numpy.typing as npt

from maybeset._native import near as native
from maybeset.core.keys import Mask
from maybeset.corpus.rule_versions import RULES_VERSION
from maybeset.corpus.verdicts import NO_CAUSE
from maybeset.records.texts import Bytes, Indexes, Texts

Words: TypeAlias = npt.NDArray[np.uint64]
Places: TypeAlias = npt.NDArray[Any]
Matches: TypeAlias = npt.NDArray[Any]

BINS = 1024
# Signatures are compared by two bits of each bin, so those of unrelated texts agree in a quarter.
CHANCE_AGREEMENTS = BINS // 4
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
# native/kernel/dedup/record_parts.hpp agrees.
_MOST_PARTS = 255

PLACE = np.dtype([("key", "u8"), ("step", "u8")])
MATCH = np.dtype([("agreements", "i8"), ("number", "i8")])


def similarity(agreements: Indexes) -> npt.NDArray[np.float64]:
    """The estimate of Jaccard similarity. It is unbiased, and its standard error below 0.021."""
    return (agreements - CHANCE_AGREEMENTS) / (BINS - CHANCE_AGREEMENTS)


def agreements_needed(threshold: float) -> int:
    return int(np.searchsorted(similarity(np.arange(BINS + 1)), threshold))


def similarities(ones: Texts, others: Texts) -> npt.NDArray[np.float64]:
    """Compares two columns of documents' signatures row by row, each by its least similar part."""
    native.count_agreements(ones, others, agreements := np.empty(len(ones), np.int64))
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


class NearFingerprints(NamedTuple):
    """Columns with an item for each text. A text is long if any of its parts is."""

    signatures: Texts
    """`BINS` bytes for each of a text's long parts."""
    keys: Texts
    """The first key of each band, if it is long. Texts share keys only if their short parts
    match."""
    digests: Words
    """If it is short, a digest that is equal for texts whose parts all match."""
    unsigned: Texts
    """The text itself, if the other columns have yet to be worked out."""

    @property
    def is_long(self) -> Mask:
        return self.signatures.lengths > 0

    def take(self, chosen: Indexes | slice) -> Self:
        signatures, keys, digests, unsigned = self
        return type(self)(
            signatures.take(chosen), keys.take(chosen), digests[chosen], unsigned.take(chosen)
        )

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Returns the fingerprints of all the parts' texts, in compacted columns."""
        return cls(
            Texts.joined([part.signatures for part in parts]),
            Texts.joined([part.keys for part in parts]),
            np.concatenate([np.empty((0, 2), np.uint64), *(part.digests for part in parts)]),
            Texts.joined([part.unsigned for part in parts]),
        )


class NearFingerprinter:
    """Takes texts whose parts are joined by the byte 0xFF. `version` is that of the state."""

    def __init__(self, threshold: float, ngram: int = 5, version: int = RULES_VERSION) -> None:
        self.threshold, self.bands = threshold, Bands.for_threshold(threshold)
        least_words = _LEAST_WORDS_IN_VERSION_1 if version == 1 else LEAST_NGRAMS * ngram
        self._rule = version, ngram, least_words
        self._empty_digest = self._sign(Texts.empty(1), 0)[-1]

    def __call__(self, texts: Texts) -> NearFingerprints:
        """Signs all the texts."""
        parts = []
        while len(texts):
            parts.append(found := self._columns(*self._sign(texts, 3 * len(texts))))
            texts = texts.take(slice(len(found.digests), None))
        return parts[0] if len(parts) == 1 else NearFingerprints.joined(parts)

    def first_part(self, texts: Texts) -> NearFingerprints:
        """Leaves all but the first few thousand texts unsigned. It is for a batch that may wait in
        memory, since a signature can be 25 times the size of its text."""
        found = self._columns(*self._sign(texts, min(3 * len(texts), MOST_SIGNED)))
        if not len(rest := texts.take(slice(len(found.digests), None))):
            return found
        nothing, digests = Texts.empty(len(rest)), self._empty_digest.repeat(len(rest), axis=0)
        return NearFingerprints.joined([found, NearFingerprints(nothing, nothing, digests, rest)])

    def _sign(self, texts: Texts, most_signatures: int) -> tuple[Bytes, Bytes, Words, Words]:
        """Stops at the first text whose signatures do not fit."""
        room = max(most_signatures, _MOST_PARTS)
        long_parts = np.empty(len(texts), np.uint8)
        signatures = np.empty((room, BINS), np.uint8)
        keys = np.empty((min(room, len(texts)), self.bands.bands), np.uint64)
        digests = np.zeros((len(texts), 2), np.uint64)
        taken = native.fingerprint(
            texts, *self._rule, *self.bands, long_parts, signatures, keys, digests
        )
        long_parts = long_parts[:taken]
        signed = np.count_nonzero(long_parts)
        return long_parts, signatures[: long_parts.sum()], keys[:signed], digests[:taken]

    def _columns(
        self, long_parts: Bytes, signatures: Bytes, keys: Words, digests: Words
    ) -> NearFingerprints:
        return NearFingerprints(
            Texts.from_lengths(signatures.ravel(), long_parts.astype(np.int64) * BINS),
            Texts.from_lengths(keys.ravel(), (long_parts > 0) * (8 * self.bands.bands)),
            digests,
            Texts.empty(len(long_parts)),
        )
