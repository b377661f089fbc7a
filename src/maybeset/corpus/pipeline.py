"""`maybeset.Pipeline`: several steps over a corpus, with one write at the end."""

import os
import re
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, Self, TypeAlias

from maybeset.core.arguments import thread_count
from maybeset.corpus.job import Job, RunOptions, folder_given, input_readings
from maybeset.corpus.option_docs import documenting, options_of
from maybeset.corpus.output import safety
from maybeset.corpus.rule_versions import RULES_VERSION
from maybeset.corpus.run.launch import carry_out
from maybeset.corpus.state.earlier_reading import as_state_read_them
from maybeset.corpus.state.parts import stored_rules
from maybeset.corpus.steps.decontaminate import Decontaminate
from maybeset.corpus.steps.step import Step
from maybeset.corpus.totals import Report
from maybeset.errors import InputError
from maybeset.records import auto
from maybeset.records.formats.json.source import require_use_of_records
from maybeset.records.inputs import discover, require_same_records
from maybeset.storage.atomic import StrPath
from maybeset.storage.permissions import access_of_paths

Paths: TypeAlias = StrPath | Iterable[StrPath]

MOST_STEPS = 64
_FOR_TABLES = "for a table or texts in memory, call maybeset.duplicates or maybeset.contaminated"
# Words that no path is likely to be: with a line break, or with no slash, star or suffix.
_SENTENCE = re.compile(r"(?s).*\n.*|(?=.* )(?!.*\.\w+$)[^/*]*")
# Every format can hold such a name as it is.
_PLAIN_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,127}")


class Pipeline:
    """Steps that remove records or cut text, each from what the steps before it leave.

    The records that come out are those that the steps' commands would give, run in turn. But the
    steps only note their decisions, so the corpus is written once, and there is one report.

    Args:
        steps: From `maybeset.steps`, in order.

    Raises:
        ValueError: There is no step, or `Decontaminate` follows a step that cuts.

    Example:
        >>> from pathlib import Path
        >>> from maybeset.steps import Exact, Near
        >>> rows = ["url,text", "http://a.org,Hello", "https://A.org/,Hi", "http://b.org,hello"]
        >>> _ = Path("pages.csv").write_text("\\n".join(rows))
        >>> report = Pipeline([Exact(field="url", normalize="url"), Near()]).run("pages.csv", "out")
        >>> [step["removed"] for step in report["steps"]]
        [1, 1]
    """

    def __init__(self, steps: Iterable[Step]) -> None:
        self.steps = tuple(steps)
        if not 0 < len(self.steps) <= MOST_STEPS:
            raise ValueError(f"a pipeline has 1 to {MOST_STEPS} steps, not {len(self.steps)}")
        cutting = None
        for number, step in enumerate(self.steps, 1):
            if not isinstance(step, Step):
                raise TypeError(f"step {number} is {step!r:.60}; give one such as Near()")
            if isinstance(step, Decontaminate) and not step.against:
                raise ValueError(f"step {number}: give at least one benchmark to compare against")
            if cutting and isinstance(step, Decontaminate):
                raise ValueError(
                    f"step {number} ({step.mode}) follows {cutting}, which may cut a repeated "
                    "question and leave its answer unrecognised; decontaminate first"
                )
            cutting = cutting or (type(step).cutter and f"step {number} ({step.mode})")

    @classmethod
    def load(cls, path: StrPath) -> Self:
        """Reads a pipeline from a TOML file, as `maybeset run` does.

        Args:
            path: The file. It has a `[[step]]` table for each step, with its `mode` and options.

        Returns:
            The pipeline. Relative paths in `against` start from the file's folder.

        Raises:
            InputError: The file has a mistake. The message names its line or its step.
        """
        from maybeset.corpus.pipeline_file import read_steps

        try:
            return cls(read_steps(path))
        except ValueError as error:
            raise InputError(f"{os.fspath(path)}: {error}") from None

    def __repr__(self) -> str:
        return f"Pipeline({list(self.steps)!r})"

    @documenting(options_of(RunOptions))
    def run(
        self, inputs: Paths, output: StrPath | None = None, *, against: Paths = (), **options: Any
    ) -> Report:
        """Copies the inputs to the output without what the steps remove or cut.

        Inputs are never written to. After a kill, the same call goes on from where it was.

        Args:
            inputs: Files, folders, globs or URLs, read in this order. `-` is standard input.
            output: A folder that will mirror the inputs. By default standard output.
            against: References for every step but `Decontaminate`, besides the step's own.
            **options: Those of `RunOptions`.

        Returns:
            The report, as in `report.json`. Its `steps` have each step's counts.

        Raises:
            InputError: A file or a record cannot be read.
            ValueError: Some options cannot be used together, or the run would harm an input.
            IncompatibleError: The `state` was made with other steps or settings.
        """
        run = RunOptions(**options)
        steps = self._continuing(run.state)
        _check_options(steps, run)
        return carry_out(_job(steps, run, _paths(inputs), _paths(against), folder_given(output)))

    def _continuing(self, state: StrPath | None) -> tuple[Step, ...]:
        """Returns the steps with the version of the rules that the state has recorded."""
        rules = stored_rules(state) if state else None
        stored = [] if rules is None else rules.get("steps", [rules])
        if not isinstance(stored, list) or len(stored) != len(self.steps):
            return self.steps  # If there is a state, it will refuse them.
        return tuple(step.continuing(own) for step, own in zip(self.steps, stored, strict=True))


def _check_options(steps: Sequence[Step], run: RunOptions) -> None:
    """Raises ValueError, with the reason, for what cannot be done together."""
    adding = (
        "--annotate" if run.annotate else "--count-field" if run.count_field is not None else ""
    )
    if run.annotate and steps[1:]:
        raise ValueError("--annotate is for a single step; use --dry-run to see what each would do")
    if adding and run.state:
        raise ValueError(
            f"{adding} cannot be used with --state: later runs would change the counts that "
            "this one has written; give all the inputs to one run, or use --against"
        )
    if run.count_field is not None and not _PLAIN_NAME.fullmatch(run.count_field):
        raise ValueError(
            "--count-field takes a name of letters, digits, - and _ that starts with a letter "
            f"or _, not {run.count_field!r}"
        )
    added = [field.name for field in run.added_fields(steps[-1])]
    for step in steps:
        if run.annotate and type(step).cutter:
            raise ValueError(
                f"--annotate leaves every text as it is, and mode {step.mode} edits texts; "
                "use --dry-run to see what it would cut"
            )
        if adding and step.finds_copies and not step.names_causes:
            raise ValueError(f"{adding} must know each copy's original, and --approximate does not")
        if step.looks_ahead and run.state:
            raise ValueError(
                f"{step.looks_ahead} cannot be used with --state: later runs would change what "
                "this one should have cut; give all the inputs to one run, or use --against"
            )
        compared = auto.RULES.keys if step.field == (auto.NAME,) else step.field or ("text",)
        # `meta.body` is within `meta`, and a table's header matches in any case.
        names = [re.split(r"\.|\[", path)[0].casefold() for path in (*compared, "id", *added)]
        if taken := [name for name in added if names.count(name.casefold()) > 1]:
            raise ValueError(f"{taken[0]!r} is in use, and cannot be written as a new field")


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


def _job(
    steps: tuple[Step, ...],
    run: RunOptions,
    inputs: list[str],
    against: list[str],
    output: str | None,
) -> Job:
    """Lists the files, and refuses a job that would harm one."""
    if not inputs:
        raise ValueError("there are no inputs; give '-' to read standard input")
    first, *later = input_readings(steps, run)
    sources = discover(inputs, first)
    for reading in later:
        require_same_records(sources, reading)
    if against and not any(step.finds_copies for step in steps):
        raise ValueError("no step takes --against; list benchmarks in the step's own `against`")
    named = [_paths(step.against) + against * step.finds_copies for step in steps]
    readings = (step.reference_reading(run.reading()) for step in steps)
    references = list(map(discover, named, readings))
    require_use_of_records(list(chain(sources, *references)), first)
    if run.state and steps[0].rules_version < RULES_VERSION:
        sources, *references = (
            as_state_read_them(s, Path(run.state)) for s in (sources, *references)
        )
    given = [*inputs, *(name for own in named for name in own)]
    access = access_of_paths(filter(os.path.isdir, given))
    job = Job(steps, run, sources, references, None if output == "-" else output, access)
    safety.check(job, given)
    threads = thread_count("workers", run.workers)
    ready = (
        step.with_references(own, threads) for step, own in zip(steps, references, strict=True)
    )
    return Job(tuple(ready), run, sources, references, job.output, access)
