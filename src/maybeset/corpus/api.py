"""`maybeset.dedup` and `maybeset.decontaminate`."""

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeAlias

from maybeset.arguments import names_given, one_of, thread_count
from maybeset.corpus.curation.options import Curation
from maybeset.corpus.engines.launch import carry_out
from maybeset.corpus.job import Cluster, Job, OnError, Progress, Resources, memory_budget
from maybeset.corpus.lifecycle.earlier_reading import as_state_read_them
from maybeset.corpus.modes import ModeName
from maybeset.corpus.modes.exact import Normalization
from maybeset.corpus.modes.mode import Mode
from maybeset.corpus.modes.registry import make_mode
from maybeset.corpus.modes.substring import Boundary
from maybeset.corpus.output import safety
from maybeset.corpus.rule_versions import RULES_VERSION
from maybeset.corpus.state.parts import stored_rules
from maybeset.corpus.totals import Report
from maybeset.errors import InputError
from maybeset.execution.backend import EngineName, uses_ray
from maybeset.records.contract import Quoting, ReadOptions
from maybeset.records.formats.jsonl import require_use_of_records
from maybeset.records.inputs import discover
from maybeset.records.locations import as_path
from maybeset.storage.atomic import StrPath, require_local
from maybeset.storage.permissions import access_of_paths

Paths: TypeAlias = StrPath | Iterable[StrPath]
Names: TypeAlias = str | Iterable[str]

_FOR_TABLES = "for a table or texts in memory, call maybeset.duplicates or maybeset.contaminated"
# Words that no path is likely to be: with a line break, or with no slash, star or suffix.
_SENTENCE = re.compile(r"(?s).*\n.*|(?=.* )(?!.*\.\w+$)[^/*]*")


def dedup(
    inputs: Paths,
    output: StrPath | None = None,
    *,
    mode: ModeName = "exact",
    field: Names = (),
    normalize: Normalization | None = None,
    threshold: float | None = None,
    ngram: int | None = None,
    min_words: int | None = None,
    min_count: int | None = None,
    boundary: Boundary | None = None,
    code: bool = False,
    keep: str = "first",
    annotate: bool = False,
    count_field: str | None = None,
    against: Paths = (),
    state: StrPath | None = None,
    approximate: float | None = None,
    evidence: StrPath | None = None,
    dry_run: bool = False,
    on_error: OnError = "stop",
    memory: int | str = "1GB",
    workers: int | None = None,
    engine: EngineName = "local",
    ray_address: str | None = None,
    format: str | None = None,
    records: str | None = None,
    encoding: str = "utf-8",
    missing: Names = (),
    header: bool = True,
    quoting: Quoting = "auto",
    whole_files: bool = False,
    compression_level: int | None = None,
    progress: Callable[[Progress], None] | None = None,
) -> Report:
    """Copies `inputs` to the folder `output` without their duplicates, and returns the report.

    The first occurrence stays, or the one that `keep` chooses. Inputs are never written to, and
    nothing is removed on a filter's word alone unless `approximate` is given. Without `output`,
    records go to standard output. An unreadable record raises InputError. The options are those
    of `maybeset dedup`.
    """
    rule = make_mode(
        mode,
        normalize=normalize,
        threshold=threshold,
        ngram=ngram,
        min_words=min_words,
        min_count=min_count,
        boundary=boundary,
        code=code,
        approximate=approximate,
    )
    curation, fields = Curation(keep, annotate, count_field), names_given(field)
    curation.check(rule, fields, has_state=state is not None)
    if state and (stored := stored_rules(as_path(state))):
        rule = rule.continuing(stored)
    reading = ReadOptions(
        rule.purpose,
        fields,
        format,
        encoding,
        names_given(missing),
        whole_files,
        header,
        compression_level=compression_level,
        quoting=quoting,
        stops_at_bad=on_error == "stop",
        records=records,
        old_field_rules=rule.rules_version < RULES_VERSION,
    )
    job = _job(
        rule,
        (inputs, replace(reading, extras=curation.extras, added=curation.added)),
        (against, reading),
        (output, evidence, state),
        _resources(memory, workers, engine, ray_address),
        dry_run=dry_run,
        on_error=on_error,
        progress=progress,
    )
    if state and rule.rules_version < RULES_VERSION:
        as_read = partial(as_state_read_them, state=Path(as_path(state)))
        job = replace(job, sources=as_read(job.sources), against=as_read(job.against))
    return carry_out(replace(job, curation=curation))


def decontaminate(
    inputs: Paths,
    output: StrPath | None = None,
    *,
    against: Paths,
    against_field: Names = (),
    field: Names = (),
    min_overlap: float | None = None,
    ngram: int | None = None,
    rephrased: bool = False,
    annotate: bool = False,
    evidence: StrPath | None = None,
    dry_run: bool = False,
    on_error: OnError = "stop",
    memory: int | str = "1GB",
    workers: int | None = None,
    engine: EngineName = "local",
    ray_address: str | None = None,
    format: str | None = None,
    records: str | None = None,
    encoding: str = "utf-8",
    missing: Names = (),
    header: bool = True,
    quoting: Quoting = "auto",
    whole_files: bool = False,
    compression_level: int | None = None,
    progress: Callable[[Progress], None] | None = None,
) -> Report:
    """Copies `inputs` to `output` without the documents that hold an item of the benchmarks
    `against`, and returns the report. A benchmark with no usable item raises InputError.

    The options are those of `maybeset decontaminate`.
    """
    from maybeset.corpus.modes.benchmarks import Items, benchmark_reading
    from maybeset.corpus.modes.decontaminate import Decontaminate

    chosen = names_given(against_field)
    overlap = Decontaminate.min_overlap if min_overlap is None else min_overlap
    rule = Decontaminate(overlap, ngram, chosen, rephrased=rephrased)
    reading = ReadOptions(
        rule.purpose,
        names_given(field),
        format,
        encoding,
        names_given(missing),
        whole_files,
        header,
        compression_level=compression_level,
        quoting=quoting,
        stops_at_bad=on_error == "stop",
        records=records,
        added=rule.annotations if annotate else (),
        extras=tuple(own.name for own in rule.annotations if annotate),
    )
    items = benchmark_reading(chosen, encoding, header, quoting)
    job = _job(
        rule,
        (inputs, rule.reading(reading)),
        (against, items),
        (output, evidence, None),
        _resources(memory, workers, engine, ray_address),
        dry_run=dry_run,
        # A record that could not be read may hold an item.
        on_error="skip" if on_error == "keep" else on_error,
        progress=progress,
    )
    if not job.against:
        raise ValueError("give at least one benchmark to compare against")
    threads = job.resources.workers
    mode = rule.against(Items.read(job.against, chosen, threads), threads)
    return carry_out(replace(job, mode=mode, curation=Curation(annotate=annotate)))


def _paths(given: Paths) -> list[str]:
    if isinstance(given, str | os.PathLike):
        return [os.fspath(given)]
    if any(hasattr(type(given), name) for name in ("columns", "column_names")):
        raise TypeError(f"a {type(given).__name__} is not a path; {_FOR_TABLES}")
    for path in (paths := list(given)):
        if not isinstance(path, str | os.PathLike):
            raise TypeError(f"{path!r:.60} is not a path; {_FOR_TABLES}")
        if isinstance(path, str) and _SENTENCE.fullmatch(path) and not os.path.lexists(path):
            raise InputError(f"{path!r:.60}: No such file or directory; {_FOR_TABLES}")
    return [os.fspath(path) for path in paths]


def _resources(
    memory: int | str, workers: int | None, engine: EngineName, ray_address: str | None
) -> Resources:
    memory_bytes, threads = memory_budget(memory), thread_count("workers", workers)
    if not uses_ray(engine, ray_address):
        return Resources(memory_bytes, threads, None)
    own_threads = min(threads, thread_count("workers", None))
    return Resources(memory_bytes, own_threads, Cluster(ray_address, workers))


def _job(
    mode: Mode,
    inputs: tuple[Paths, ReadOptions],
    against: tuple[Paths, ReadOptions],
    folders: tuple[StrPath | None, StrPath | None, StrPath | None],
    resources: Resources,
    *,
    dry_run: bool,
    on_error: OnError,
    progress: Callable[[Progress], None] | None,
) -> Job:
    """Lists the files, and refuses a job that would harm one. `folders` are the output, the
    evidence and the state."""
    one_of("on_error", on_error, OnError)
    input_names, against_names = _paths(inputs[0]), _paths(against[0])
    if not input_names:
        raise ValueError("there are no inputs; give '-' to read standard input")
    if "" in folders:
        raise ValueError("a folder's name is empty; give '.' for the current one")
    output, evidence, state = (None if given is None else as_path(given) for given in folders)
    if state:
        require_local(state)
    job = Job(
        mode=mode,
        reading=inputs[1],
        sources=discover(input_names, inputs[1]),
        against=discover(against_names, against[1]),
        output=None if output == "-" else output,
        evidence=evidence,
        state=state,
        dry_run=dry_run,
        on_error=on_error,
        resources=resources,
        progress=progress,
        access=access_of_paths(filter(os.path.isdir, input_names + against_names)),
        curation=Curation(),
    )
    require_use_of_records([*job.sources, *job.against], job.reading)
    safety.check(job, input_names + against_names)
    return job
