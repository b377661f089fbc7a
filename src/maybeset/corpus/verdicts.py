"""What a judge is given, and what it decides."""

from dataclasses import dataclass, field
from typing import Any, Generic, Self, TypeVar

import numpy as np
import numpy.typing as npt

from maybeset.corpus.hits import Hits
from maybeset.keys import Mask
from maybeset.records.texts import Indexes

NO_CAUSE = -1
NO_CUTS: Indexes = np.empty((0, 2), np.int64)

Fingerprints = TypeVar("Fingerprints")


@dataclass(slots=True)
class Verdict:
    """What becomes of each record of a batch.

    Documents are numbered from 0 in the order read, across files, and across runs with one state.
    """

    removed: Mask
    causes: Indexes
    """The number of the document that a removed one repeats, or NO_CAUSE."""
    similarities: npt.NDArray[np.float32]
    """Of a removed document to its cause; NaN where no one document is that."""
    cuts: Indexes = field(default_factory=lambda: NO_CUTS)
    """Sorted rows of a kept record's index and what to cut from it, in the mode's own terms."""
    details: dict[int, dict[str, Any]] = field(default_factory=dict)
    """For the index of a removed record, more evidence."""
    hits: Hits | None = None
    """The benchmark items that the batch holds."""

    @classmethod
    def keeping(cls, records: int) -> Self:
        causes = np.full(records, NO_CAUSE, np.int64)
        return cls(np.zeros(records, np.bool_), causes, np.ones(records, np.float32))


@dataclass(slots=True)
class Case(Generic[Fingerprints]):
    """A batch of records before a judge."""

    fingerprints: Fingerprints
    live: Mask
    """The records to judge. The others are empty, unreadable or removed already."""
    numbers: Indexes
    verdict: Verdict
    """For the judge to fill in."""
    is_reference: bool = False
    """Its live records all count as kept, whatever the verdict says."""
