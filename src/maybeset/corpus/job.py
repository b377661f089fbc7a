"""What a run is asked to do: its options, its files, and the passes that it makes over them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeAlias

from maybeset.core.arguments import format_size, names_given, one_of, size_bytes, thread_count
from maybeset.corpus.steps.step import Step
from maybeset.execution.engines import EngineName, uses_ray
from maybeset.records.contract import AddedField, Quoting, ReadOptions, Source, Status
from maybeset.records.locations import as_path
from maybeset.storage.atomic import StrPath, require_local
from maybeset.storage.memory import affordable
from maybeset.storage.permissions import Access

OnError: TypeAlias = Literal["stop", "keep", "skip"]

MIN_MEMORY_BYTES = 1_000_000
_LARGE_BLOCKS_MEMORY_BYTES = 750_000_000
CLUSTER_FIELDS = (
    AddedField("is_duplicate", bool),
    AddedField("cluster_id", int),
    AddedField("cluster_size", int),
)


def memory_budget(memory: int | str) -> int:
    if (memory_bytes := size_bytes("memory", memory)) < MIN_MEMORY_BYTES:
        least = format_size(MIN_MEMORY_BYTES)
        raise ValueError(f"memory must be at least {least}, not {format_size(memory_bytes)}")
    return memory_bytes


class Progress(NamedTuple):
    """How far a run has come. A pipeline may read its inputs several times."""

    done_bytes: int
    total_bytes: int | None
    """Of all the passes. None when a pipe is among the inputs."""
    records: int
    removed: int
    """Both are counted from the start of the present pass."""
    resumed_files: int
    """The inputs that an interrupted run had finished, in the pass in which it stopped."""
    steps: range = range(0)
    """The indexes of the steps that are at work. Empty in a pass that only writes."""


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """The options of a run that belong to no one step.

    Args:
        annotate: Remove nothing, and add fields that say what would go.
        count_field: Write into this field how many records each survivor stands for. Earlier counts
            are summed.
        state: A folder in which to remember across runs.
        evidence: A folder for the report and the lists of what was removed. By default
            `.maybeset/NAME` beside the output.
        dry_run: Write the report alone.
        memory: The memory for what has been seen, on each machine. The rest goes to disk.
        workers: The number of threads. By default one for each core.
        engine: Where the work is done: on this machine, or on a Ray cluster.
        ray_address: The cluster to join, as `HOST:PORT` or `auto`. By default `RAY_ADDRESS`, or
            else Ray is started here.
        compression_level: The level of compressed output, on its codec's own scale. By default a
            fast one, and a file that loses nothing is copied.
        on_error: What to do with a malformed record or an absent field. Decontamination skips
            where other steps would keep, since the record may hold an item.
        format: `lines`, `json`, `jsonl`, `csv`, `tsv`, `wet`, `parquet` or `arrow`. By default the
            file's name decides.
        records: The key of the list that holds a JSON object's records, such as `response.docs`.
        encoding: The encoding of text files.
        missing: More spellings of a missing value.
        header: Whether CSV and TSV have a header. Without one, a field is a column's number, from
            1.
        quoting: Whether a quote may enclose a cell of CSV or TSV, or is plain text.
        whole_files: Take each file for one document.
        progress: A function that is called with a `Progress` again and again.
    """

    annotate: bool = False
    count_field: str | None = None
    state: StrPath | None = None
    evidence: StrPath | None = None
    dry_run: bool = False
    memory: int | str = "1GB"
    workers: int | None = None
    engine: EngineName = "local"
    ray_address: str | None = None
    compression_level: int | None = None
    on_error: OnError = "stop"
    format: str | None = None
    records: str | None = None
    encoding: str = "utf-8"
    missing: str | Iterable[str] = ()
    header: bool = True
    quoting: Quoting = "auto"
    whole_files: bool = False
    progress: Callable[[Progress], None] | None = None

    def __post_init__(self) -> None:
        one_of("on_error", self.on_error, OnError)
        memory_budget(self.memory), thread_count("workers", self.workers)
        uses_ray(self.engine, self.ray_address)
        state, evidence = folder_given(self.state), folder_given(self.evidence)
        if state:
            require_local(state)
        vars(self).update(state=state, evidence=evidence, missing=names_given(self.missing))

    def added_fields(self, step: Step) -> tuple[AddedField, ...]:
        """Returns the fields to write into each record, if `step` is the run's last."""
        counts = [AddedField(self.count_field, int, replaces=True)] if self.count_field else []
        return (*((step.annotations or CLUSTER_FIELDS) if self.annotate else ()), *counts)

    def reading(self, added: tuple[AddedField, ...] = ()) -> ReadOptions:
        """Returns what all steps' ways to read have in common."""
        names = "format", "records", "encoding", "missing", "header", "quoting", "whole_files"
        return ReadOptions(
            **{name: getattr(self, name) for name in names},
            compression_level=self.compression_level,
            extras=tuple(field.name for field in added),
            added=added,
        )


def folder_given(given: StrPath | None) -> str | None:
    if given == "":
        raise ValueError("a folder's name is empty; give '.' for the current one")
    return None if given is None else as_path(given)


class Pass(NamedTuple):
    """One reading of the inputs, or of one step's references."""

    steps: range
    """The indexes of the steps that decide in it."""
    writes: bool = False
    is_references: bool = False

    @property
    def numbers_records(self) -> bool:
        """Whether it is the first pass over its files, which gives their records numbers."""
        return self.is_references or self.steps.start == 0


@dataclass(frozen=True)
class Job:
    """A run whose files have been listed. Each worker has a copy."""

    steps: tuple[Step, ...]
    options: RunOptions
    sources: list[Source]
    """The inputs, as the first step reads them."""
    references: list[list[Source]]
    """For each step, the files of its `against`."""
    output: str | None
    access: Access
    """Who may enter the folders that were given as inputs."""

    @property
    def against(self) -> list[Source]:
        return [source for own in self.references for source in own]

    @cached_property
    def added(self) -> tuple[AddedField, ...]:
        return self.options.added_fields(self.steps[-1])

    @cached_property
    def readings(self) -> list[ReadOptions]:
        """How each step reads the inputs."""
        return input_readings(self.steps, self.options)

    @cached_property
    def reference_readings(self) -> list[ReadOptions]:
        return [step.reference_reading(self.options.reading()) for step in self.steps]

    @property
    def counts_clusters(self) -> bool:
        """Whether a field that it adds tells how many records each survivor stands for."""
        return bool(self.options.count_field) or CLUSTER_FIELDS[0] in self.added

    @cached_property
    def passes(self) -> list[Pass]:
        """The steps share a pass, except after one that cuts or that defers its verdicts. The last
        pass writes, and decides too if nothing that it writes depends on later records."""
        passes = [
            Pass(range(at, at + 1), is_references=True)
            for at, references in enumerate(self.references)
            if references
        ]
        start, count = 0, len(self.steps)
        for end, step in enumerate(self.steps, 1):
            if step.defers or (self.counts_clusters if end == count else type(step).cutter):
                passes.append(Pass(range(start, start := end)))
        return [*passes, Pass(range(start, count), writes=True)]

    @property
    def reads_again(self) -> bool:
        """Whether it reads its inputs more than once."""
        return not self.passes[-1].numbers_records

    def skips(self, step: int) -> bool:
        """Whether that step leaves out the records that it cannot read."""
        on_error = self.options.on_error
        return on_error == "skip" or (on_error == "keep" and not self.steps[step].finds_copies)

    def skipped(self, step: int) -> list[Status]:
        """Returns the statuses of the records that the step leaves out without judging them."""
        return [Status.BAD] * self.skips(step) + [Status.BINARY] * self.readings[step].checks_all

    @cached_property
    def step_rules(self) -> list[dict[str, Any]]:
        """For each step, everything that decides which records stay, as JSON."""
        missing = sorted(set(self.options.missing))
        return [
            {"mode": step.mode, "fields": list(step.field or ["text"]), "missing": missing}
            | step.rules()
            for step in self.steps
        ]

    @property
    def rules(self) -> dict[str, Any]:
        """What a state records. It refuses other rules."""
        if len(self.steps) == 1:
            return self.step_rules[0]
        # A record that one step skips is not judged by the next.
        skips = [self.skips(step) for step in range(len(self.steps))]
        return {"mode": "pipeline", "steps": self.step_rules, "skips": skips}

    @property
    def count_rows(self) -> int:
        """The rows of counts for each input: one for each step, and a total of several steps."""
        return len(self.steps) + (len(self.steps) > 1)

    @property
    def keeps(self) -> str:
        """The steps' `keep` options, joined by commas."""
        return ",".join(getattr(step, "keep", "first") for step in self.steps)

    @property
    def has_evidence(self) -> bool:
        return bool(self.output or self.options.evidence)

    @cached_property
    def tracks_causes(self) -> bool:
        """Whether this run or a later one must know which document a removed one repeats."""
        explains = self.has_evidence and not all(source.plain_lines for source in self.sources)
        # The causes also tell which removals the references account for.
        asks = explains or self.reads_again or bool(self.against or self.options.state)
        return asks and any(step.names_causes for step in self.steps)

    @property
    def keeps_journals(self) -> bool:
        """Whether anything will read the steps' decisions after their batch has been written."""
        return self.tracks_causes or self.reads_again or self.options.state is not None

    @cached_property
    def can_resume(self) -> bool:
        """Whether it makes checkpoints. That needs an output folder, no pipe among the inputs, and
        more than one input or pass."""
        stored = all(source.size_bytes is not None for source in (*self.sources, *self.against))
        has_stops = len(self.sources) > 1 or self.reads_again
        return stored and has_stops and self.output is not None and not self.options.dry_run


def input_readings(steps: tuple[Step, ...], options: RunOptions) -> list[ReadOptions]:
    common = options.reading(options.added_fields(steps[-1]))
    if steps[1:] and any(step.reading(common).checks_all for step in steps):
        common = replace(common, is_checked_too=True)
    # The fingerprints of a step that cuts are larger than its text.
    if not any(type(step).cutter for step in steps):
        has_room = affordable(memory_budget(options.memory)) >= _LARGE_BLOCKS_MEMORY_BYTES
        common = replace(common, large_blocks=has_room)
    first, *later = (step.reading(common) for step in steps)
    # A later step goes on past a record that it cannot read, if an earlier one has removed it.
    return [replace(first, stops_at_bad=options.on_error == "stop"), *later]
