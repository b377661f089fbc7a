"""WET, Common Crawl's extracted text: each `conversion` record of a WARC file is a record."""

import base64
import hashlib
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from maybeset._native import records
from maybeset.core.keys import Mask
from maybeset.errors import InputError
from maybeset.records import fields
from maybeset.records.contract import Batch, Block, Column, Purpose, ReadOptions, Status
from maybeset.records.formats.compression.codecs import Rendered
from maybeset.records.formats.names import WARC
from maybeset.records.formats.picking import Picked, json_strings, pick, pick_or_all
from maybeset.records.formats.text.additions import spelled
from maybeset.records.formats.text.chunks import HOLDS_NUL, Chunk, open_reader
from maybeset.records.formats.text.source import TextBatch, TextBlock, TextSource
from maybeset.records.texts import Bytes, Texts

_HEADERS = re.compile(rb"WARC/\d\.\d+\r?\n(?:[^\r\n][^\n]*+\n)*+(\r?\n)?")
_LINE_ENDINGS = re.compile(rb"[\r\n]*+")
_BARE_LF = re.compile(rb"(?<!\r)\n")
_DIGEST = re.compile(rb"(?im)^(WARC-(?:Block|Payload)-Digest:[ \t]*)([\w-]+):(\S*)")
_SHORT_NAMES = {"url": "WARC-Target-URI", "id": "WARC-Record-ID", "date": "WARC-Date"}


def _header(name: str) -> re.Pattern[bytes]:
    spelled = re.escape(_SHORT_NAMES.get(name, name).encode("utf-8", "surrogateescape"))
    return re.compile(rb"(?i)\n%b:[ \t]*([^\r\n]*)" % spelled)


_TYPE = _header("WARC-Type")
_LENGTH = re.compile(rb"(?i)(\nContent-Length:[ \t]*)(\d{1,18})(?=[ \t]*\r?\n)")


class _Entry(NamedTuple):
    """Where a WARC record's parts are."""

    start: int
    body: int
    body_end: int
    end: int
    """Past the blank lines that follow the body."""
    is_page: bool
    """Whether it is a `conversion` record, and not the `warcinfo` that describes the file."""


@dataclass
class Wet(TextSource):
    def __post_init__(self) -> None:
        super().__post_init__()
        if fields.is_auto(self.options):  # A page has nothing but its text.
            self.options = replace(self.options, fields=())

    def parse(self, chunk: Chunk, layout: list[_Entry]) -> Batch:
        return _Pages(self, layout, chunk)

    def layout_after_edits(self, layout: list[_Entry], chunk: Chunk) -> list[_Entry]:
        (cutter := _Cutter(self.name, lambda: 0))(chunk.text, chunk.start, False)
        return cutter.entries

    def blocks(self) -> Iterator[Block]:
        if not self.read_as.endswith("utf-8"):
            raise InputError(f"{self.name} is WET, which is always UTF-8; leave out --encoding")
        with open_reader(self) as reader:
            reader.cutter = cutter = _Cutter(self.name, lambda: reader.lines)
            for chunk in reader:
                yield TextBlock(self, chunk, cutter.entries)


class _Cutter:
    """Follows the records' lengths, and keeps the `entries` of the last chunk."""

    def __init__(self, name: str, lines_before: Callable[[], int]) -> None:
        self._name, self._lines_before = name, lines_before
        self.entries: list[_Entry] = []

    def __call__(self, text: Bytes, start: int, more: bool) -> int:
        self.entries, at = [], _past_line_endings(text.data, start)
        while at < len(text) and (entry := self._entry(text, at, more)):
            self.entries.append(entry)
            at = entry.end
        return at if self.entries or not more else start

    def _entry(self, text: Bytes, at: int, more: bool) -> _Entry | None:
        """Parses the record at `at`, or returns None if more text is needed to find its end."""
        data = text.data
        if not (headers := _HEADERS.match(data, at)):
            raise self._error(text, at, "no WARC record begins here")
        body = end = headers.end()
        if headers[1]:
            kind, length = _TYPE.search(data, at, body), _LENGTH.search(data, at, body)
            if not (kind and length):
                raise self._error(text, at, "the record lacks its WARC-Type or Content-Length")
            if (name := kind[1].rstrip()) not in (b"conversion", b"warcinfo"):
                raise InputError(f"{self._name} {WARC}")
            body_end = body + int(length[2])
            end = _past_line_endings(data, min(body_end, len(text)))
            if end == body_end < len(text):
                raise self._error(text, at, "the record is not as long as its Content-Length")
            if end < len(text) or (not more and body_end <= len(text)):
                if _was_converted(headers[1], data[body:body_end], end - body_end):
                    raise self._error(text, at, "the record is not as long as its Content-Length")
                return _Entry(at, body, body_end, end, name == b"conversion")
        if end < len(text) or not more:
            raise self._error(text, at, "the record that begins here does not end")
        return None

    def _error(self, text: Bytes, at: int, reason: str) -> InputError:
        line = self._lines_before() + records.newlines(text[:at]) + 1
        return InputError(
            f"{self._name}, line {line}: {reason}; the file is cut or damaged, "
            "or its line endings were changed, so fetch it again"
        )


def _was_converted(line_ending: bytes, body: memoryview, gap_bytes: int) -> bool:
    """Whether a change of line endings explains why not exactly two of them follow the body.

    A change to CRLF pushes the end of a body out into that gap, and one to LF pulls the gap in.
    """
    if line_ending == b"\n":
        return gap_bytes < 2 and bytes(body[-1:]) == b"\n"
    return gap_bytes > 4 and b"\r" in bytes(body) and not _BARE_LF.search(body)


def _past_line_endings(data: memoryview, at: int) -> int:
    found = _LINE_ENDINGS.match(data, at)
    return found.end() if found else at


class _Pages(TextBatch):
    def __init__(self, source: Wet, entries: list[_Entry], chunk: Chunk) -> None:
        self._entries, self._chunk = entries, chunk
        self._pages = [entry for entry in entries if entry.is_page]
        spans = np.array(self._pages, np.int64).reshape(-1, len(_Entry._fields)).T.copy()
        self._rows = Texts(chunk.text, spans[0], spans[3])
        self._cells = Texts(chunk.text, spans[1], spans[2])
        picked, _ = pick_or_all(self._pick, source.options)
        ids = self._field("id")[0]
        no_id = (ids.starts == ids.ends) | (picked.status == Status.BAD.value)
        quoted = None if no_id.all() else json_strings(ids, like=ids).without(no_id)
        headers = map(self._field, source.options.extras)
        extras = [json_strings(texts, like=texts).without(lacking) for texts, lacking in headers]
        super().__init__(source, chunk, self._rows, self._cells, picked, quoted, extras)
        self._added = source.options.added

    def _field(self, name: str) -> tuple[Texts, Mask]:
        """Returns each page's text or header of that name, and a mask of the pages that lack it."""
        if name == fields.DEFAULT_FIELD:
            return self._cells, np.zeros(len(self._pages), np.bool_)
        search, text = _header(name).search, self._chunk.text
        found = (search(text.data, page.start, page.body) for page in self._pages)
        spans = np.array([each.span(1) if each else (0, 0) for each in found], np.int64)
        starts, ends = spans.reshape(-1, 2).T.copy()
        return Texts(text, starts, ends), ends == 0

    def _undecodable_pages(self) -> dict[int, str]:
        """The reason for each page that is not text. A body may hold NUL, unlike a header."""
        reasons, text = self._chunk.undecodable_rows(self._rows), self._chunk.text
        for index in [index for index, reason in reasons.items() if reason == HOLDS_NUL]:
            page = self._pages[index]
            if text[page.start : page.body].all():
                try:
                    self._rows[index].decode()
                    del reasons[index]
                except UnicodeDecodeError:
                    reasons[index] = self._chunk.undecodable
        return reasons

    def _pick(self, options: ReadOptions) -> tuple[Picked, None]:
        names = fields.paths_of(options) or (fields.DEFAULT_FIELD,)
        if options.purpose is Purpose.EDIT and names != (fields.DEFAULT_FIELD,):
            raise ValueError("only the text of a WET record can be edited; leave out --field")
        columns, lacking = zip(*map(self._field, names), strict=True)
        if options.purpose is Purpose.WHOLE:
            columns = (Texts(self._chunk.text, self._rows.starts, self._cells.ends),)
        reasons, optional = self._undecodable_pages(), fields.may_be_absent(options)
        if not optional:
            why = (
                f"{fields.NO_FIELD} {names[0]!r}: a WET record has text, url, id, date and headers"
            )
            reasons |= dict.fromkeys(np.flatnonzero(lacking[0]).tolist(), why)
        kinds = np.zeros((len(names), len(self._pages)), np.uint8)
        absent = np.array(lacking) if optional else None
        return pick(columns, kinds, options, reasons, names=names, absent=absent), None

    def plain(self, keep: Mask, edits: Mapping[int, bytes], added: Sequence[Column] = ()) -> Bytes:
        return self.render(keep, edits, compress=False, added=added).plain

    def render(
        self,
        keep: Mask,
        edits: Mapping[int, bytes],
        *,
        compress: bool = True,
        added: Sequence[Column] = (),
    ) -> Rendered:
        text, pieces, page = self._chunk.text, [], -1
        columns = [(f.name, spelled("", own)) for f, own in zip(self._added, added, strict=False)]
        for entry in self._entries:
            page += entry.is_page
            if entry.is_page and not keep[page]:
                continue
            headers, body = (
                text[entry.start : entry.body].tobytes(),
                text[entry.body : entry.body_end].tobytes(),
            )
            if entry.is_page and page in edits:
                headers = _headers_for(body := edits[page], headers)
            if entry.is_page and self.status[page] != Status.BAD:
                for name, values in columns:
                    headers = _with_header(headers, name, values[page])
            pieces.append(headers + body + text[entry.body_end : entry.end].tobytes())
        lead = text[: self._entries[0].start if self._entries else len(text)].tobytes()
        pieces = [lead, *pieces] if lead else pieces
        plain = np.frombuffer(b"".join(pieces), np.uint8)
        if not (compress and self._packing.compression == "gzip"):
            return self.rendered(plain, compress)
        # A member for each record, so that an index can point at any.
        bounds = pairwise(np.cumsum([0, *map(len, pieces)]).tolist())
        members = (self._packing.member(plain[start:end]) or b"" for start, end in bounds)
        return Rendered(plain, b"".join(members))


def _with_header(headers: bytes, name: str, value: bytes) -> bytes:
    """Returns `headers`, which end with their blank line, with that header set to `value`."""
    if old := _header(name).search(headers):
        return headers[: old.start(1)] + value + headers[old.end(1) :]
    ending = b"\r\n" if headers.endswith(b"\r\n") else b"\n"
    return headers.removesuffix(ending) + name.encode() + b": " + value + 2 * ending


def _headers_for(body: bytes, headers: bytes) -> bytes:
    """Returns `headers` with the length and the digests of a new body."""

    def digest(old: re.Match[bytes]) -> bytes:
        algorithm, hashed = b"sha1", hashlib.sha1(body).digest()
        with suppress(ValueError, TypeError):  # An algorithm that Python lacks gives way to SHA-1.
            hashed = hashlib.new(old[2].decode().replace("-", "").lower(), body).digest()
            algorithm = old[2]
        is_hex = len(old[3]) == 2 * len(hashed)
        return (
            old[1]
            + algorithm
            + b":"
            + (hashed.hex().encode() if is_hex else base64.b32encode(hashed))
        )

    return _DIGEST.sub(digest, _LENGTH.sub(rb"\g<1>%d" % len(body), headers, count=1))
