"""A JSON document, cut into runs of records as it is read, and written again without some."""

import codecs
import json
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from maybeset._native import records
from maybeset.errors import InputError
from maybeset.records.contract import MOST_BLOCK_LINES, MOST_RECORD_BYTES, Writer
from maybeset.records.formats.buffers import borrow
from maybeset.records.formats.compression.codecs import Rendered
from maybeset.records.formats.json.holders import decoded_key
from maybeset.records.formats.json.layout import HolderRule, JsonLayout
from maybeset.records.formats.text.chunks import ChunkReader
from maybeset.records.texts import Bytes, Indexes

# No shorter value can hold what tells a text from others.
_LEAST_MEMBER_BYTES = 16
_NOT_SPACE = re.compile(rb"[^ \t\r\n]")


class DocumentChunk(NamedTuple):
    """A piece of a document: text that is no record, followed by records of one array."""

    text: Bytes
    first: int
    """Where the gap before the first record begins. A gap is a comma and the space around it."""
    starts: Indexes
    ends: Indexes
    opens: bool
    """Whether the first record is the first of its array, so that its gap has no comma."""
    records_before: int
    input_bytes: int
    is_member: bool = False
    """Its one record is the value of a holder's other member, which becomes null if it goes."""


class DocumentSplitter:
    """Splits a document into chunks, without validating the records. It raises InputError."""

    def __init__(self, reader: ChunkReader, layout: JsonLayout, rule: HolderRule) -> None:
        self._rule = rule
        self._keys: list[str] = []
        self._holding_key: str | None = None
        """The key of the last list of records that was found in a holder."""
        self._unread: list[tuple[str, Bytes]] = []
        """A holder's other members, until `rule` has checked them."""
        self._reader, self._layout, self._pieces = reader, layout, as_utf8(reader)
        self._text: Bytes = np.empty(0, np.uint8)
        """What has been read and not given out."""
        self._at = self._lines = self._records = self._reported_bytes = 0

    def __iter__(self) -> Iterator[DocumentChunk]:
        if self._next() == "\xef":
            self._at += len(codecs.BOM_UTF8)
        if self._layout is JsonLayout.OBJECTS:
            yield from self._values(closer="")
        elif self._layout is JsonLayout.ARRAY:
            self._expect("[")
            yield from self._values(closer="]")
        else:
            yield from self._members()
            self._rule.check_found(self._keys, self._holding_key)
        if self._next():
            self._at = self._find()
            raise self._error("more follows the end of the JSON document; put each in a file")
        self._at = len(self._text)
        yield self._take_chunk(np.empty((0, 2), np.int64), opens=False)

    def _members(self, path: str = "") -> Iterator[DocumentChunk]:
        """Reads a holder, or the object within it that `path` and a dot lead to."""
        self._expect("{")
        is_first = True
        while self._next() != "}":
            if not is_first:
                self._expect(",")
            is_first = False
            if self._next() != '"':
                raise self._unexpected("a key")
            self._keys.append(key := path + decoded_key(self._skip_value().tobytes()))
            self._expect(":")
            if self._next() == "[" and self._rule.holds_records(key, self._next(skip=1) or "]"):
                self._holding_key = key
                self._check_unread()
                self._expect("[")
                yield from self._values(closer="]")
            elif self._next() == "{" and self._rule.leads_to_records(key):
                yield from self._members(f"{key}.")
            else:
                spans = self._spans(False, False, 1)
                value = self._text[spans[0, 0] : spans[0, 1]]
                self._unread.append((key, value))
                self._check_unread()
                has_text = len(value) >= _LEAST_MEMBER_BYTES and ord('"') in value
                if self._rule.options.writes_only_checked and has_text:
                    yield self._take_chunk(spans, opens=False)._replace(is_member=True)
                else:
                    self._at = int(spans[0, 1])
        self._expect("}")

    def _check_unread(self) -> None:
        if self._holding_key is not None:
            for key, value in self._unread:
                self._rule.check_unread(key, value, self._holding_key)
            self._unread.clear()

    def _values(self, closer: str) -> Iterator[DocumentChunk]:
        """Yields the records up to `closer`, and consumes that.

        Without a closer they have no commas.
        """
        opens = True
        while (following := self._next()) != closer:
            comma = bool(closer) and not opens
            if comma and following != ",":
                raise self._unexpected("',' or ']'")
            spans = self._spans(comma, bool(closer), MOST_BLOCK_LINES)
            yield self._take_chunk(spans, opens)
            opens = False
        if closer:
            self._expect(closer)

    def _skip_value(self) -> Bytes:
        ((start, self._at),) = self._spans(False, False, 1).tolist()
        return self._text[start : self._at]

    def _spans(self, comma_first: bool, commas: bool, most: int) -> Indexes:
        """Returns the starts and ends of up to `most` next values, of which there must be one."""
        if self._next(skip=comma_first) in ("", ",", ":", "]", "}"):
            self._at = self._find(skip=comma_first)
            raise self._unexpected("a value")
        while not (found := records.split_json(self._text, self._at, comma_first, commas, most)):
            if not self._read_more():
                self._at = self._find(skip=comma_first)
                raise self._error(
                    "the JSON value that begins here does not end; "
                    "the file is cut, or a quote or bracket is missing"
                )
        return np.frombuffer(found, np.int64).reshape(-1, 2)

    def _take_chunk(self, spans: Indexes, opens: bool) -> DocumentChunk:
        end = int(spans[-1, 1]) if len(spans) else self._at
        text, read_bytes = self._text[:end], self._reader.counting_reader.count
        starts, ends = np.ascontiguousarray(spans.T)
        input_bytes, self._reported_bytes = read_bytes - self._reported_bytes, read_bytes
        stretch = DocumentChunk(text, self._at, starts, ends, opens, self._records, input_bytes)
        self._text, self._at = self._text[end:], 0
        self._lines += records.newlines(text)
        self._records += len(spans)
        return stretch

    def _find(self, skip: int = 0) -> int:
        """Returns the offset of the next non-space byte after `skip` such, or the end."""
        at = self._at
        while True:
            if found := _NOT_SPACE.search(self._text.data, at):
                if not skip:
                    return found.start()
                at, skip = found.end(), skip - 1
            else:
                at = len(self._text)
                if not self._read_more():
                    return at

    def _next(self, skip: int = 0) -> str:
        at = self._find(skip)
        return self._text[at : at + 1].tobytes().decode("latin-1")

    def _expect(self, mark: str) -> None:
        if self._next() != mark:
            raise self._unexpected(repr(mark))
        self._at = self._find() + 1

    def _read_more(self) -> bool:
        """At least doubles the text, so that a long record is not searched too often."""
        if len(self._text) > MOST_RECORD_BYTES:
            raise self._error(
                f"a record is longer than the limit of {MOST_RECORD_BYTES >> 20} MiB; "
                "check for an open quote or bracket"
            )
        pieces, size = [self._text], len(self._text)
        for piece in self._pieces:
            pieces.append(piece)
            size += len(piece)
            if size >= min(2 * len(self._text), MOST_RECORD_BYTES + 1):
                break
        self._text = np.concatenate(pieces, out=borrow(size))
        return len(pieces) > 1

    def _unexpected(self, wanted: str) -> InputError:
        found = json.dumps(self._next()) if self._next() else "the end of the file"
        self._at = self._find()
        return self._error(f"not valid JSON: expected {wanted}, and found {found}")

    def _error(self, reason: str) -> InputError:
        line = self._lines + records.newlines(self._text[: self._at]) + 1
        after = f", after record {self._records:,}" if self._records else ""
        return InputError(f"{self._reader.source.name}, line {line}{after}: {reason}")


def as_utf8(reader: ChunkReader) -> Iterator[Bytes]:
    """Yields the rest of the reader's text. Raises InputError if it is not in its encoding."""
    if (codec := reader.charset.codec) == "utf-8":
        yield from reader.pieces()
        return
    try:
        for text in codecs.iterdecode((piece.tobytes() for piece in reader.pieces()), codec):
            yield np.frombuffer(text.encode(), np.uint8)
    except UnicodeError:
        raise InputError(
            f"{reader.source.name} is not valid {codec}; name its encoding with --encoding"
        ) from None


class RenderedDocumentChunk(NamedTuple):
    lead: bytes
    """The text before the records, which is copied as it is."""
    indent: bytes | None
    """If an array opens here, the gap before its first record."""
    gap: bytes
    kept: Rendered
    """The kept records, without the `gap` before the first of them."""
    bare: bool
    """Whether the records are all that the file has, so that without them there is no file."""


class DocumentWriter:
    """Writes a JSON document's chunks, and passes rendered JSON Lines through.

    The first record that stays in an array gets the gap of the array's original first, which has no
    comma.
    """

    def __init__(self, inner: Writer) -> None:
        self._inner, self._wanted = inner, True
        self._indent: bytes | None = None
        self._waiting = b""

    def write(self, rendered: Rendered | RenderedDocumentChunk) -> None:
        if isinstance(rendered, Rendered):
            return self._inner.write(rendered)
        self._waiting += rendered.lead
        if rendered.indent is not None:
            self._indent, self._wanted = rendered.indent, not rendered.bare
        if len(rendered.kept.plain):
            self._waiting += rendered.gap if self._indent is None else self._indent
            self._indent, self._wanted = None, True
        if self._wanted:
            self._inner.write(Rendered(np.frombuffer(self._waiting, np.uint8)))
            self._inner.write(rendered.kept)
            self._waiting = b""
        return None

    def finish(self) -> bool:
        return self._inner.finish() and self._wanted
