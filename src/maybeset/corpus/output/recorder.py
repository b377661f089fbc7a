"""Carries out verdicts: the output, the evidence, the counts and what a state remembers."""

from contextlib import ExitStack

import numpy as np

from maybeset._native import corpus as native
from maybeset.corpus.modes.base import Verdict
from maybeset.corpus.references import ReferenceMatches
from maybeset.corpus.report import evidence
from maybeset.corpus.report.evidence import Rendering
from maybeset.corpus.report.totals import MAX_LISTED_ERRORS, Counts, Error, zero_counts
from maybeset.corpus.run import Run
from maybeset.corpus.settings import OnError
from maybeset.corpus.state import resume
from maybeset.corpus.state.ledger import Entry
from maybeset.corpus.state.replay import keep_deliveries
from maybeset.errors import CorruptFileError
from maybeset.records.contract import Batch, Source, Status


def count(
    counts: Counts, batch: Batch, verdict: Verdict, rendering: Rendering, on_error: OnError
) -> None:
    removed = int(np.count_nonzero(verdict.removed))
    skipped = len(batch.problems) if on_error == "skip" else 0
    counts["records"] += len(batch.status)
    counts["kept"] += len(batch.status) - removed - skipped
    counts["removed"] += removed
    counts["skipped"] += skipped
    counts["edited"] += len(rendering.edited)
    counts["cut_lines"] += len(verdict.cuts)
    counts["empty"] += int(np.count_nonzero(batch.status == Status.EMPTY.value))
    counts["unreadable"] += len(batch.problems)


class Recorder:
    """For one input. Its calls are made in order, on one thread at a time."""

    def __init__(
        self, run: Run, source: Source, entry: Entry, place: int, matches: ReferenceMatches | None
    ) -> None:
        """`place` is the entry's in the ledger; an input that is given again has one already."""
        self._run, self._source, self._entry, self._place = run, source, entry, place
        self._counts = zero_counts(source.name, source.output_name)
        self._stack = ExitStack()
        self._lines, self._matches = 0, matches

    def begin(self) -> None:
        run, source = self._run, self._source
        self._is_new = self._place == len(run.ledger.entries)
        if self._is_new:
            store_ids = run.job.tracks_causes and not source.plain_lines
            run.ledger.begin(self._entry, store_ids=store_ids)
        self._explains = run.evidence is not None and not source.plain_lines
        resumes_matches = run.resumable and self._matches is not None and run.job.mode == "near"
        self._journals = self._is_new and (run.keeps_state or self._explains or resumes_matches)
        self._writer = None
        if run.output and not self._entry.reference:
            if run.folder and run.keeps_state:
                keep_deliveries(run.folder, source.output_name, self._place, run.ledger)
            self._writer = self._stack.enter_context(run.output.writing(source))

    def take_reference(self, batch: Batch, errors: list[Error]) -> None:
        self._run.ledger.extend(len(batch.status), batch.ids)
        self._note(errors)

    def take(
        self, batch: Batch, errors: list[Error], verdict: Verdict, rendering: Rendering
    ) -> None:
        try:
            self._take(batch, errors, verdict, rendering)
        except OSError as error:
            error.strerror = (
                f"{error.strerror}, from line {self._lines + 1} of {self._source.name} on"
            )
            raise
        self._lines += batch.lines

    def _take(
        self, batch: Batch, errors: list[Error], verdict: Verdict, rendering: Rendering
    ) -> None:
        run, counts = self._run, self._counts
        if self._writer:
            self._writer.write(rendering.output)
        if self._is_new:
            run.ledger.extend(len(batch.status), batch.ids)
        first = self._entry.first + counts["records"]
        if self._journals:
            run.journal.append(first, verdict)
        if self._matches:
            replayed = not self._is_new
            counts["in_reference"] += self._matches.count(batch, verdict, first, replayed=replayed)
        if self._explains:
            self._explain(batch, verdict, rendering)
        self._note(errors)
        for item, documents in verdict.hits.items():
            run.tally.hits[item] = run.tally.hits.get(item, 0) + documents
        count(counts, batch, verdict, rendering, run.job.on_error)

    def _explain(self, batch: Batch, verdict: Verdict, rendering: Rendering) -> None:
        assert self._run.evidence
        place = batch, self._source.name, self._counts["records"]
        if len(removed := np.flatnonzero(verdict.removed)):
            causes = self._run.ledger.names(verdict.causes[removed])
            lines = evidence.removed_lines(evidence.names_in(*place, removed), causes, verdict)
            self._run.evidence.append(evidence.REMOVED, lines)
        if len(rendering.edited):
            names = evidence.names_in(*place, rendering.edited)
            self._run.evidence.append(
                evidence.EDITED, native.edited_lines(*names, rendering.cut_lines)
            )

    def _note(self, errors: list[Error]) -> None:
        listed = self._run.tally.errors
        listed += errors[: MAX_LISTED_ERRORS - len(listed)]
        if errors and self._run.evidence:
            self._run.evidence.append(evidence.ERRORS, b"".join(map(evidence.json_line, errors)))

    def end(self) -> None:
        run, entry, tally = self._run, self._entry, self._run.tally
        if entry.reference:
            return
        if self._counts["records"] != entry.records:
            raise CorruptFileError(
                f"{self._source.name} had {entry.records} records when the state first saw it, and "
                f"has {self._counts['records']} now; read it with the same options as then"
            )
        self._stack.close()
        tally.inputs.append(resume.stamp(self._source))
        if run.folder and run.resumable:
            tally.outputs.append(run.folder.draft_stamp(self._source.output_name))
        tally.entries.append(self._place)
        tally.counts.append(self._counts)

    def abandon(self, error: BaseException) -> None:
        """Drops the unfinished output."""
        self._stack.__exit__(type(error), error, error.__traceback__)
