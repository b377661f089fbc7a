"""`maybeset add`, `remove` and `merge`."""

from typing import Annotated

import typer

from maybeset.cli import keyed, reading
from maybeset.cli.notes import tell
from maybeset.storage.permissions import access_of_paths, limited_to

app = typer.Typer()


def _change(
    context: typer.Context,
    file: keyed.File,
    inputs: reading.Inputs = None,
    key: Annotated[
        list[str] | None,
        typer.Option("--key", "-k", metavar="KEY", help="A key, in place of input. May repeat."),
    ] = None,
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
    from maybeset.filter_files import describing, editing
    from maybeset.filter_files.key_reader import from_arguments

    if key and inputs:
        raise ValueError("give either --key or inputs, not both")
    verb, secret = str(context.info_name), keyed.read_secret(secret_file)
    change = {"add": editing.add, "remove": editing.remove}[verb]
    editing.require(file, secret, verb)
    if key:
        changed = change(file, [from_arguments(key)], secret)
    else:
        layout = keyed.InputLayout(
            field, format, records, encoding, missing, no_header, quoting, whole_files
        )
        reader = keyed.key_reader(inputs, layout, on_error, workers)
        with (
            keyed.limit_access_to(reader.sources, inputs),
            editing.keys_of(reader, file) as batches,
        ):
            changed = change(file, batches, secret)
        tell(*reader.skip_notes())
    tell(describing.summary(file, changed))


_ADD_HELP = """Add keys to a filter or a sketch.

If any key cannot be added, the file stays as it was.

Examples:
    maybeset add users.mset new-users.txt
    maybeset add users.mset --key ada --key grace
"""
_REMOVE_HELP = """Remove keys from a counting or cuckoo filter.

If any key is certainly absent, the file stays as it was. Remove only keys that were added:
removing a false positive takes away another key.

Examples:
    maybeset remove users.mset --key ada
"""

app.command("add", help=_ADD_HELP)(_change)
app.command("remove", help=_REMOVE_HELP)(_change)


@app.command()
def merge(
    files: Annotated[
        list[str], typer.Argument(metavar="FILE", help=".mset files with the same parameters.")
    ],
    output: keyed.Output,
    secret_file: keyed.SecretFile = None,
) -> None:
    """Join filters, or sketches, into one.

    They must have the same kind, capacity, error rate and secret. The output may be one of them.

    Examples:
        maybeset merge monday.mset tuesday.mset -o week.mset
    """
    from maybeset.filter_files import describing, editing

    if len(files) < 2:
        raise ValueError("merge takes two files or more")
    with limited_to(access_of_paths(files)):
        merged = editing.merge(files, output, keyed.read_secret(secret_file))
    tell(describing.summary(output, merged))
