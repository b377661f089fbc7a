"""`maybeset.dedup` and `maybeset.decontaminate`."""

import os
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, TypeAlias

from maybeset.arguments import format_size, size_bytes, thread_count
from maybeset.corpus import settings
from maybeset.corpus.engine import Engine, LocalEngine, on_ray
from maybeset.corpus.modes.seen import SetJudge
from maybeset.corpus.output import safety
from maybeset.corpus.report import page, samples
from maybeset.corpus.report.totals import Report
from maybeset.corpus.run import open_run
from maybeset.corpus.settings import Job, Mode, OnError, Progress
from maybeset.corpus.stages import Stage, make_stages
from maybeset.corpus.state.parts import stored_near_version
from maybeset.records.contract import Purpose, ReadOptions
from maybeset.records.inputs import discover
from maybeset.records.locations import as_path
from maybeset.storage.atomic import StrPath, require_local
from maybeset.storage.permissions import access_of_paths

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
    evidence: StrPath | None = None,
    dry_run: bool = False,
    on_error: OnError = "stop",
    memory: int | str = "1GB",
    workers: int | None = None,
    engine: Engine = "local",
    ray_address: str | None = None,
    format: str | None = None,
    encoding: str = "utf-8",
    missing: Names = (),
    header: bool = True,
    whole_files: bool = False,
    progress: Callable[[Progress], None] | None = None,
) -> Report:
    """Copies `inputs` to the folder `output` without their duplicates, and returns the report.

    The first occurrence stays, inputs are never written to, and nothing is removed on a filter's
    word alone unless `approximate` is given. Without `output`, records go to standard output.
    An unreadable record raises InputError. The options are those of `maybeset dedup`.
    """
    options = SimpleNamespace(**locals())
    settings.one_of("mode", mode, Mode)
    near_version = stored_near_version(as_path(state)) if mode == "near" and state else None
    reading = _reading(settings.purpose_of(mode, near_version), options)
    rules = settings.make_rules(
        mode,
        reading,
        threshold=threshold,
        ngram=ngram,
        min_words=min_words,
        code=code,
        approximate=approximate,
        near_version=near_version,
    )
    return _execute(_job(options, rules, reading, reading), options)


def decontaminate(
    inputs: Paths,
    output: StrPath | None = None,
    *,
    against: Paths,
    against_field: Names = (),
    field: Names = (),
    min_overlap: float | None = None,
    ngram: int | None = None,
    evidence: StrPath | None = None,
    dry_run: bool = False,
    on_error: OnError = "stop",
    memory: int | str = "1GB",
    workers: int | None = None,
    engine: Engine = "local",
    ray_address: str | None = None,
    format: str | None = None,
    encoding: str = "utf-8",
    missing: Names = (),
    header: bool = True,
    whole_files: bool = False,
    progress: Callable[[Progress], None] | None = None,
) -> Report:
    """Copies `inputs` to `output` without the documents that hold an item of the benchmarks
    `against`, and returns the report. A benchmark with no usable item raises InputError.

    The options are those of `maybeset decontaminate`.
    """
    options = SimpleNamespace(**locals(), state=None)
    if on_error == "keep":  # A record that could not be read may hold an item.
        options.on_error = "skip"
    reading = replace(_reading(settings.purpose_of("decontaminate"), options), checks_all=True)
    chosen = _names(against_field)
    by_name = not all(map(str.isdecimal, chosen))
    items = ReadOptions(Purpose.FIELDS, chosen, encoding=encoding, header=header or by_name)
    rules = settings.make_rules("decontaminate", reading, min_overlap=min_overlap, ngram=ngram)
    job = _job(options, rules | {"against_fields": list(items.fields)}, reading, items)
    if not job.references:
        raise ValueError("give at least one benchmark to compare against")
    return _execute(job, options)


def _names(given: Names) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)


def _paths(given: Paths) -> list[str]:
    if isinstance(given, str | os.PathLike):
        return [os.fspath(given)]
    return [os.fspath(path) for path in given]


def _reading(purpose: Purpose, options: SimpleNamespace) -> ReadOptions:
    return ReadOptions(
        purpose,
        _names(options.field),
        options.format,
        options.encoding,
        _names(options.missing),
        options.whole_files,
        options.header,
    )


def _job(
    options: SimpleNamespace, rules: dict[str, Any], reading: ReadOptions, of_against: ReadOptions
) -> Job:
    """`options` are the arguments of `dedup` or `decontaminate`."""
    settings.one_of("on_error", options.on_error, OnError)
    if (memory_bytes := size_bytes("memory", options.memory)) < settings.MIN_MEMORY_BYTES:
        least = format_size(settings.MIN_MEMORY_BYTES)
        raise ValueError(f"memory must be at least {least}, not {format_size(memory_bytes)}")
    inputs, against = _paths(options.inputs), _paths(options.against)
    if not inputs:
        raise ValueError("there are no inputs; give '-' to read standard input")
    if "" in (folders := (options.output, options.evidence, options.state)):
        raise ValueError("a folder's name is empty; give '.' for the current one")
    output, evidence, state = (None if given is None else as_path(given) for given in folders)
    if state:
        require_local(state)
    job = Job(
        rules=rules,
        reading=reading,
        sources=discover(inputs, reading),
        references=discover(against, of_against),
        output=None if output == "-" else output,
        evidence=evidence,
        state=state,
        dry_run=options.dry_run,
        on_error=options.on_error,
        memory_bytes=memory_bytes,
        workers=thread_count("workers", options.workers),
        progress=options.progress,
        access=access_of_paths(filter(os.path.isdir, inputs + against)),
    )
    safety.check(job, inputs + against)
    return job


def _execute(job: Job, options: SimpleNamespace) -> Report:
    if on_ray(options.engine, options.ray_address):
        from maybeset.corpus.cluster.engine import execute

        return execute(job, options.ray_address, options.workers)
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
        run.finish(
            judges, report, page.render(samples.collect(run), report) if run.evidence else b""
        )
    return report
