"""Takes a run from its first input to its last: the only code that sees every record in order."""

import time
from collections import deque
from collections.abc import Iterable
from contextlib import closing, suppress

import numpy as np

from maybeset.corpus.engines.engine import Engine
from maybeset.corpus.engines.intake import Beginning, Ending, Input, Intake, Numbered, Step
from maybeset.corpus.engines.orders import Edited, Order
from maybeset.corpus.engines.pieces import Examiner
from maybeset.corpus.engines.recorder import Recorder
from maybeset.corpus.judging import AllFingerprints, Judges
from maybeset.corpus.modes.verdicts import Case, Verdict
from maybeset.corpus.run import Checkpoint, Run
from maybeset.errors import MaybesetError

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
        self._is_output_in_doubt = False
        self._checkpointed_at, self._checkpoint_seconds = time.monotonic(), 0.0

    def process(self) -> None:
        job, judges, engine = self._job, self._judges, self._engine
        examiner = Examiner(
            judges.fingerprinter(portable=not engine.shares_memory),
            fingerprints_all=judges.keeps_references_apart,
            digests_contents=job.state is not None,
            keeps_ids=job.tracks_causes or self._run.evidence is not None,
        )
        self._recorder.tell_progress()
        self._intake.follow(parts := engine.split(self._intake.plan()))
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
        self._intake.presence.require_all(job.reading.fields)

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
        own, piece, records = step.input, step.piece, len(step.piece.live)
        if own.is_new or own.is_reference:
            verdict = Verdict.keeping(records)
        else:
            verdict = self._run.journal.verdicts().replay(step.first, records)
        numbers = np.arange(step.first, step.first + records)
        return Case(piece.fingerprints or (), piece.live, numbers, verdict, own.is_reference)

    def _order(self, step: Numbered, verdict: Verdict) -> Order:
        keep = ~verdict.removed
        if step.errors and self._job.on_error == "skip":
            keep[[problem.record for problem in step.piece.problems]] = False
        return Order(keep, verdict.cuts, step.rows_before, step.lines_before)

    def _collect(self, *, wait: bool, until_checkpoint: bool = False) -> None:
        self._is_output_in_doubt = True
        for result in self._engine.results(wait=wait):
            if isinstance(result, Edited):
                self._recorder.list_edits(result.lines)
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
        return self._intake.presence.has_all(self._job.reading.fields) and worked >= min(
            CHECKPOINT_RATIO * self._checkpoint_seconds, CHECKPOINT_SECONDS
        )

    def _save_checkpoint(self) -> None:
        """After an error, completes the one that waits, unless the error is in its way too."""
        if self._checkpoint and not self._is_output_in_doubt:
            with suppress(Exception):
                self._collect(wait=True, until_checkpoint=True)
