"""`maybeset check`."""

import os
import sys
from typing import Annotated

import typer

from maybeset.cli import keyed, reading
from maybeset.cli.notes import tell

app = typer.Typer()


@app.command()
def check(
    file: keyed.File,
    keys: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="KEY", help="The keys to check. By default, those of standard input."
        ),
    ] = None,
    inputs: Annotated[
        list[str] | None,
        typer.Option(
            "--input",
            "-i",
            metavar="INPUT",
            help="Check the records of this file, folder, glob or URL. May repeat.",
        ),
    ] = None,
    absent: Annotated[
        bool, typer.Option("--absent", "-v", help="Select what is certainly not in the filter.")
    ] = False,
    count: Annotated[
        bool, typer.Option("--count", "-c", help="Print only how many are selected.")
    ] = False,
    quiet: Annotated[
        bool, typer.Option("--quiet", "-q", help="Print nothing, and stop at the first match.")
    ] = False,
    secret_file: keyed.SecretFile = None,
    field: keyed.Field = None,
    format: reading.Format = None,
    records: reading.Records = None,
    encoding: reading.Encoding = "utf-8",
    missing: reading.Missing = None,
    no_header: reading.NoHeader = False,
    quoting: reading.Quoting = "auto",
    whole_files: reading.WholeFiles = False,
    on_error: keyed.OnError = "stop",
    workers: reading.Workers = None,
) -> None:
    """Print the keys or records that a filter may hold.

    The exit status is 1 if there are none. An absent key is printed too, at the filter's error
    rate; for an exact answer, use dedup --against.

    Examples:
        maybeset check ids.mset 42
        maybeset check ids.mset --absent < today.txt
        maybeset check urls.mset -i pages.jsonl --field url --count
    """
    from maybeset.filter_files import checking

    if keys and inputs:
        raise ValueError("give either keys or --input, not both")
    stored = checking.load_filter(file, keyed.read_secret(secret_file))
    if keys:
        selected = [key for key in map(os.fsencode, keys) if (key in stored) != absent]
        matches = len(selected)
        if not (count or quiet):
            sys.stdout.buffer.writelines(key + b"\n" for key in selected)
        if not quiet and os.path.isfile(keys[0]):
            tell(f"{keys[0]} was taken as a key; --input checks the keys in a file")
    else:
        layout = keyed.InputLayout(
            field, format, records, encoding, missing, no_header, quoting, whole_files
        )
        reader = keyed.key_reader(inputs, layout, on_error, workers)
        if count or quiet:
            matches = (any if quiet else sum)(checking.count_matches(stored, reader, absent))
        else:
            matches = checking.print_matches(stored, reader, absent)
        tell(*reader.skip_notes())
    if count and not quiet:
        print(matches)
    raise typer.Exit(0 if matches else 1)
