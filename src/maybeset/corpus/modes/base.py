"""The contract between a mode and the engines that run it."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Protocol, Self, TypeAlias, TypeVar

import numpy as np
import numpy.typing as npt

from maybeset.keys import Mask
from maybeset.records.texts import Indexes, Texts

Snapshot: TypeAlias = dict[str, Any]
"""JSON that names a durable state of something on disk."""

NO_CAUSE = -1

Fingerprints_co = TypeVar("Fingerprints_co", covariant=True)
Fingerprints_contra = TypeVar("Fingerprints_contra", contravariant=True)


@dataclass
class Verdict:
    """What becomes of each record of a batch.

    Documents are numbered from 0 in the order read, across files, and across runs with one state.
    """

    removed: Mask
    causes: Indexes
    """The number of the document that a removed one repeats, or NO_CAUSE."""
    similarities: npt.NDArray[np.float32]
    """Of a removed document to its cause; NaN where no one document is that."""
    cuts: Indexes = field(default_factory=lambda: np.empty((0, 2), np.int64))
    """Sorted rows of a kept record's index and a line to cut from it, counted from 0."""
    details: dict[int, dict[str, Any]] = field(default_factory=dict)
    """For the index of a removed record, more evidence."""
    hits: Counter[str] = field(default_factory=Counter)
    """For the number of each benchmark item that was found, the documents that went for it. That
    is 0 if other items match those documents better."""

    @classmethod
    def keeping(cls, records: int) -> Self:
        causes = np.full(records, NO_CAUSE, np.int64)
        return cls(np.zeros(records, np.bool_), causes, np.ones(records, np.float32))


class Fingerprinter(Protocol[Fingerprints_co]):
    """Can be pickled."""

    def __call__(self, texts: Texts) -> Fingerprints_co:
        """A pure function that releases the GIL, so any thread or machine can run it."""


class Durable(Protocol):
    """Files that change in steps which their owner commits.

    It is opened with a folder of its own and a snapshot, or None to start empty, and drops
    whatever was written after that snapshot.
    """

    def prepare(self) -> Snapshot:
        """Makes the present state durable. The snapshot before stays valid until `committed`."""

    def committed(self) -> None:
        """The owner has stored the last snapshot, so older ones need no files."""

    def close(self) -> None: ...


class Judge(Durable, Protocol[Fingerprints_contra]):
    """Remembers the documents so far. It gets the batches in order, on one thread."""

    def judge(
        self, fingerprints: Fingerprints_contra, live: Mask, first: int, verdict: Verdict
    ) -> None:
        """Fills in `verdict` for the `live` records; the batch's first has the number `first`.
        The result does not depend on how documents are grouped into batches."""

    def remember(self, fingerprints: Fingerprints_contra, live: Mask, first: int) -> None:
        """Takes all the `live` records as kept, without judging them: they are a reference."""
