"""What a judge is given, and what it decides."""

from dataclasses import dataclass, field
from typing import Any, Generic, Self, TypeVar

import numpy as np
import numpy.typing as npt

from maybeset.core.keys import Mask
from maybeset.corpus.hits import Hits
from maybeset.execution.peers import Array
from maybeset.records.texts import Indexes

NO_CAUSE = -1
"""The cause of a removal that no one document explains."""
REFERENCES = -2
"""The cause of a removal that the references explain together."""
NO_CUTS: Indexes = np.empty((0, 2), np.int64)

# Verdicts as they are stored.
REMOVAL = np.dtype([("number", "<i8"), ("cause", "<i8"), ("similarity", "<f4")])
CUT = np.dtype([("number", "<i8"), ("line", "<i8")])

Fingerprints = TypeVar("Fingerprints")


class UnusableValueError(ValueError):
    """Its arguments are the record's position in its batch, or its number, and the reason."""


@dataclass(slots=True)
class Verdict:
    """What one step does to each record of a batch.

    Documents are numbered from 0 in the order read, across files, and across runs with one state.
    """

    removed: Mask
    causes: Indexes
    """The number of the document that a removed one repeats, or NO_CAUSE or REFERENCES."""
    similarities: npt.NDArray[np.float32]
    """The similarity of a removed document to its cause; NaN where that is no one document."""
    cuts: Indexes = field(default_factory=lambda: NO_CUTS)
    """Sorted rows of a kept record's index and what to cut from it, in the step's own terms."""
    details: dict[int, dict[str, Any]] = field(default_factory=dict)
    """More evidence, by the index of a removed record. It is not stored."""
    hits: Hits | None = None
    """The benchmark items that the batch holds."""

    @classmethod
    def keeping(cls, records: int) -> Self:
        causes = np.full(records, NO_CAUSE, np.int64)
        return cls(np.zeros(records, np.bool_), causes, np.ones(records, np.float32))

    @classmethod
    def from_rows(cls, first: int, records: int, removals: Array, cuts: Array) -> Self:
        """The inverse of `removal_rows` and `cut_rows`, for documents numbered from `first`."""
        verdict, indexes = cls.keeping(records), removals["number"] - first
        verdict.removed[indexes] = True
        verdict.causes[indexes] = removals["cause"]
        verdict.similarities[indexes] = removals["similarity"]
        verdict.cuts = np.column_stack([cuts["number"] - first, cuts["line"]])
        return verdict

    def removal_rows(self, numbers: Indexes) -> Array:
        indexes = np.flatnonzero(self.removed)
        rows = np.empty(len(indexes), REMOVAL)
        rows["number"], rows["cause"] = numbers[indexes], self.causes[indexes]
        rows["similarity"] = self.similarities[indexes]
        return rows

    def cut_rows(self, numbers: Indexes) -> Array:
        return np.column_stack([numbers[self.cuts[:, 0]], self.cuts[:, 1]]).view(CUT)[:, 0]


@dataclass(slots=True)
class Case(Generic[Fingerprints]):
    """A batch of records to be judged."""

    fingerprints: Fingerprints
    live: Mask
    """The records to judge. The others are empty, unreadable or removed already."""
    numbers: Indexes
    verdict: Verdict
    """The judge fills this in."""

    @classmethod
    def numbered(cls, fingerprints: Fingerprints, live: Mask, first: int) -> Self:
        """Makes the case of consecutive documents, with a verdict that keeps them all."""
        numbers = np.arange(first, first + len(live))
        return cls(fingerprints, live, numbers, Verdict.keeping(len(live)))
