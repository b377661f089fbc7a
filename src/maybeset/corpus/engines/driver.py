"""Takes a run from its first input to its last: the only code that sees every record in order."""

import time
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing, suppress

from maybeset.corpus.curation.clusters import Clusters
from maybeset.corpus.engines.engine import Engine
from maybeset.corpus.engines.intake import Beginning, Ending, Input, Intake, Numbered, Step
from maybeset.corpus.engines.orders import Edited, Order
from maybeset.corpus.engines.pieces import Examiner, Part
from maybeset.corpus.engines.recorder import Recorder
from maybeset.corpus.engines.survey import Survey
from maybeset.corpus.judging import AllFingerprints, Judges
from maybeset.corpus.lifecycle.run import Checkpoint, Run
from maybeset.corpus.report import sizes
from maybeset.corpus.verdicts import Case, Verdict
from maybeset.errors import MaybesetError
from maybeset.records.contract import Column
from maybeset.records.whole_numbers import compares_fields

# A checkpoint follows an input once the work since the last is this many times what that cost, or
# has taken this long.
CHECKPOINT_RATIO, CHECKPOINT_SECONDS = 20, 30


class Driver:
    """Has an engine read the inputs, gives them to the judges, and orders the output.

    A checkpoint is prepared when the judges stand between two inputs, and committed when the
    output has caught up with that point. Nothing waits for it in between.
    """

    def __init__(self, run: Run, judges: Judges, engine: Engine) -> None:
        self._run, self._job, self._judges, self._engine = run, run.job, judges, engine
        self._intake, self._recorder = Intake(run), Recorder(run, judges)
        self._unwritten: deque[Input] = deque()
        self._checkpoint: tuple[Input, Checkpoint] | None = None
        """One that waits for that input's output."""
        self._clusters: Clusters | None = None
        self._is_output_in_doubt = False
        self._checkpointed_at, self._checkpoint_seconds = time.monotonic(), 0.0

    def process(self) -> None:
        job, judges, engine = self._job, self._judges, self._engine
        examiner = Examiner(
            judges.fingerprinter(portable=not engine.shares_memory),
            fingerprints_all=judges.keeps_references_apart,
            digests_contents=job.state is not None,
            keeps_ids=job.tracks_causes or self._run.evidence is not None,
            stops_at_bad=job.on_error == "stop",
            compares_fields=compares_fields(job.reading),
        )
        self._recorder.tell_progress()
        parts = engine.split(self._spooled(self._intake.plan()))
        if job.needs_survey:
            parts = self._surveyed(examiner, parts)
        self._intake.follow(parts)
        try:
            with closing(engine.read(examiner, parts)) as turns:
                for events in turns:
                    self._take(self._intake.steps(events))
                    events.clear()
                    self._collect(wait=False)
            self._collect(wait=True)
        except Exception:
            self._save_checkpoint()
            raise
        self._intake.require_fields()

    def _spooled(self, parts: list[Part]) -> list[Part]:
        """Saves the pipes that must be read twice."""
        for at, part in enumerate(parts if self._job.needs_survey else ()):
            if part.source.size_bytes is None and not part.is_reference:
                parts[at] = part._replace(source=part.source.spooled(self._run.work / f"pipe-{at}"))
        return parts

    def _surveyed(self, examiner: Examiner, parts: Sequence[Part]) -> list[Part]:
        """Judges all the parts, unless an interrupted run has, and gives those to read again."""
        run, job = self._run, self._job
        if run.resumed_files:
            places = list(range(len(run.ledger.entries)))[run.resumed_files - len(job.sources) :]
        else:
            preference = job.curation.preference
            measures = preference is not None and preference.field is None
            examiner = examiner._replace(surveys=True, measures=measures)
            self._intake.follow(parts)
            with ExitStack() as stack:
                survey = Survey(run, self._judges, self._recorder, stack)
                for events in stack.enter_context(closing(self._engine.read(examiner, parts))):
                    survey.take(self._intake.steps(events))
                    events.clear()
                self._intake.require_fields()
                survey.conclude()
            parts, places = [part for part in parts if not part.is_reference], survey.places
        if job.curation.adds_fields:
            references = sum(entry.records for entry in run.ledger.entries if entry.reference)
            self._clusters = Clusters(job.curation, run.work)
            self._clusters.open(run.ledger.next_number, references)
        remaining = iter(places)
        return [
            part
            if part.is_reference
            else part._replace(is_judged=True, place=next(remaining) if part.is_first else None)
            for part in parts
        ]

    def _take(self, steps: Iterable[Step | MaybesetError]) -> None:
        """Judges as many steps together as it can."""
        waiting: list[Step] = []
        for step in steps:
            if isinstance(step, MaybesetError):
                self._settle(waiting)
                raise step
            waiting.append(step)
            if isinstance(step, Ending) and self._is_time_to_checkpoint(step):
                self._settle(waiting)
                waiting, start = [], time.monotonic()
                self._checkpoint = step.input, self._run.prepare_checkpoint()
                self._checkpoint_seconds = time.monotonic() - start
        self._settle(waiting)

    def _settle(self, steps: list[Step]) -> None:
        numbered = [step for step in steps if isinstance(step, Numbered)]
        cases = list(map(self._case, numbered))
        self._judges.judge(
            [c for step, c in zip(numbered, cases, strict=True) if step.input.is_new]
        )
        judged = iter(cases)
        for step in steps:
            if isinstance(step, Numbered):
                self._recorder.record(step, case := next(judged))
                if not step.input.is_reference:
                    self._engine.write(step.piece, self._order(step, case.verdict))
            elif step.input.is_reference:
                self._recorder.note_errors(step.input)
            elif isinstance(step, Beginning):
                if step.part.is_first:
                    self._run.expect_output(step.input.source, step.input.place)
                    self._unwritten.append(step.input)
                self._engine.begin(step.part)
            else:
                self._engine.end()

    def _case(self, step: Numbered) -> Case[AllFingerprints]:
        records = len(step.piece.live)
        if step.input.is_new or step.input.is_reference:
            return step.case(Verdict.keeping(records))
        return step.case(self._run.journal.verdicts().replay(step.first, records))

    def _order(self, step: Numbered, verdict: Verdict) -> Order:
        keep = ~verdict.removed | self._job.curation.annotate
        if step.errors and self._job.on_error == "skip":
            keep[[problem.record for problem in step.piece.problems]] = False
        added: Sequence[Column] = ()
        if self._clusters:
            added = self._clusters.columns(step.first, verdict)
        elif self._job.curation.annotate:
            added = self._job.mode.annotate(verdict)
        removed = verdict.removed if step.piece.sizes is None else None
        return Order(keep, verdict.cuts, step.rows_before, step.lines_before, added, removed)

    def _collect(self, *, wait: bool, until_checkpoint: bool = False) -> None:
        self._is_output_in_doubt = True
        for result in self._engine.results(wait=wait):
            if isinstance(result, Edited):
                self._recorder.list_edits(result.lines)
                sizes.add(result.amounts, (own.counts for own in self._unwritten))
                continue
            self._recorder.finish(finished := self._unwritten.popleft(), result.staged)
            if self._checkpoint and self._checkpoint[0] is finished:
                (_, checkpoint), self._checkpoint, start = self._checkpoint, None, time.monotonic()
                self._run.commit_checkpoint(checkpoint)
                self._checkpointed_at = time.monotonic()
                self._checkpoint_seconds += self._checkpointed_at - start
                if until_checkpoint:
                    break
        self._is_output_in_doubt = False

    def _is_time_to_checkpoint(self, step: Ending) -> bool:
        if self._checkpoint or not self._run.resumable or not step.part.is_last:
            return False
        if step.input.is_reference or step.input.source is self._job.sources[-1]:
            return False
        worked = time.monotonic() - self._checkpointed_at
        return self._intake.has_found_fields and worked >= min(
            CHECKPOINT_RATIO * self._checkpoint_seconds, CHECKPOINT_SECONDS
        )

    def _save_checkpoint(self) -> None:
        """After an error, completes the one that waits, unless the error is in its way too."""
        if self._checkpoint and not self._is_output_in_doubt:
            with suppress(Exception):
                self._collect(wait=True, until_checkpoint=True)
