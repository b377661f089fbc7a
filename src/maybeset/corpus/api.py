"""`maybeset.dedup` and `maybeset.decontaminate`, which are pipelines of one step."""

from typing import Any

from maybeset.corpus.job import RunOptions
from maybeset.corpus.option_docs import documenting, options_of
from maybeset.corpus.options import dedup_modes, make_step, merged_options
from maybeset.corpus.pipeline import Paths, Pipeline
from maybeset.corpus.steps.decontaminate import Decontaminate
from maybeset.corpus.steps.step import Step
from maybeset.corpus.totals import Report
from maybeset.storage.atomic import StrPath

RUN_OPTIONS = options_of(RunOptions)
DEDUP_OPTIONS = merged_options(dedup_modes().values()) | RUN_OPTIONS
DECONTAMINATE_OPTIONS = options_of(Decontaminate) | {
    name: option for name, option in RUN_OPTIONS.items() if name not in ("state", "count_field")
}


@documenting(DEDUP_OPTIONS)
def dedup(
    inputs: Paths, output: StrPath | None = None, *, mode: str = "exact", **options: Any
) -> Report:
    """Copies the inputs to the output without their duplicates, in their order.

    The first copy stays, or the one that `keep` chooses. Inputs are never written to, and nothing
    is removed on a filter's word alone unless `approximate` is given.

    Args:
        inputs: Files, folders, globs or URLs, read in this order. `-` is standard input.
        output: A folder that will mirror the inputs. By default standard output.
        mode: `exact` removes equal records, and `near` similar ones too. `paragraph`, `ngram` and
            `substring` also cut repeated lines, similar lines, or repeated passages.
        **options: Those of that mode's step, and of `Pipeline.run`.

    Returns:
        The report, as in `report.json`.

    Raises:
        InputError: A file or a record cannot be read.
        ValueError: An option is out of range or not for this mode, or the run would harm an input.
        IncompatibleError: The `state` was made with other settings.

    Example:
        >>> from pathlib import Path
        >>> _ = Path("pets.txt").write_text("cat\\ndog\\ncat\\n")
        >>> dedup("pets.txt", "unique")["removed"]
        1
    """
    return _run_one_step(mode, dedup_modes(), inputs, output, options)


@documenting(DECONTAMINATE_OPTIONS)
def decontaminate(inputs: Paths, output: StrPath | None = None, **options: Any) -> Report:
    """Copies the inputs to the output without the documents that hold an item of a benchmark.

    Args:
        inputs: Files, folders, globs or URLs, read in this order. `-` is standard input.
        output: A folder that will mirror the inputs. By default standard output.
        **options: Those of `Decontaminate`, and of `Pipeline.run`.

    Returns:
        The report, as in `report.json`. Its `benchmarks` say how many items of each have leaked.

    Raises:
        InputError: A file or a record cannot be read, or a benchmark has no usable item.
        ValueError: There is no benchmark, an option is out of range, or the run would harm an
            input.

    Example:
        >>> from pathlib import Path
        >>> question = "Which river flows through the capital of Hungary and three other capitals?"
        >>> _ = Path("eval.txt").write_text(question)
        >>> _ = Path("pages.txt").write_text(f"Quiz: {question}\\nA page about bees.\\n")
        >>> decontaminate("pages.txt", "clean", against="eval.txt")["removed"]
        1
    """
    return _run_one_step(
        Decontaminate.mode, {Decontaminate.mode: Decontaminate}, inputs, output, options
    )


def _run_one_step(
    mode: str,
    kinds: dict[str, type[Step]],
    inputs: Paths,
    output: StrPath | None,
    options: dict[str, Any],
) -> Report:
    of_run = {name: options.pop(name) for name in RUN_OPTIONS.keys() & options}
    return Pipeline([make_step(mode, options, kinds)]).run(inputs, output, **of_run)
