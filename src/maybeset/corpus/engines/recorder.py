"""Keeps a run's books: the counts, the lists of evidence, the journal and the progress."""

from functools import cached_property, partial
from typing import Any, cast

import numpy as np

from maybeset.corpus import hits
from maybeset.corpus.engines.intake import Input, Numbered
from maybeset.corpus.job import Progress
from maybeset.corpus.judging import AllFingerprints, Judges
from maybeset.corpus.lifecycle import resume
from maybeset.corpus.lifecycle.run import Run
from maybeset.corpus.output import evidence
from maybeset.corpus.report import sizes
from maybeset.corpus.state.ledger import Names
from maybeset.corpus.totals import MAX_LISTED_ERRORS
from maybeset.corpus.verdicts import Case, Verdict
from maybeset.keys import Mask
from maybeset.records.texts import Bytes, Indexes


def _add(step: Numbered, count: str, indexes: Indexes) -> None:
    """Adds one to that count of a record's input, for each of the ascending indexes."""
    bundle = step.piece.bundle
    totals = bundle.totals(indexes) if bundle else [len(indexes)]
    for own, total in zip(step.members or [step.input], totals, strict=True):
        cast(dict[str, int], own.counts)[count] += total


def _names(step: Numbered, indexes: Indexes) -> Names:
    if bundle := step.piece.bundle:
        return evidence.names_in_bundle(step.piece.ids, bundle, indexes)
    return evidence.names_in(step.piece.ids, step.input.source.name, step.rows_before, indexes)


def _name_of(step: Numbered, index: int) -> dict[str, Any]:
    files, rows, ids = _names(step, np.array([index]))
    return hits.document_name(files[0], int(rows[0]), ids[0])


class Recorder:
    """It is given all references first, and then every batch in order with its verdict."""

    def __init__(self, run: Run, judges: Judges) -> None:
        self._run, self._job, self._judges = run, run.job, judges
        job, finished = run.job, run.resumed_files
        sizes = [s.size_bytes for s in (*(() if finished else job.references), *job.sources)]
        self._total_bytes = None if None in sizes else sum(filter(None, sizes))
        self._done_bytes = sum(source.size_bytes or 0 for source in job.sources[:finished])
        if job.needs_survey and not finished and self._total_bytes:
            self._total_bytes += sum(source.size_bytes or 0 for source in job.sources)
        self._records = sum(counts["records"] for counts in run.tally.counts)
        self._removed = sum(counts["removed"] for counts in run.tally.counts)

    def tell_progress(self) -> None:
        if self._job.progress:
            counts = self._done_bytes, self._total_bytes, self._records, self._removed
            self._job.progress(Progress(*counts, self._run.resumed_files))

    def record(self, step: Numbered, case: Case[AllFingerprints]) -> None:
        own, run = step.input, self._run
        if own.is_reference and own.place < 0:
            self._judges.learn_reference(case)
            return
        if step.errors and (own.is_new or not own.is_reference):
            own.errors += step.errors[: MAX_LISTED_ERRORS - len(own.errors)]
            if run.evidence:
                lines = b"".join(map(evidence.json_line, step.errors))
                run.evidence.append(evidence.ERRORS, lines)
        if own.is_reference:
            self._judges.learn_reference(case)
        else:
            self._record_verdict(step, case)
        self.advance(step.piece.input_bytes)

    def advance(self, input_bytes: int) -> None:
        self._done_bytes += input_bytes
        self.tell_progress()

    def _record_verdict(self, step: Numbered, case: Case[AllFingerprints]) -> None:
        own, run, verdict = step.input, self._run, case.verdict
        removed = int(np.count_nonzero(verdict.removed))
        self._count(step, case)
        self._records, self._removed = self._records + len(case.live), self._removed + removed
        if not removed and not len(verdict.cuts):
            return

        explains = run.evidence is not None and not own.source.plain_lines
        if self._job.tracks_causes and self._judges.may_remove_causes:
            run.journal.name_survivors(step.first, verdict)
        if own.is_new and (run.keeps_state or explains or self._job.tracks_causes):
            run.journal.append(step.first, verdict)
        if removed and explains:
            self._explain(step, verdict)
        if removed and self._job.references:
            _add(step, "in_reference", np.flatnonzero(self._in_reference(case)))
        if verdict.hits:
            own.hits = own.hits or {}
            hits.merge(own.hits, hits.named(verdict.hits, partial(_name_of, step)))

    def _count(self, step: Numbered, case: Case[AllFingerprints]) -> None:
        piece, removed, cut = step.piece, case.verdict.removed, case.verdict.cuts[:, 0]
        _add(step, "records", np.arange(len(removed)))
        _add(step, "kept", (~removed).nonzero()[0])
        _add(step, "removed", removed.nonzero()[0])
        _add(step, "empty", (~case.live).nonzero()[0])
        if len(cut):
            _add(step, "edited", cut[np.diff(cut, prepend=-1) != 0])
            _add(step, "cut_spans" if self._job.mode.cuts_spans else "cut_lines", cut)
        # A bundle has none of these.
        counts, skipped = step.input.counts, len(step.errors) * (self._job.on_error == "skip")
        skipped += piece.binary * self._job.reading.checks_all
        counts["kept"] -= skipped
        counts["skipped"] += skipped
        counts["empty"] -= piece.binary + len(step.errors)
        counts["binary"] += piece.binary
        counts["unreadable"] += len(step.errors)
        if piece.sizes is not None:
            sizes.add(sizes.of_measured_removals(piece.sizes, removed), [counts])

    def _explain(self, step: Numbered, verdict: Verdict) -> None:
        assert self._run.evidence
        removed = np.flatnonzero(verdict.removed)
        names = _names(step, removed)
        causes = self._run.ledger.names(verdict.causes[removed])
        self._run.evidence.append(evidence.REMOVED, evidence.removed_lines(names, causes, verdict))

    @cached_property
    def _reference_edges(self) -> Indexes:
        """The first number of each reference, and the one after its last."""
        references = [entry for entry in self._run.ledger.entries if entry.reference]
        return np.array([(e.first, e.first + e.records) for e in references], np.int64).ravel()

    def _in_reference(self, case: Case[AllFingerprints]) -> Mask:
        """A removed record is in the reference if it equals or resembles a record there, or if the
        reference alone has all its lines. So is every copy of it."""
        removed = case.verdict.removed
        named = np.searchsorted(self._reference_edges, case.verdict.causes, "right") % 2 == 1
        found: Mask = removed & named | self._judges.references_remove(case, removed & ~named)
        return found

    def list_edits(self, lines: Bytes) -> None:
        if len(lines) and self._run.evidence:
            self._run.evidence.append(evidence.EDITED, lines)

    def note_errors(self, own: Input) -> None:
        """Moves an input's errors to the report's list."""
        listed = self._run.tally.errors
        listed += own.errors[: MAX_LISTED_ERRORS - len(listed)]
        own.errors.clear()

    def finish(self, own: Input, staged: str | None) -> None:
        """The input's output has been written, by another machine if it is `staged`."""
        run, tally = self._run, self._run.tally
        self.note_errors(own)
        hits.merge(tally.hits, own.hits or {})
        tally.inputs.append(resume.stamp(own.source))
        tally.outputs.append(run.take_output(own.source, staged))
        tally.entries.append(own.place)
        tally.counts.append(own.counts)
