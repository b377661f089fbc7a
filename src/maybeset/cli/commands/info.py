"""`maybeset info`."""

import json
from typing import Annotated

import typer

from maybeset.cli import keyed
from maybeset.core.loading import load

app = typer.Typer()


@app.command()
def info(
    file: keyed.File,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    secret_file: keyed.SecretFile = None,
) -> None:
    """Verify a .mset file, and show its kind, error rate and room left.

    Examples:
        maybeset info ids.mset
        maybeset info ids.mset --json
    """
    from maybeset.filter_files import describing

    facts = describing.describe(load(file, mmap=True, secret=keyed.read_secret(secret_file)))
    print(json.dumps(facts) if as_json else describing.as_text(facts))
