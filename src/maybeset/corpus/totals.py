"""report.json, which `dedup` and `decontaminate` also return."""

from typing import Any, NotRequired, TypedDict

# The report lists this many unreadable records; errors.log has all of them.
MAX_LISTED_ERRORS = 100


class Counts(TypedDict):
    records: int
    """The sum of `kept`, `removed` and `skipped`."""
    kept: int
    removed: int
    in_reference: int
    """Removed as matches of dedup's `against`. The other removals are the input's own repeats."""
    skipped: int
    """Unreadable, and left out by `on_error="skip"`; in `decontaminate`, also binary files."""
    edited: int
    """Kept, with some lines or spans cut."""
    cut_lines: int
    cut_spans: int
    """`substring` counts these, and no lines."""
    text_bytes: int
    """Of the compared fields of all records."""
    removed_bytes: int
    removed_words: int
    """Both are of the compared fields, in removed records and in cuts."""
    empty: int
    """Kept without comparison, as their fields are missing values."""
    binary: int
    """Whole files that are not text, which `dedup` copies and `decontaminate` leaves out."""
    unreadable: int
    """Passed over by `on_error`, whether kept or skipped."""


COUNTS = tuple(Counts.__annotations__)


class FileCounts(Counts):
    file: str
    output: str


class Error(TypedDict):
    file: str
    line: int
    reason: str
    step: int


class BenchmarkCounts(TypedDict):
    file: str
    items: int
    too_short: int
    """Items that cannot be told from ordinary text, and so were not looked for."""
    leaked: int
    """Items that some document holds."""
    hits: int
    """Documents that were removed, each counted for the item that it matches best."""
    question_paths: list[str]
    answer_paths: list[str]
    """Where its questions and answers were found, such as `qas[].question`; eight at most."""
    canaries: int
    """The GUIDs that mark its files, and were looked for."""
    canary_documents: int
    """Documents that hold one of those."""


class ClusterSize(TypedDict):
    """The clusters of `least` to `most` records. Each is a kept document and this run's copies."""

    least: int
    most: int
    clusters: int
    removed: int


class RepeatedInput(TypedDict):
    file: str
    run: int
    """The state's run that had an earlier version of it."""
    removed: int
    """Its records that went as repeats of that version."""


class StepReport(Counts):
    """A step's `records` are those that the steps before it have left."""

    settings: dict[str, Any]
    old_rule: NotRequired[str]
    """Present if the state keeps an earlier release's rule: a sentence that says how it differs."""
    cluster_sizes: NotRequired[list[ClusterSize]]
    """Present if there is evidence, and it names what some record repeats."""
    expected_wrong_removals: NotRequired[float]
    benchmarks: NotRequired[list[BenchmarkCounts]]


class Report(StepReport):
    """For one step, it repeats that step's report. For several, it has their totals."""

    version: int
    steps: list[StepReport]
    files: list[FileCounts]
    errors: list[Error]
    evidence: str | None
    """The folder that holds the evidence and this report, if there is one."""
    leftovers: list[str]
    """Files in the output folder that earlier runs wrote and this one did not replace."""
    repeated_inputs: NotRequired[list[RepeatedInput]]
    undo_command: NotRequired[str]
    """Comes with `repeated_inputs`, and makes the state forget their earlier versions."""


def fates(report: StepReport) -> tuple[str, str]:
    """The words for the records that count as kept and as removed. `--annotate` removes none."""
    return ("unmarked", "marked") if report["settings"].get("annotate") else ("kept", "removed")


def how_read(benchmark: BenchmarkCounts) -> str:
    """Returns a line that says which fields of a benchmark were taken for what."""

    def listed(paths: list[str]) -> str:
        return ", ".join(f"column {p}" if p.isdecimal() else repr(p[-80:])[1:-1] for p in paths)

    parts = [
        f"question: {listed(benchmark['question_paths']) or 'the whole record'}",
        f"answer: {listed(benchmark['answer_paths']) or 'none named'}",
    ]
    if benchmark["canaries"]:
        parts.append(f"documents with its canary: {benchmark['canary_documents']:,}")
    return "; ".join(parts)


def step_name(step: StepReport) -> str:
    """Returns a step's mode, and its fields unless they are the usual one."""
    mode, fields = step["settings"]["mode"], step["settings"]["fields"]
    return str(mode) if fields in ([], ["text"]) else f"{mode} on {', '.join(fields)}"
