"""`maybeset dedup` and `maybeset decontaminate`."""

import sys
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from maybeset.cli import engines, reading
from maybeset.cli.notes import tell
from maybeset.corpus.modes import ModeName

if TYPE_CHECKING:
    from maybeset.cli.progress import ShowProgress
    from maybeset.corpus.totals import Report

app = typer.Typer()

_RULES, _CURATING = "Rules", "Curating"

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
Evidence = Annotated[
    str | None,
    typer.Option(
        metavar="DIR",
        help="A folder for the report and the lists of what was removed.",
        show_default=".maybeset/NAME beside OUT",
    ),
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Write the report alone.")]
OnError = Annotated[
    Literal["stop", "keep", "skip"],
    typer.Option(help="For a malformed record or an absent field.", rich_help_panel="Reading"),
]
Memory = Annotated[
    str, typer.Option(metavar="SIZE", help="For what has been seen; the rest goes to disk.")
]
Ngram = Annotated[
    int | None,
    typer.Option(
        metavar="N",
        help="Words in an n-gram.",
        show_default="5 in near, else 13",
        rich_help_panel=_RULES,
    ),
]


@app.command()
def dedup(
    inputs: reading.Inputs = None,
    output: Output = None,
    mode: Annotated[
        ModeName,
        typer.Option(
            help="Equal records; also similar ones; also repeated lines; also similar lines; "
            "also repeated passages.",
            rich_help_panel=_RULES,
        ),
    ] = "exact",
    normalize: Annotated[
        Literal["text", "url"] | None,
        typer.Option(
            help="In exact, ignore case, spacing and punctuation; or how a page's URL is spelt.",
            rich_help_panel=_RULES,
        ),
    ] = None,
    threshold: Annotated[
        float | None,
        typer.Option(
            metavar="SHARE",
            help="The similarity that removes, in near and ngram.",
            show_default="0.8",
            rich_help_panel=_RULES,
        ),
    ] = None,
    ngram: Ngram = None,
    min_words: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="Shorter lines are never cut; in substring, shorter runs of words.",
            show_default="50 in substring, else 5",
            rich_help_panel=_RULES,
        ),
    ] = None,
    min_count: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="In paragraph: cut only lines that this many documents hold.",
            show_default="2",
            rich_help_panel=_RULES,
        ),
    ] = None,
    boundary: Annotated[
        Literal["sentence", "word"] | None,
        typer.Option(
            help="In substring: cut whole sentences and lines, or the exact run.",
            show_default="sentence",
            rich_help_panel=_RULES,
        ),
    ] = None,
    code: Annotated[
        bool,
        typer.Option("--code", help="Cut indented and fenced lines too.", rich_help_panel=_RULES),
    ] = False,
    keep: Annotated[
        str,
        typer.Option(
            metavar="first|longest|max:FIELD|min:FIELD",
            help="Which copy stays, in exact and near.",
            rich_help_panel=_CURATING,
        ),
    ] = "first",
    annotate: Annotated[
        bool,
        typer.Option(
            "--annotate",
            help="Remove nothing; add is_duplicate, cluster_id and cluster_size.",
            rich_help_panel=_CURATING,
        ),
    ] = False,
    count_field: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Write how many records each survivor stands for. Earlier counts are summed.",
            rich_help_panel=_CURATING,
        ),
    ] = None,
    against: Annotated[
        list[str] | None,
        typer.Option(
            metavar="REF",
            help="Also remove matches of this, which is not written. May repeat.",
            rich_help_panel=_RULES,
        ),
    ] = None,
    approximate: Annotated[
        float | None,
        typer.Option(
            metavar="RATE",
            help="Trust filters alone, each look-up wrong at this rate. Not in near or substring.",
            rich_help_panel=_RULES,
        ),
    ] = None,
    state: Annotated[
        str | None, typer.Option(metavar="DIR", help="Remember across runs, in this folder.")
    ] = None,
    evidence: Evidence = None,
    dry_run: DryRun = False,
    memory: Memory = "1GB",
    workers: reading.Workers = None,
    engine: engines.Engine = "local",
    ray_address: engines.RayAddress = None,
    field: reading.Field = None,
    format: reading.Format = None,
    records: reading.Records = None,
    encoding: reading.Encoding = "utf-8",
    missing: reading.Missing = None,
    no_header: reading.NoHeader = False,
    quoting: reading.Quoting = "auto",
    whole_files: reading.WholeFiles = False,
    compression_level: reading.CompressionLevel = None,
    on_error: OnError = "stop",
) -> None:
    """Remove duplicates, keeping one of each and the order."""
    from maybeset.corpus import api

    def run(progress: "ShowProgress") -> "Report":
        return api.dedup(
            inputs or ["-"],
            output,
            mode=mode,
            normalize=normalize,
            threshold=threshold,
            ngram=ngram,
            min_words=min_words,
            min_count=min_count,
            boundary=boundary,
            code=code,
            keep=keep,
            annotate=annotate,
            count_field=count_field,
            against=against or (),
            approximate=approximate,
            state=state,
            evidence=evidence,
            dry_run=dry_run,
            memory=memory,
            workers=workers,
            engine=engine,
            ray_address=ray_address,
            field=field or (),
            format=format,
            records=records,
            encoding=encoding,
            missing=missing or (),
            header=not no_header,
            quoting=quoting,
            whole_files=whole_files,
            compression_level=compression_level,
            on_error=on_error,
            progress=progress,
        )

    _run_and_tell(run, inputs, output, dry_run, "marked" if annotate else "removed")


@app.command()
def decontaminate(
    against: Annotated[
        list[str], typer.Option(metavar="BENCHMARK", help="Its items must not stay. May repeat.")
    ],
    inputs: reading.Inputs = None,
    output: Output = None,
    against_field: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Of the benchmarks that have it. May repeat.",
            show_default="all but ids and labels",
        ),
    ] = None,
    min_overlap: Annotated[
        float | None,
        typer.Option(
            metavar="SHARE",
            help="How much of a question or an item removes a document. 0 means any shared n-gram.",
            show_default="0.7",
            rich_help_panel=_RULES,
        ),
    ] = None,
    ngram: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="An unbroken run of this many of an item's words removes a document too.",
            show_default="30, or 13 with --min-overlap 0",
            rich_help_panel=_RULES,
        ),
    ] = None,
    rephrased: Annotated[
        bool,
        typer.Option(
            "--rephrased",
            help="Also remove what asks a question in other words. For English; it misses some.",
            rich_help_panel=_RULES,
        ),
    ] = False,
    annotate: Annotated[
        bool,
        typer.Option(
            "--annotate", help="Remove nothing; add is_contaminated, benchmark, item and overlap."
        ),
    ] = False,
    evidence: Evidence = None,
    dry_run: DryRun = False,
    memory: Memory = "1GB",
    workers: reading.Workers = None,
    engine: engines.Engine = "local",
    ray_address: engines.RayAddress = None,
    field: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Check only this field, such as text or meta.body. May repeat.",
            show_default="all of a record",
            rich_help_panel="Reading",
        ),
    ] = None,
    format: reading.Format = None,
    records: reading.Records = None,
    encoding: reading.Encoding = "utf-8",
    missing: reading.Missing = None,
    no_header: reading.NoHeader = False,
    quoting: reading.Quoting = "auto",
    whole_files: reading.WholeFiles = False,
    compression_level: reading.CompressionLevel = None,
    on_error: Annotated[
        Literal["stop", "keep", "skip"],
        typer.Option(
            help="For a record that cannot be read. It may hold an item, so keep skips it too.",
            rich_help_panel="Reading",
        ),
    ] = "stop",
) -> None:
    """Remove the documents that hold a benchmark's items."""
    from maybeset.corpus import api

    def run(progress: "ShowProgress") -> "Report":
        return api.decontaminate(
            inputs or ["-"],
            output,
            against=against,
            against_field=against_field or (),
            min_overlap=min_overlap,
            ngram=ngram,
            rephrased=rephrased,
            annotate=annotate,
            evidence=evidence,
            dry_run=dry_run,
            memory=memory,
            workers=workers,
            engine=engine,
            ray_address=ray_address,
            field=field or (),
            format=format,
            records=records,
            encoding=encoding,
            missing=missing or (),
            header=not no_header,
            quoting=quoting,
            whole_files=whole_files,
            compression_level=compression_level,
            on_error=on_error,
            progress=progress,
        )

    _run_and_tell(run, inputs, output, dry_run, "marked" if annotate else "removed")


def _run_and_tell(
    run: Callable[["ShowProgress"], "Report"],
    inputs: list[str] | None,
    output: str | None,
    dry_run: bool,
    verb: str = "removed",
) -> None:
    """Shows the progress of `run`, and then its summary. `verb` is as for `progress_bar`."""
    from maybeset.cli.progress import progress_bar
    from maybeset.cli.summary import summary
    from maybeset.corpus.output.evidence import report_json

    output = None if output == "-" else output
    # A bar would tangle with records that are typed or shown on the same terminal.
    typed, shown = not inputs and sys.stdin.isatty(), not output and sys.stdout.isatty()
    start = time.monotonic()
    with progress_bar(wanted=not typed and (dry_run or not shown), verb=verb) as progress:
        try:
            report = run(progress)
        except (MemoryError, RuntimeError) as error:
            if isinstance(error, RuntimeError) and "can't start new thread" not in str(error):
                raise
            cause = str(error) or "the system gave no more"
            raise MemoryError(f"{cause}; lower --workers or --memory, or raise the limit") from None
    if dry_run and not output:
        sys.stdout.buffer.write(report_json(report))
    tell(*summary(report, output, time.monotonic() - start))
