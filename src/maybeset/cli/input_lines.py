"""Standard input as one key or URL a line, for the commands that take no other format there."""

import io
from collections.abc import Iterator

from maybeset.records.formats.stored import unchanged
from maybeset.records.streams import InputStream


def input_lines() -> Iterator[str]:
    """Yields the non-empty lines as they arrive, without their endings or a byte order mark."""
    stream = InputStream()
    text = io.TextIOWrapper(io.BufferedReader(stream), "utf-8-sig", "surrogateescape")
    with unchanged(stream.name, stream.fileno()), text:
        yield from filter(None, (line.removesuffix("\n") for line in text))
