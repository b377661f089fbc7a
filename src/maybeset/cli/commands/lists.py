"""`maybeset blocklist build` and `maybeset blocklist check`."""

import os
import sys
from functools import cache
from typing import TYPE_CHECKING, Annotated

import typer

from maybeset.arguments import format_size
from maybeset.cli import keyed
from maybeset.cli.input_lines import input_lines

if TYPE_CHECKING:
    from maybeset.blocklist.list_reader import Skipped

_SKIPPED_SHOWN = 10

app = typer.Typer()
blocklist = typer.Typer(help="Build and check blocklists of URLs, domains and mail senders.")
app.add_typer(blocklist, name="blocklist")

Column = Annotated[
    str | None, typer.Option(help="The name or number of a CSV feed's column, if it is unclear.")
]


@blocklist.command()
def build(
    lists: Annotated[
        list[str],
        typer.Argument(help="Hosts files, CSV feeds, Adblock or DNS rules, or one entry a line."),
    ],
    output: keyed.Output,
    allow: Annotated[
        list[str] | None, typer.Option(help="A list of what is never blocked. Repeatable.")
    ] = None,
    error_rate: Annotated[
        float, typer.Option(help="The chance that one check blocks something unlisted.")
    ] = 1e-9,
    column: Column = None,
    secret_file: keyed.SecretFile = None,
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="Show more than ten skipped lines of a kind.")
    ] = False,
) -> None:
    """Build a blocklist from lists."""
    from maybeset.blocklist.blocklist import Blocklist
    from maybeset.blocklist.list_reader import find_lists
    from maybeset.records.standard_output import refuse_as_output

    blocking, allowing = find_lists(lists), find_lists(allow or ())
    refuse_as_output(blocking + allowing, output)
    secret = keyed.read_secret(secret_file)
    built = Blocklist.build(blocking, error_rate, allow=allowing, column=column, secret=secret)
    with keyed.as_private_as(blocking + allowing, lists + (allow or [])):
        built.save(output)
    report = built.report
    assert report
    _show_skipped("unusable", report.unusable_lines, report.unusable, verbose)
    _show_skipped("unsupported", report.unsupported_lines, report.unsupported, verbose)
    print(
        f"entries: {report.entries:,}; exceptions: {report.exceptions:,}; "
        f"unusable: {report.unusable:,}; unsupported rules: {report.unsupported:,}; "
        f"size: {format_size(os.path.getsize(output))}",
        file=sys.stderr,
    )


def _show_skipped(kind: str, lines: "list[Skipped]", count: int, verbose: bool) -> None:
    shown = lines if verbose else lines[:_SKIPPED_SHOWN]
    for line in shown:
        print(f"{kind}: {line}", file=sys.stderr)
    if more := count - len(shown):
        print(f"{kind}: {more:,} more{'' if verbose else '; see --verbose'}", file=sys.stderr)


@blocklist.command()
def check(
    file: keyed.File,
    urls: Annotated[
        list[str] | None,
        typer.Argument(help="URLs, domains or senders. Without any, the lines of stdin."),
    ] = None,
    confirm: Annotated[
        list[str] | None,
        typer.Option(help="A full list, read at the first match to confirm it. Repeatable."),
    ] = None,
    column: Column = None,
    secret_file: keyed.SecretFile = None,
) -> None:
    """Print what is blocked, a tab, and the entry that matched. Exit 1 if nothing is."""
    from maybeset.blocklist.blocklist import Blocklist

    @cache
    def listed() -> set[str]:
        if entries := set(Blocklist.read_entries(confirm or (), column=column)):
            return entries
        raise ValueError("--confirm holds no entry; give the lists that the file was built from")

    ask = (lambda entry: entry in listed()) if confirm else None
    loaded = Blocklist.load(file, confirm=ask, secret=keyed.read_secret(secret_file))
    sys.stdout.reconfigure(errors="surrogateescape", line_buffering=True)  # type: ignore[union-attr]
    found = False
    for url in urls or filter(None, map(str.strip, input_lines())):
        if entry := loaded.match(url):
            print(" ".join(url.replace("\t", " ").splitlines()), entry, sep="\t")
            found = True
    raise typer.Exit(0 if found else 1)
