"""Selects the records whose keys a filter may hold, or certainly lacks."""

import codecs
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any, BinaryIO

import numpy as np

from maybeset.errors import MaybesetError
from maybeset.filter_files.reading import KeyReader, Parsed, column
from maybeset.filters.base import Filter
from maybeset.keys import Mask
from maybeset.loading import load
from maybeset.records.contract import Source
from maybeset.records.formats.charset import codec_name
from maybeset.records.formats.compression import Rendered
from maybeset.records.formats.json_document import DocumentWriter
from maybeset.records.formats.jsonl import is_json_document
from maybeset.records.formats.text import LineSource


def load_filter(path: str, secret: bytes | None) -> Filter:
    stored = load(path, secret=secret)
    if stored._kind == "blocklist":
        raise MaybesetError(f"{path} holds a blocklist; use maybeset blocklist check")
    if not isinstance(stored, Filter):
        raise MaybesetError(f"{path} holds a {type(stored).__name__}, which is not a filter")
    return stored


def _select(stored: Filter, parsed: Parsed, absent: bool) -> Mask:
    """A record without a key is in no filter."""
    found = np.zeros(len(parsed.keyed), np.bool_)
    found[parsed.keyed] = stored.contains_many(column(parsed.keys), threads=1)
    return parsed.readable & ~found if absent else found


def count_matches(stored: Filter, reader: KeyReader, absent: bool) -> Iterator[int]:
    """Those of each batch, as it comes."""
    return reader.map(lambda parsed: int(np.count_nonzero(_select(stored, parsed, absent))))


def print_matches(stored: Filter, reader: KeyReader, absent: bool) -> int:
    """Writes them to standard output in their own format, as they come, and gives their number."""

    def render(parsed: Parsed) -> tuple[int, Any]:
        keep = _select(stored, parsed, absent)
        return int(np.count_nonzero(keep)), parsed.batch.render(keep, {}, compress=False)

    _require_printable(reader.sources)
    reader.refuse_as_output(sys.stdout.fileno())
    matches = 0
    # Buffered whatever Python's own stream is, since a raw write may take only part of its data.
    with open(sys.stdout.fileno(), "wb", closefd=False) as sink:
        for source in reader.sources:
            writer = source.writer(sink, compress=False)
            if _is_lines(source):
                writer = DocumentWriter(_LineWriter(sink))  # A pipe may yet turn out to hold one.
            with closing(reader.map_source(source, render)) as results:
                for count, rendered in results:
                    writer.write(rendered)
                    sink.flush()
                    matches += count
            writer.finish()
    return matches


def _is_lines(source: Source) -> bool:
    if not isinstance(source, LineSource) or is_json_document(source):
        return False
    return codec_name(source.options.encoding) == "utf-8"


def _require_printable(sources: Sequence[Source]) -> None:
    if len(sources) > 1 and not all(map(_is_lines, sources)):
        raise ValueError(
            "only UTF-8 lines and JSON Lines of several inputs can be printed together; "
            "check one file at a time, or pass --count"
        )


class _LineWriter:
    """Whole lines alone, as grep prints them: no byte order mark, and an ending on the last."""

    def __init__(self, sink: BinaryIO) -> None:
        self._sink, self._at_start, self._in_line = sink, True, False

    def write(self, rendered: Rendered) -> None:
        text = rendered.plain.data
        if self._at_start and bytes(text[:3]) == codecs.BOM_UTF8:
            text = text[3:]
        self._at_start = False
        if text:
            self._sink.write(text)
            self._in_line = text[-1] not in b"\r\n"

    def finish(self) -> bool:
        self._sink.write(b"\n" * self._in_line)
        return True
