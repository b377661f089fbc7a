"""`maybeset.dedup` and `maybeset.decontaminate`."""

import os
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from typing import Any, TypeAlias

from maybeset.arguments import format_size, size_bytes, thread_count
from maybeset.corpus import page, safety, settings
from maybeset.corpus.engine import Engine, LocalEngine, on_ray
from maybeset.corpus.inputs import discover
from maybeset.corpus.modes.seen import SetJudge
from maybeset.corpus.records import Purpose, ReadOptions
from maybeset.corpus.report import Report
from maybeset.corpus.run import open_run
from maybeset.corpus.settings import Job, Mode, OnError, Progress
from maybeset.corpus.stages import Stage, make_stages
from maybeset.storage.atomic import StrPath

Paths: TypeAlias = StrPath | Iterable[StrPath]
Names: TypeAlias = str | Iterable[str]


def dedup(
    inputs: Paths,
    output: StrPath | None = None,
    *,
    mode: Mode = "exact",
    field: Names = (),
    threshold: float | None = None,
    ngram: int | None = None,
    min_words: int | None = None,
    code: bool = False,
    against: Paths = (),
    state: StrPath | None = None,
    approximate: float | None = None,
    dry_run: bool = False,
    on_error: OnError = "stop",
    memory: int | str = "1GB",
    workers: int | None = None,
    engine: Engine = "local",
    ray_address: str | None = None,
    format: str | None = None,
    encoding: str = "utf-8",
    missing: Names = (),
    whole_files: bool = False,
    progress: Callable[[Progress], None] | None = None,
) -> Report:
    """Copies `inputs` to the folder `output` without their duplicates, and returns the report.

    The first occurrence stays, inputs are never written to, and nothing is removed on a filter's
    word alone unless `approximate` is given. Without `output`, records go to standard output.
    An unreadable record raises InputError. The options are those of `maybeset dedup`.
    """
    settings.one_of("mode", mode, Mode)
    reading = ReadOptions(
        settings.purpose_of(mode), _names(field), format, encoding, _names(missing), whole_files
    )
    rules = settings.make_rules(
        mode,
        reading,
        threshold=threshold,
        ngram=ngram,
        min_words=min_words,
        code=code,
        approximate=approximate,
    )
    job = _job(
        rules,
        reading,
        reading,
        inputs,
        against,
        output,
        state,
        dry_run,
        on_error,
        memory,
        workers,
        progress,
    )
    return _execute(job, engine, ray_address, workers)


def decontaminate(
    inputs: Paths,
    output: StrPath | None = None,
    *,
    against: Paths,
    against_field: Names = (),
    field: Names = (),
    ngram: int | None = None,
    dry_run: bool = False,
    on_error: OnError = "stop",
    memory: int | str = "1GB",
    workers: int | None = None,
    engine: Engine = "local",
    ray_address: str | None = None,
    format: str | None = None,
    encoding: str = "utf-8",
    missing: Names = (),
    whole_files: bool = False,
    progress: Callable[[Progress], None] | None = None,
) -> Report:
    """Copies `inputs` to `output` without the documents that hold an item of the benchmarks
    `against`, and returns the report. A benchmark with no usable item raises InputError.

    The options are those of `maybeset decontaminate`.
    """
    mode = "decontaminate"
    reading = ReadOptions(
        settings.purpose_of(mode), _names(field), format, encoding, _names(missing), whole_files
    )
    items = ReadOptions(Purpose.FIELDS, _names(against_field), encoding=encoding)
    rules = settings.make_rules(mode, reading, ngram=ngram) | {"against_fields": list(items.fields)}
    job = _job(
        rules,
        reading,
        items,
        inputs,
        against,
        output,
        None,
        dry_run,
        on_error,
        memory,
        workers,
        progress,
    )
    if not job.references:
        raise ValueError("give at least one benchmark to compare against")
    return _execute(job, engine, ray_address, workers)


def _names(given: Names) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)


def _paths(given: Paths) -> list[str]:
    if isinstance(given, str | os.PathLike):
        return [os.fspath(given)]
    return [os.fspath(path) for path in given]


def _job(
    rules: dict[str, Any],
    reading: ReadOptions,
    reference_reading: ReadOptions,
    inputs: Paths,
    against: Paths,
    output: StrPath | None,
    state: StrPath | None,
    dry_run: bool,
    on_error: OnError,
    memory: int | str,
    workers: int | None,
    progress: Callable[[Progress], None] | None,
) -> Job:
    settings.one_of("on_error", on_error, OnError)
    if (memory_bytes := size_bytes("memory", memory)) < settings.MIN_MEMORY_BYTES:
        least = format_size(settings.MIN_MEMORY_BYTES)
        raise ValueError(f"memory must be at least {least}, not {format_size(memory_bytes)}")
    input_paths, reference_paths = _paths(inputs), _paths(against)
    if not input_paths:
        raise ValueError("there are no inputs; give '-' to read standard input")
    if "" in (output, state):
        raise ValueError("a folder's name is empty; give '.' for the current one")
    job = Job(
        rules,
        reading,
        discover(input_paths, reading),
        discover(reference_paths, reference_reading) if reference_paths else [],
        None if output in (None, "-") else os.fspath(output or ""),
        state,
        dry_run,
        on_error,
        memory_bytes,
        thread_count("workers", workers),
        progress,
    )
    safety.check(job, input_paths + reference_paths)
    return job


def _execute(job: Job, engine: Engine, ray_address: str | None, workers: int | None) -> Report:
    if on_ray(engine, ray_address):
        from maybeset.corpus.cluster.engine import execute

        return execute(job, ray_address, workers)
    benchmark = None
    if job.mode == "decontaminate":
        from maybeset.corpus.modes.decontaminate import Benchmarks

        benchmark = Benchmarks(job)
    with open_run(job) as run, ExitStack() as stack:
        if benchmark:
            stages = [Stage("benchmarks", benchmark.matcher, lambda: benchmark)]
        else:
            stages = make_stages(run)
        judges = {s.name: stack.enter_context(closing(s.make_judge())) for s in stages}

        def mistakes() -> float:
            return sum(j.expected_mistakes() for j in judges.values() if isinstance(j, SetJudge))

        if not run.resumed_files:
            run.tally.earlier_mistakes = mistakes()
        LocalEngine(run, stages, judges).process()
        report = run.report()
        if job.rules.get("approximate"):
            report["expected_wrong_removals"] = mistakes() - run.tally.earlier_mistakes
        if benchmark:
            report["benchmarks"] = benchmark.counts(run.tally.hits)
        run.finish(judges, report, page.render(run, report) if run.folder else b"")
    return report
