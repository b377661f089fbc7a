"""The options of every command that reads records."""

from typing import Annotated, Literal

import typer

_PANEL = "Reading"

Inputs = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="INPUT",
        help="Files, folders, globs or URLs, read in this order. By default standard input.",
        show_default=False,
    ),
]
Field = Annotated[
    list[str] | None,
    typer.Option(
        "--field",
        metavar="NAME",
        help="The field or column, such as meta.body. May repeat. auto finds chats or text.",
        show_default="text",
        rich_help_panel=_PANEL,
    ),
]
Format = Annotated[
    str | None,
    typer.Option(
        "--format",
        metavar="NAME",
        help="lines, json, jsonl, csv, tsv, wet, parquet or arrow.",
        show_default="by file name",
        rich_help_panel=_PANEL,
    ),
]
Records = Annotated[
    str | None,
    typer.Option(
        "--records",
        metavar="KEY",
        help="The list that holds the records of a JSON object, such as response.docs.",
        show_default="data, examples and the like",
        rich_help_panel=_PANEL,
    ),
]
Encoding = Annotated[
    str,
    typer.Option("--encoding", metavar="NAME", help="Of text files.", rich_help_panel=_PANEL),
]
Missing = Annotated[
    list[str] | None,
    typer.Option(
        "--missing",
        metavar="TEXT",
        help="Another spelling of a missing value. May repeat.",
        rich_help_panel=_PANEL,
    ),
]
NoHeader = Annotated[
    bool,
    typer.Option(
        "--no-header",
        help="CSV or TSV has no header; --field takes a column's number, from 1.",
        rich_help_panel=_PANEL,
    ),
]
Quoting = Annotated[
    Literal["auto", "csv", "none"],
    typer.Option(
        "--quoting",
        help="Whether a quote may enclose a cell of CSV or TSV, or is plain text.",
        rich_help_panel=_PANEL,
    ),
]
WholeFiles = Annotated[
    bool,
    typer.Option("--whole-files", help="Each file is one document.", rich_help_panel=_PANEL),
]
Workers = Annotated[
    int | None,
    typer.Option("--workers", metavar="N", help="Threads.", show_default="one a core"),
]
