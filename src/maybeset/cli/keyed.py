"""What the commands that work with keys share."""

import os
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

import typer

from maybeset.core.arguments import thread_count
from maybeset.records.locations import as_path
from maybeset.storage.atomic import require_local
from maybeset.storage.permissions import access_of_paths, limited_to, narrowest

if TYPE_CHECKING:
    from maybeset.filter_files.key_reader import KeyReader
    from maybeset.records.contract import Source

SECRET_VARIABLE = "MAYBESET_SECRET"
_MOST_SECRET_BYTES = 1 << 16


def local_path(given: str) -> str:
    """The path that a `file://` URL stands for. Raises ValueError for any other URL."""
    require_local(path := as_path(given))
    return path


File = Annotated[str, typer.Argument(metavar="FILE", callback=local_path, help="A .mset file.")]
Output = Annotated[
    str,
    typer.Option(
        "--output", "-o", metavar="FILE", callback=local_path, help="The .mset file to write."
    ),
]
SecretFile = Annotated[
    str | None,
    typer.Option(
        "--secret-file",
        metavar="PATH",
        help="A file with a secret of 16 bytes or more, which keys the hash.",
        show_default=f"${SECRET_VARIABLE}, if that is set",
    ),
]
Field = Annotated[
    list[str] | None,  # A list, so that a second one is refused and does not replace the first.
    typer.Option(
        "--field",
        metavar="NAME",
        help="The field or column that holds the key, such as meta.url.",
        show_default="text",
        rich_help_panel="Reading",
    ),
]
OnError = Annotated[
    Literal["stop", "skip"],
    typer.Option(
        "--on-error",
        help="What to do with a malformed record or an absent field.",
        rich_help_panel="Reading",
    ),
]


def read_secret(path: str | None) -> bytes | None:
    """Reads the secret from a file or the environment. Other users could see it in an argument."""
    if path is None:
        return os.environb.get(SECRET_VARIABLE.encode())
    with open(path, "rb") as file:
        secret = file.read(_MOST_SECRET_BYTES + 1)
    if len(secret) > _MOST_SECRET_BYTES:
        raise ValueError(f"{path} is too long for a secret: over {_MOST_SECRET_BYTES:,} bytes")
    # Editors end a text file with a newline. In random bytes, a last newline is part of the secret.
    return secret.rstrip(b"\r\n") if secret.isascii() else secret


class InputLayout(NamedTuple):
    """The options that say how records are written, as the user gave them."""

    field: list[str] | None
    format: str | None
    records: str | None
    encoding: str
    missing: list[str] | None
    no_header: bool
    quoting: Literal["auto", "csv", "none"]
    whole_files: bool


def key_reader(
    inputs: Sequence[str] | None, layout: InputLayout, on_error: str, workers: int | None
) -> "KeyReader":
    from maybeset.filter_files.key_reader import KeyReader
    from maybeset.records.contract import Purpose, ReadOptions
    from maybeset.records.formats.json.source import require_use_of_records
    from maybeset.records.inputs import discover

    options = ReadOptions(
        Purpose.KEYS,
        tuple(layout.field or ()),
        layout.format,
        layout.encoding,
        tuple(layout.missing or ()),
        layout.whole_files,
        not layout.no_header,
        quoting=layout.quoting,
        stops_at_bad=on_error != "skip",
        records=layout.records,
    )
    threads = thread_count("--workers", workers)
    require_use_of_records(sources := discover(inputs or ["-"], options), options)
    return KeyReader(sources, on_error == "skip", threads)


def limit_access_to(
    sources: "Iterable[Source]", named: Sequence[str] | None
) -> AbstractContextManager[None]:
    """Limits the permissions of the files written in the block to those who may read the inputs.

    A filter reveals whether a key was among its inputs. `named` are the inputs as the user gave
    them, since it may be a folder that keeps others out.
    """
    return limited_to(narrowest(source.access for source in sources) & access_of_paths(named or ()))
