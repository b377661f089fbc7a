"""`maybeset blocklist build` and `maybeset blocklist check`."""

import sys
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from maybeset.arguments import format_size
from maybeset.cli import keyed
from maybeset.cli.input_lines import input_lines
from maybeset.storage.permissions import access_of_paths, limited_to

if TYPE_CHECKING:
    from maybeset.blocklist.reading import Skipped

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
        list[Path],
        typer.Argument(help="Hosts files, CSV feeds, Adblock rules, or one entry a line."),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The .mset file to write.")],
    allow: Annotated[
        list[Path] | None, typer.Option(help="A list of what is never blocked. Repeatable.")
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
    from maybeset.blocklist.reading import list_paths

    sources = list(list_paths([*lists, *(allow or ())]))
    if output.exists() and any(path.exists() and path.samefile(output) for path in sources):
        raise ValueError(f"{output} is one of the lists; write to another path")
    secret = keyed.read_secret(secret_file)
    built = Blocklist.build(lists, error_rate, allow=allow or (), column=column, secret=secret)
    with limited_to(access_of_paths(sources)):
        built.save(output)
    report = built.report
    assert report
    _show_skipped("unusable", report.unusable_lines, report.unusable, verbose)
    _show_skipped("unsupported", report.unsupported_lines, report.unsupported, verbose)
    print(
        f"entries: {report.entries:,}; exceptions: {report.exceptions:,}; "
        f"unusable: {report.unusable:,}; unsupported rules: {report.unsupported:,}; "
        f"size: {format_size(output.stat().st_size)}",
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
    file: Annotated[Path, typer.Argument(help="A file from `blocklist build`.")],
    urls: Annotated[
        list[str] | None,
        typer.Argument(help="URLs, domains or senders. Without any, the lines of stdin."),
    ] = None,
    confirm: Annotated[
        list[Path] | None,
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
