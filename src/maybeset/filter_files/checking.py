"""Selects the records whose keys a filter may hold, or certainly lacks."""

from collections.abc import Iterator
from contextlib import closing
from typing import Any

import numpy as np

from maybeset.core.keys import Mask
from maybeset.core.loading import load
from maybeset.errors import MaybesetError
from maybeset.filter_files.key_reader import KeyReader, Parsed, column
from maybeset.filters.base import Filter
from maybeset.records.standard_output import StandardOutput, require_printable


def load_filter(path: str, secret: bytes | None) -> Filter:
    stored = load(path, secret=secret)
    if stored._kind == "blocklist":
        raise MaybesetError(f"{path} holds a blocklist; use maybeset blocklist check")
    if not isinstance(stored, Filter):
        raise MaybesetError(f"{path} holds a {type(stored).__name__}, which is not a filter")
    return stored


def _select(stored: Filter, parsed: Parsed, absent: bool) -> Mask:
    """Returns a mask of the records to output. A record without a key counts as absent."""
    found = np.zeros(len(parsed.keyed), np.bool_)
    found[parsed.keyed] = stored.contains_many(column(parsed.keys), threads=1)
    return parsed.readable & ~found if absent else found


def count_matches(stored: Filter, reader: KeyReader, absent: bool) -> Iterator[int]:
    """Yields the number of selected records in each batch, as the batch is read."""
    return reader.map(lambda parsed: int(np.count_nonzero(_select(stored, parsed, absent))))


def print_matches(stored: Filter, reader: KeyReader, absent: bool) -> int:
    """Streams the selected records to standard output in their own format, and returns their
    number.
    """

    def render(parsed: Parsed) -> tuple[int, Any]:
        keep = _select(stored, parsed, absent)
        return int(np.count_nonzero(keep)), parsed.batch.render(keep, {}, compress=False)

    require_printable(reader.sources, "check one file at a time, or pass --count")
    output, matches = StandardOutput(as_grep=True), 0
    for source in reader.sources:
        with output.writing(source) as writer, closing(reader.map_source(source, render)) as parts:
            for count, rendered in parts:
                writer.write(rendered)
                matches += count
    return matches
