"""`maybeset index` and `maybeset find`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from maybeset.cli.input_lines import input_lines
from maybeset.cli.keyed import local_path
from maybeset.core.arguments import format_size
from maybeset.storage.permissions import access_of_paths, limited_to

app = typer.Typer()

Files = Annotated[
    list[str], typer.Argument(metavar="INPUT", help="Parquet files, folders or globs.")
]
Column = Annotated[
    str, typer.Option("--column", "-c", metavar="NAME", help="The column, such as id or user.id.")
]
IndexDir = Annotated[
    Path | None,
    typer.Option(
        metavar="DIR",
        help="The folder that holds the indexes.",
        show_default="~/.cache/maybeset/parquet",
    ),
]


@app.command()
def index(
    files: Files,
    column: Column,
    error_rate: Annotated[
        float,
        typer.Option(metavar="P", help="The chance, for each key, of reading a row group in vain."),
    ] = 1e-4,
    index_dir: IndexDir = None,
) -> None:
    """Index a column of Parquet files, so that find can skip row groups.

    Run it again after files change; it reads only those.

    Examples:
        maybeset index events/ --column user.id
    """
    from maybeset.integrations import parquet

    report = parquet.index(files, column, error_rate=error_rate, index_dir=index_dir)
    print(
        f"files: {report.indexed:,} indexed, {report.unchanged:,} unchanged; "
        f"the index takes {format_size(report.size_bytes)}",
        file=sys.stderr,
    )


@app.command()
def find(
    files: Files,
    column: Column,
    keys: Annotated[
        list[str] | None,
        typer.Option(
            "--key",
            "-k",
            metavar="KEY",
            help="A value to find. May repeat.",
            show_default="the lines of standard input",
        ),
    ] = None,
    output: Annotated[
        str | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="Write the rows to this .parquet file."
        ),
    ] = None,
    index_dir: IndexDir = None,
) -> None:
    """Print the Parquet rows that hold a key, as JSON Lines.

    The exit status is 1 if there are none.

    Examples:
        maybeset find events/ --column user.id --key 7 --key 8
        maybeset find 'events/*.parquet' -c user.id -o rows.parquet < ids.txt
    """
    from maybeset.integrations.parquet import export
    from maybeset.integrations.parquet.listing import list_files
    from maybeset.integrations.parquet.search import Search

    path = None if output is None else Path(local_path(output))
    if path:
        export.require_usable(path, files)
    if not keys:
        if sys.stdin.isatty():
            raise ValueError("no key was given; pass --key, or pipe in one key a line")
        keys = list(input_lines())
    search = Search(column, [key.encode(errors="surrogateescape") for key in keys], index_dir)
    rows = search.run(files)
    if path is None:
        sys.stdout.buffer.writelines(export.json_lines(rows))
        sys.stdout.flush()
    else:
        with limited_to(access_of_paths([*files, *(file.path for file in list_files(files))])):
            export.write_parquet(rows, path, search.stored_schemas)
    counts = search.counts
    print(
        f"rows: {len(rows):,}; row groups read: {counts.read_row_groups:,} of "
        f"{counts.row_groups:,}; files indexed: {counts.indexed_files:,} of {counts.files:,}",
        file=sys.stderr,
    )
    raise typer.Exit(0 if len(rows) else 1)
