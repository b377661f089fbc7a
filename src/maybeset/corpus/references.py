"""Tells the removals that `--against` explains from the input's own repeats.

A removed record is in the reference if it equals or resembles a record there, or if the reference
alone has all its lines. Every copy of such a record is in the reference too.
"""

import threading
from array import array
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import numpy as np

from maybeset.corpus.modes.base import Verdict
from maybeset.corpus.modes.seen import Store
from maybeset.corpus.run import Run
from maybeset.corpus.stages import REFERENCE_SHARE, Stage
from maybeset.keys import Mask
from maybeset.records.contract import Batch, Source, Status
from maybeset.records.texts import Indexes
from maybeset.storage.memory import affordable

if TYPE_CHECKING:
    from maybeset.corpus.modes.lines import LineDigests


def emptied(lines: "LineDigests", in_reference: Mask, threshold: float) -> Mask:
    """The documents that lose every line, given which of their digests the reference has."""
    verdict = Verdict.keeping(len(lines.documents))
    lines.decide(in_reference, np.ones(len(lines.documents), np.bool_), threshold, verdict)
    return verdict.removed


def _among(numbers: Indexes, ascending: Indexes) -> Mask:
    if not len(ascending):
        return np.zeros(len(numbers), np.bool_)
    found: Mask = ascending.take(np.searchsorted(ascending, numbers), mode="clip") == numbers
    return found


class ReferenceMatches:
    """For the local engine. It is given all references first, and then the verdicts in order.

    A removal's cause mostly tells. Cut lines have none, nor has anything under `--approximate`, so
    for those it keeps the reference's digests in sets of its own, which last for one run.
    """

    def __init__(self, run: Run, stages: Sequence[Stage], stack: ExitStack) -> None:
        job = run.job
        self._run, self._lock = run, threading.Lock()
        self._stages = {
            stage.name: stage
            for stage in stages
            if stage.name == "lines" or (stage.name == "exact" and not job.tracks_causes)
        }
        self._sets: dict[str, Any] = {}
        for name in self._stages:
            place = TemporaryDirectory(
                prefix="maybeset-", dir=run.folder.work if run.folder else None
            )
            store = Store(
                Path(stack.enter_context(place)),
                int(affordable(job.memory_bytes) * REFERENCE_SHARE),
                durable=False,
                approximate=job.rules.get("approximate"),
            )
            self._sets[name] = stack.enter_context(closing(store.open_set()))
        self._edges: Indexes | None = None
        """The first number of each reference, and the one after its last."""
        self._similar = array("q")
        """In `near`, the records that the reference removed. A copy has one as its cause."""
        if job.mode == "near":
            earlier = run.journal.verdicts().removals
            direct = np.searchsorted(self._reference_edges(), earlier["cause"], "right") % 2 == 1
            self._similar.frombytes(earlier["number"][direct].tobytes())

    def _reference_edges(self) -> Indexes:
        references = [entry for entry in self._run.ledger.entries if entry.reference]
        return np.array([(e.first, e.first + e.records) for e in references], np.int64).ravel()

    def remember(self, stage: str, fingerprints: Any, live: Mask) -> None:
        if stage in self._sets:
            digests = fingerprints[live] if stage == "exact" else fingerprints.of(live)[1]
            with self._lock:
                self._sets[stage].add_many(digests)

    def recall(self, reference: Source) -> None:
        """Takes a reference that the judges know from an earlier run. Any thread may call it."""
        for block in reference.blocks() if self._sets else ():
            batch = block.parse()
            for name, stage in self._stages.items():
                self.remember(name, stage.fingerprint(batch), batch.status == Status.OK.value)

    def count(self, batch: Batch, verdict: Verdict, first: int, *, replayed: bool) -> int:
        """Of the records that `verdict` removes. The batch's first has the number `first`."""
        if self._edges is None:
            self._edges = self._reference_edges()
        removed = np.flatnonzero(verdict.removed)
        causes = verdict.causes[removed]
        found = np.searchsorted(self._edges, causes, "right") % 2 == 1
        if self._run.job.mode == "near":
            if not replayed:
                self._similar.frombytes((first + removed[found]).tobytes())
            found |= _among(causes, np.frombuffer(self._similar, np.int64))
        if len(removed) and (stage := self._stages.get("exact")):
            digests = stage.fingerprinter(batch.values.take(removed))
            found |= self._sets["exact"].contains_many(digests)
        if not found.all() and (stage := self._stages.get("lines")):
            lines = stage.fingerprinter(batch.texts.take(removed[~found]))
            known = self._sets["lines"].contains_many(lines.digests)
            found[~found] = emptied(lines, known, self._run.job.rules.get("threshold", 1.0))
        return int(np.count_nonzero(found))
