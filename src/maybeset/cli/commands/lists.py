"""The commands `maybeset blocklist build`, `update` and `check`."""

import os
import sys
from functools import cache
from typing import TYPE_CHECKING, Annotated

import typer

from maybeset.cli import keyed
from maybeset.cli.input_lines import input_lines
from maybeset.core.arguments import format_size

if TYPE_CHECKING:
    from maybeset.blocklist.list_report import ListReport, SkippedLine

_SKIPPED_SHOWN = 10

app = typer.Typer()
blocklist = typer.Typer(
    help="""Build, update and check blocklists of URLs, domains and mail senders.

    Examples:
        maybeset blocklist build feed.txt -o bad.mset
        maybeset blocklist check bad.mset https://login.evil.example/
    """
)
app.add_typer(blocklist, name="blocklist")

Lists = Annotated[
    list[str],
    typer.Argument(
        metavar="LIST", help="Hosts files, CSV feeds, Adblock or DNS rules, or one entry a line."
    ),
]
Allow = Annotated[
    list[str] | None,
    typer.Option(metavar="LIST", help="A list of what is never blocked. May repeat."),
]
Column = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="The name or number of a CSV feed's column, if it is unclear."
    ),
]
Date = Annotated[
    str | None,
    typer.Option(
        "--date", metavar="DATE", help="When the lists were current, such as 2026-01-31T14:00Z."
    ),
]
Verbose = Annotated[
    bool, typer.Option("--verbose", "-v", help="Show more than ten skipped lines of a kind.")
]


@blocklist.command()
def build(
    lists: Lists,
    output: keyed.Output,
    allow: Allow = None,
    error_rate: Annotated[
        float,
        typer.Option(metavar="P", help="The chance that one check blocks something unlisted."),
    ] = 1e-9,
    column: Column = None,
    date: Date = None,
    secret_file: keyed.SecretFile = None,
    verbose: Verbose = False,
) -> None:
    """Build a blocklist from lists.

    Lines that cannot be used are skipped, and reported with their file and line.

    Examples:
        maybeset blocklist build hosts phish.csv.gz --allow ours.txt -o bad.mset
    """
    from maybeset.blocklist.blocklist import Blocklist
    from maybeset.blocklist.list_reader import find_lists
    from maybeset.records.standard_output import refuse_as_output

    blocking, allowing = find_lists(lists), find_lists(allow or ())
    refuse_as_output(blocking + allowing, output)
    secret = keyed.read_secret(secret_file)
    built = Blocklist.build(
        blocking, error_rate, allow=allowing, column=column, secret=secret, date=date
    )
    with keyed.limit_access_to(blocking + allowing, lists + (allow or [])):
        built.save(output)
    assert built.report
    _show_report(built.report, output, verbose)


@blocklist.command()
def update(
    base: Annotated[
        str,
        typer.Argument(metavar="BASE", callback=keyed.local_path, help="The published blocklist."),
    ],
    lists: Lists,
    base_list: Annotated[
        list[str],
        typer.Option(metavar="LIST", help="A list that BASE was built from. Repeat it for each."),
    ],
    output: keyed.Output,
    allow: Allow = None,
    column: Column = None,
    date: Date = None,
    secret_file: keyed.SecretFile = None,
    verbose: Verbose = False,
) -> None:
    """Write a small file that brings a blocklist up to date.

    Give the whole new lists, and every --allow list that should still apply.

    Examples:
        maybeset blocklist update base.mset today.txt --base-list monday.txt -o new.mset
    """
    from maybeset.blocklist.blocklist import Blocklist
    from maybeset.blocklist.list_reader import find_lists
    from maybeset.records.standard_output import refuse_as_output

    if os.path.exists(output) and os.path.samefile(base, output):
        raise ValueError(f"{output} is the base, which clients still need; choose another output")
    old, new, allowing = find_lists(base_list), find_lists(lists), find_lists(allow or ())
    refuse_as_output(old + new + allowing, output)
    secret = keyed.read_secret(secret_file)
    built = Blocklist.build_update(
        base, new, base_lists=old, allow=allowing or None, column=column, secret=secret, date=date
    )
    with keyed.limit_access_to(old + new + allowing, [base, *base_list, *lists, *(allow or ())]):
        built.save(output)
    assert built.report and built.new_base_bytes
    _show_report(built.report, output, verbose)
    print(
        f"since the base: {built.added_count:,} added, {built.withdrawn_count:,} withdrawn",
        file=sys.stderr,
    )
    if built.new_base_bytes <= os.path.getsize(output):
        print(
            f"a new base would be the smaller download, at {format_size(built.new_base_bytes)}; "
            "make one with maybeset blocklist build",
            file=sys.stderr,
        )


def _show_report(report: "ListReport", output: str, verbose: bool) -> None:
    _show_skipped("unusable", report.unusable_lines, report.unusable, verbose)
    _show_skipped("unsupported", report.unsupported_lines, report.unsupported, verbose)
    disabled = f"switched off by $badfilter: {report.disabled:,}; " if report.disabled else ""
    print(
        f"entries: {report.entries:,}; exceptions: {report.exceptions:,}; "
        f"unusable: {report.unusable:,}; unsupported rules: {report.unsupported:,}; "
        f"{disabled}size: {format_size(os.path.getsize(output))}",
        file=sys.stderr,
    )


def _show_skipped(kind: str, lines: "list[SkippedLine]", count: int, verbose: bool) -> None:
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
        typer.Argument(
            metavar="URL", help="URLs, domains or senders. By default, the lines of standard input."
        ),
    ] = None,
    update: Annotated[
        list[str] | None,  # A list, so that a second one is refused and does not replace the first.
        typer.Option(metavar="FILE", help="The latest update for the blocklist."),
    ] = None,
    confirm: Annotated[
        list[str] | None,
        typer.Option(
            metavar="LIST", help="A full list, read at the first match to confirm it. May repeat."
        ),
    ] = None,
    column: Column = None,
    secret_file: keyed.SecretFile = None,
) -> None:
    """Print each blocked URL, a tab, and the entry that covers it.

    The exit status is 1 if nothing is blocked. Text that cannot be parsed is blocked.

    Examples:
        maybeset blocklist check bad.mset https://login.evil.example/
        maybeset blocklist check base.mset --update new.mset < urls.txt
    """
    from maybeset.blocklist.blocklist import Blocklist

    @cache
    def listed() -> set[str]:
        return loaded._confirming_entries(confirm or (), column)

    if files := [url for url in urls or () if os.path.isfile(url)]:
        raise ValueError(f"{files[0]} is a file; to check its lines, pass them on standard input")
    ask = (lambda entry: entry in listed()) if confirm else None
    if update and len(update) > 1:
        raise ValueError("give only the latest --update; it holds all changes since the base")
    latest = keyed.local_path(update[0]) if update else None
    loaded = Blocklist.load(file, update=latest, confirm=ask, secret=keyed.read_secret(secret_file))
    sys.stdout.reconfigure(errors="surrogateescape", line_buffering=True)  # type: ignore[union-attr]
    found = False
    for url in urls or filter(None, map(str.strip, input_lines())):
        if entry := loaded.match(url):
            print(" ".join(url.replace("\t", " ").splitlines()), entry, sep="\t")
            found = True
    raise typer.Exit(0 if found else 1)
