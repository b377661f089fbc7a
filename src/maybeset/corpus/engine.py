"""The local engine. One thread reads, a pool parses and fingerprints, the caller's thread judges in
order, the pool renders, and one thread records."""

import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from maybeset.corpus.modes.base import Judge, Verdict
from maybeset.corpus.modes.exact import ExactJudge
from maybeset.corpus.output.recorder import Recorder
from maybeset.corpus.output.sinks import StandardOutput
from maybeset.corpus.references import ReferenceMatches
from maybeset.corpus.report import evidence
from maybeset.corpus.report.totals import Error
from maybeset.corpus.run import Run
from maybeset.corpus.settings import OnError, Progress, one_of
from maybeset.corpus.stages import Stage
from maybeset.corpus.state.ledger import Entry
from maybeset.corpus.state.replay import EarlierInputs
from maybeset.errors import InputError
from maybeset.execution.threads import Backlog, ordered_map
from maybeset.records.contract import Batch, Block, Source, Status
from maybeset.records.presence import Presence

Engine: TypeAlias = Literal["local", "ray"]

# A checkpoint follows a finished input once the work since the last is this many times what that
# cost, or has taken this long.
_CHECKPOINT_RATIO, _CHECKPOINT_SECONDS = 20, 30


def on_ray(engine: Engine, ray_address: str | None) -> bool:
    one_of("engine", engine, Engine)
    if ray_address is not None and engine != "ray":
        raise ValueError("--ray-address is for --engine ray; give both")
    return engine == "ray"


def errors_in(batch: Batch, name: str, lines_before: int, on_error: OnError) -> list[Error]:
    errors = [
        Error(file=name, line=lines_before + problem.line, reason=problem.reason)
        for problem in batch.problems
    ]
    if errors and on_error == "stop":
        raise stopped_by(errors[0])
    return errors


def stopped_by(error: Error) -> InputError:
    cure = "--on-error keep or skip passes over such records"
    return InputError("{file}, line {line}: {reason} ({cure})".format(**error, cure=cure))


@dataclass(frozen=True)
class _Task:
    source: Source
    reference: bool
    content: str | None
    earlier: int | None
    """The ledger's place for this very input, if the state has seen it."""


class _Prepared(NamedTuple):
    task: _Task
    batch: Batch | None
    """None ends the task."""
    fingerprints: Sequence[Any] = ()
    input_bytes: int = 0


class LocalEngine:
    def __init__(self, run: Run, stages: Sequence[Stage], judges: Mapping[str, Judge[Any]]) -> None:
        self._run, self._job, self._stages, self._judges = run, run.job, stages, judges
        self._ahead = run.job.workers + 2
        self._earlier_verdicts = run.journal.verdicts()
        self._next_number, self._next_place = run.ledger.next_number, len(run.ledger.entries)
        self._matches: ReferenceMatches | None = None
        self._recorders: deque[Recorder] = deque()
        self._last_checkpoint, self._checkpoint_seconds = time.monotonic(), 0.0

        job, finished = run.job, run.resumed_files
        judged = job.references if job.mode != "decontaminate" and not finished else []
        self._inputs = [(s, True) for s in judged] + [(s, False) for s in job.sources[finished:]]
        sizes = [source.size_bytes for source in (*judged, *job.sources)]
        self._progress = Progress(
            sum(source.size_bytes or 0 for source in job.sources[:finished]),
            None if None in sizes else sum(filter(None, sizes)),
            sum(counts["records"] for counts in run.tally.counts),
            sum(counts["removed"] for counts in run.tally.counts),
            finished,
        )
        self._earlier = EarlierInputs(run.ledger.entries, run.tally.entries)
        # No checkpoint is made before every field has been found.
        self._presence = Presence(set(job.reading.fields if finished else ()))

    def process(self) -> None:
        with ExitStack() as stack:
            if self._job.references and self._job.mode != "decontaminate":
                self._matches = ReferenceMatches(self._run, self._stages, stack)
                for reference in self._job.references if self._run.resumed_files else ():
                    self._matches.recall(reference)
            self._process_inputs()

    def _process_inputs(self) -> None:
        self._advance(0, 0, 0)
        try:
            with (
                ThreadPoolExecutor(self._job.workers, "maybeset worker") as pool,
                Backlog(self._ahead, self._interrupt_output) as backlog,
                closing(ordered_map(self._prepare, self._read(), pool, self._ahead)) as prepared,
            ):
                for first in prepared:
                    self._process_input(first, prepared, pool, backlog)
                    if not first.task.reference:
                        self._consider_checkpoint(first.task.source, backlog)
                backlog.drain()
                self._presence.require_all(self._job.reading.fields)
        except BaseException as error:
            for recorder in self._recorders:
                recorder.abandon(error)
            raise

    def _interrupt_output(self) -> None:
        if isinstance(self._run.output, StandardOutput):
            self._run.output.interrupt()

    def _read(self) -> Iterator[tuple[_Task, Block | None]]:
        for source, reference in self._inputs:
            known = self._job.state is not None and source.size_bytes is not None
            content = source.content_digest() if known else None
            task = _Task(source, reference, content, self._earlier.find(source, content, reference))
            if not (reference and task.earlier is not None):
                yield from ((task, block) for block in source.blocks())
                yield task, None
            elif self._matches:
                self._matches.recall(source)

    def _prepare(self, item: tuple[_Task, Block | None]) -> _Prepared:
        task, block = item
        if block is None:
            return _Prepared(task, None)
        batch = block.parse()
        if task.earlier is not None:
            return _Prepared(task, batch, (), block.input_bytes)
        first, *later = self._stages
        fingerprints, dead = [first.fingerprint(batch)], None
        if (
            later
            and not task.reference
            and isinstance(exact := self._judges[first.name], ExactJudge)
        ):
            dead = exact.sure_to_remove(fingerprints[0])
        fingerprints += [stage.fingerprint(batch, dead) for stage in later]
        return _Prepared(task, batch, fingerprints, block.input_bytes)

    def _entry_for(self, task: _Task) -> tuple[Entry, int]:
        if task.earlier is None:
            self._next_place += 1
            entry = Entry.of(task.source, task.content, task.reference, self._next_number)
            return entry, self._next_place - 1
        return self._run.ledger.entries[task.earlier], task.earlier

    def _process_input(
        self, item: _Prepared, rest: Iterator[_Prepared], pool: Executor, backlog: Backlog
    ) -> None:
        task, job = item.task, self._job
        entry, place = self._entry_for(task)
        recorder = Recorder(self._run, task.source, entry, place, self._matches)
        self._recorders.append(recorder)
        backlog.submit(recorder.begin)
        number, lines, presence = entry.first, 0, Presence()
        while (batch := item.batch) is not None:
            errors = errors_in(batch, task.source.name, lines, job.on_error)
            presence.take(batch)
            records, live = len(batch.status), batch.status == Status.OK.value
            if task.reference:
                assert self._matches
                for stage, fingerprints in zip(self._stages, item.fingerprints, strict=True):
                    self._judges[stage.name].remember(fingerprints, live, number)
                    self._matches.remember(stage.name, fingerprints, live)
                backlog.submit(partial(recorder.take_reference, batch, errors))
                self._advance(item.input_bytes, 0, 0)
            else:
                if task.earlier is None:
                    verdict = Verdict.keeping(records)
                    for stage, fingerprints in zip(self._stages, item.fingerprints, strict=True):
                        self._judges[stage.name].judge(
                            fingerprints, live & ~verdict.removed, number, verdict
                        )
                else:
                    verdict = self._earlier_verdicts.replay(number, records)
                self._deliver(recorder, batch, errors, verdict, pool, backlog)
                self._advance(item.input_bytes, records, int(np.count_nonzero(verdict.removed)))
            number, lines = number + records, lines + batch.lines
            item = next(rest)
        if task.reference:
            presence.require_any(job.reading.fields, task.source.name)
        self._presence = Presence.of_all([self._presence, presence])
        if task.earlier is None:
            self._next_number = number
        backlog.submit(recorder.end)
        backlog.submit(self._recorders.popleft)

    def _deliver(
        self,
        recorder: Recorder,
        batch: Batch,
        errors: list[Error],
        verdict: Verdict,
        pool: Executor,
        backlog: Backlog,
    ) -> None:
        skips, output = self._job.on_error == "skip", self._run.output
        compress = output.compresses if output else None
        rendering = pool.submit(evidence.render, batch, verdict, skip_bad=skips, compress=compress)
        backlog.submit(lambda: recorder.take(batch, errors, verdict, rendering.result()))

    def _advance(self, input_bytes: int, records: int, removed: int) -> None:
        now = self._progress
        self._progress = now._replace(
            done_bytes=now.done_bytes + input_bytes,
            records=now.records + records,
            removed=now.removed + removed,
        )
        if self._job.progress:
            self._job.progress(self._progress)

    def _consider_checkpoint(self, finished: Source, backlog: Backlog) -> None:
        if not self._run.resumable or finished is self._job.sources[-1]:
            return
        if not self._presence.has_all(self._job.reading.fields):
            return
        worked = time.monotonic() - self._last_checkpoint
        if worked >= min(_CHECKPOINT_RATIO * self._checkpoint_seconds, _CHECKPOINT_SECONDS):
            backlog.drain()
            start = time.monotonic()
            self._run.checkpoint(self._judges)
            self._last_checkpoint = time.monotonic()
            self._checkpoint_seconds = self._last_checkpoint - start
