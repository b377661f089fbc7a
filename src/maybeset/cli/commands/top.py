"""`maybeset top`."""

import json
import sys
from typing import Annotated

import typer

from maybeset.cli import keyed, reading
from maybeset.cli.notes import tell

app = typer.Typer()


@app.command()
def top(
    inputs: reading.Inputs = None,
    k: Annotated[int, typer.Option("-k", "-n", metavar="K", help="How many keys to print.")] = 10,
    counters: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="How many keys to track. More give smaller errors.",
            show_default="32 * K, at least 4096",
        ),
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print key, count and error as JSON Lines.")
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
    """Print the most frequent lines or values, each after its count, in fixed memory.

    With more distinct keys than --counters, counts may be short, and a note says by how much.

    Examples:
        maybeset top access.log -k 20
        maybeset top events.parquet --field user.id --json
    """
    from maybeset.filter_files.key_reader import column
    from maybeset.sketches.top_k import TopK

    layout = keyed.InputLayout(
        field, format, records, encoding, missing, no_header, quoting, whole_files
    )
    reader = keyed.key_reader(inputs, layout, on_error, workers)
    sketch = TopK(k, counters=counters, secret=keyed.read_secret(secret_file))
    for keys in reader.map(lambda parsed: column(parsed.keys)):
        sketch.update(keys)
    hitters = sketch.top()
    for key, count, error in hitters:
        if as_json:
            text = key.decode(errors="surrogateescape")
            print(json.dumps({"key": text, "count": count, "error": error}))
        else:
            sys.stdout.buffer.write(b"%d\t%s\n" % (count, key.replace(b"\n", rb"\n")))
    sys.stdout.flush()
    tell(*reader.skip_notes())
    if doubt := sketch.max_error:
        tell(
            f"of {sketch.total:,} keys, a count may be short by up to {doubt:,}, and a key that "
            "came no more often may be missing; more --counters narrow that"
        )
