"""`maybeset dedup`, `maybeset decontaminate` and `maybeset run`."""

import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Literal

import typer

from maybeset.cli import reading
from maybeset.cli.notes import tell
from maybeset.cli.progress import progress_bar
from maybeset.cli.step_options import taking
from maybeset.cli.summary import summary
from maybeset.corpus import api
from maybeset.corpus.options import dedup_modes
from maybeset.corpus.output.evidence import report_json
from maybeset.corpus.pipeline import Pipeline
from maybeset.corpus.totals import Report

app = typer.Typer()

Output = Annotated[
    str | None,
    typer.Option(
        "--output",
        "-o",
        metavar="OUT",
        help="A folder that will mirror the inputs.",
        show_default="standard output",
    ),
]
_MODES: Any = Literal[tuple(dedup_modes())]


@app.command()
@taking(api.DEDUP_OPTIONS)
def dedup(
    inputs: reading.Inputs = None,
    output: Output = None,
    mode: Annotated[
        _MODES,
        typer.Option(
            help="exact removes equal records, and near similar ones too. paragraph also cuts "
            "repeated lines, ngram similar lines, and substring repeated passages.",
            rich_help_panel="Rules",
        ),
    ] = "exact",
    **options: Any,
) -> None:
    """Remove duplicates, keeping one of each and the order.

    Examples:
        maybeset dedup < urls.txt > unique.txt
        maybeset dedup crawl/ -o clean/ --mode near
        maybeset dedup crawl/ -o newest/ --field url --keep max:date
        maybeset dedup today/ -o clean-today/ --state seen/
    """
    _run_and_tell(partial(api.dedup, mode=mode), [mode], inputs, output, options)


@app.command()
@taking(api.DECONTAMINATE_OPTIONS)
def decontaminate(
    against: Annotated[
        list[str],
        typer.Option(metavar="BENCHMARK", help="A file or folder of test items. May repeat."),
    ],
    inputs: reading.Inputs = None,
    output: Output = None,
    **options: Any,
) -> None:
    """Remove the documents that hold a benchmark's items.

    Examples:
        maybeset decontaminate crawl/ --against gsm8k.jsonl --against mmlu/ -o clean/
        maybeset decontaminate synthetic/ --against evals/ --rephrased --dry-run
    """
    _run_and_tell(
        partial(api.decontaminate, against=against), ["decontaminate"], inputs, output, options
    )


@app.command()
@taking({name: option for name, option in api.RUN_OPTIONS.items() if name != "annotate"})
def run(
    pipeline: Annotated[
        str, typer.Argument(metavar="PIPELINE", help="A TOML file that lists the steps.")
    ],
    inputs: reading.Inputs = None,
    output: Output = None,
    against: Annotated[
        list[str] | None,
        typer.Option(
            metavar="REF",
            help="Files whose matches go too, in every step but decontaminate. May repeat.",
            rich_help_panel="Rules",
        ),
    ] = None,
    **options: Any,
) -> None:
    """Run several steps over a corpus, and write it once.

    PIPELINE has a [[step]] table for each step, with its mode and that mode's options.

    Examples:
        maybeset run pipeline.toml raw/ -o train/
        maybeset run pipeline.toml raw/ -o train/ --count-field copies
    """
    loaded = Pipeline.load(pipeline)
    modes = [step.mode for step in loaded.steps]
    _run_and_tell(partial(loaded.run, against=against or ()), modes, inputs, output, options)


def _run_and_tell(
    run: Callable[..., Report],
    modes: list[str],
    inputs: list[str] | None,
    output: str | None,
    options: dict[str, Any],
) -> None:
    """Shows the progress of a run with steps of those modes, and then its summary."""
    dry_run, verb = options.get("dry_run"), "marked" if options.get("annotate") else "removed"
    output = None if output == "-" else output
    # A bar would tangle with records that are typed or shown on the same terminal.
    typed, shown = not inputs and sys.stdin.isatty(), not output and sys.stdout.isatty()
    start = time.monotonic()
    with progress_bar(
        wanted=not typed and bool(dry_run or not shown), verb=verb, modes=modes
    ) as progress:
        try:
            report = run(inputs or ["-"], output, progress=progress, **options)
        except (MemoryError, RuntimeError) as error:
            if isinstance(error, RuntimeError) and "can't start new thread" not in str(error):
                raise
            cause = str(error) or "the system gave no more"
            raise MemoryError(f"{cause}; lower --workers or --memory, or raise the limit") from None
    if dry_run and not output:
        sys.stdout.buffer.write(report_json(report))
    tell(*summary(report, output, time.monotonic() - start))
