"""JSON: a record on each line that is not blank, or the records of one document."""

import enum
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any, BinaryIO, NamedTuple, TypeAlias

import numpy as np

from maybeset._native import records
from maybeset.core.keys import Mask
from maybeset.errors import InputError
from maybeset.records import fields
from maybeset.records.contract import (
    MOST_NESTING,
    MOST_RECORD_BYTES,
    Batch,
    Block,
    Column,
    Purpose,
    ReadOptions,
    Source,
    Status,
    Writer,
)
from maybeset.records.formats import nested
from maybeset.records.formats.buffers import borrow
from maybeset.records.formats.json.document import (
    DocumentChunk,
    DocumentSplitter,
    DocumentWriter,
    RenderedDocumentChunk,
)
from maybeset.records.formats.json.holders import ByGivenKey, ByUsualKey, NeverHolder
from maybeset.records.formats.json.holders_by_content import ByContent
from maybeset.records.formats.json.layout import HEAD_BYTES, HolderRule, JsonLayout, layout_of
from maybeset.records.formats.names import says_json_lines
from maybeset.records.formats.picking import Kind, Picked, json_strings, pick, pick_or_all
from maybeset.records.formats.text.additions import JsonAdditions
from maybeset.records.formats.text.charset import Charset
from maybeset.records.formats.text.chunks import HOLDS_NUL, Chunk, ChunkReader, open_reader
from maybeset.records.formats.text.source import LineSource, TextBatch, TextBlock
from maybeset.records.texts import Bytes, Indexes, Texts

_TOO_DEEP = 2  # JsonFault::depth
_NO_ROOM = -1
_FIRST_PEEK_BYTES = 1 << 16
_BY_LINES = np.empty(0, np.int64)
_InDocument: TypeAlias = tuple[DocumentChunk, JsonLayout, str]
"""Where a chunk of a JSON document has its records, the document's layout, and its codec."""


class _Leaves(enum.IntEnum):
    """What is gathered of a whole record. It must match `JsonLeaves` in the native scanner."""

    NONE = 0
    NAMED = 1
    PLAIN = 2


@dataclass
class JsonLines(LineSource):
    assumed: bool = False
    """Whether JSON was only assumed because fields were given, and not named by suffix or option.
    """
    as_in_0_2: bool = False
    """A state has read this file as maybeset 0.2.0 did, and must find the same records again."""

    @property
    def holder_rule(self) -> HolderRule:
        """The rule that tells whether a file of one object holds records."""
        options = self.options
        if self.as_in_0_2 or options.purpose is Purpose.FIELDS:
            return ByContent(self.name, options)
        if says_json_lines(options.format or f"/{self.output_name}"):
            return NeverHolder(self.name, options)
        return (ByUsualKey if options.records is None else ByGivenKey)(self.name, options)

    @property
    def read_as(self) -> str:
        if self.options.records is not None and isinstance(self.holder_rule, ByGivenKey):
            return f"the list {self.options.records!r} of {super().read_as}"
        return super().read_as

    @contextmanager
    def opened(self) -> Iterator[tuple[ChunkReader, JsonLayout]]:
        with open_reader(self, self.span) as reader:
            # Only JSON Lines are split into parts.
            yield reader, JsonLayout.LINES if self.span and self.span[0] else self._layout(reader)

    def _layout(self, reader: ChunkReader) -> JsonLayout:
        layout, size, rule = None, _FIRST_PEEK_BYTES, self.holder_rule
        while layout is None:
            stored, more = reader.peek(size)
            while more and size > max(HEAD_BYTES, len(stored)):
                stored, more = reader.peek(size)
            head = str(stored.data, reader.charset.codec, "replace")
            if self.assumed and head.lstrip("\ufeff \t\r\n")[:1] not in "{[":
                raise InputError(
                    f"{self.name} is not JSON Lines; leave out --field for plain lines, "
                    "or pass --format csv or tsv"
                )
            layout = layout_of(head, rule, head_bytes=len(stored), whole=not more)
            size = min(4 * size, MOST_RECORD_BYTES) if len(stored) >= HEAD_BYTES else HEAD_BYTES
        return JsonLayout.LINES if self.span else layout

    def split(self, target_bytes: int) -> list[Any]:
        parts = super().split(target_bytes)
        return [self] if len(parts) > 1 and is_json_document(self) else parts

    def writer(self, sink: BinaryIO, *, compress: bool = True) -> Writer:
        return DocumentWriter(super().writer(sink, compress=compress))

    def blocks(self) -> Iterator[Block]:
        with self.opened() as (reader, layout):
            yield from self.blocks_of(reader, layout)

    def blocks_of(self, reader: ChunkReader, layout: JsonLayout) -> Iterator[Block]:
        """Yields the blocks, given what `opened` gave."""
        if layout is JsonLayout.LINES:
            yield from (TextBlock(self, chunk) for chunk in reader)
            return
        for stretch in DocumentSplitter(reader, layout, self.holder_rule):
            text, size = stretch.text, stretch.input_bytes
            chunk = Chunk(text, text, 0, Charset("utf-8"), records.newlines(text), size)
            yield TextBlock(self, chunk, (stretch, layout, reader.charset.codec))

    def layout_after_edits(self, layout: _InDocument | None, chunk: Chunk) -> _InDocument | None:
        if not layout:
            return None
        stretch, commas = layout[0], layout[1] is not JsonLayout.OBJECTS
        where = stretch.first, commas and not stretch.opens, commas, len(stretch.starts)
        spans = np.frombuffer(records.split_json(chunk.text, *where), np.int64).reshape(-1, 2)
        starts, ends = np.ascontiguousarray(spans.T)
        return stretch._replace(text=chunk.text, starts=starts, ends=ends), *layout[1:]

    def parse(self, chunk: Chunk, layout: _InDocument | None = None) -> Batch:
        if layout:
            return _DocumentBatch(self, *layout, chunk)
        picked, found = pick_or_all(partial(_scan, chunk, _BY_LINES), self.options)
        return _JsonBatch(self, chunk, picked, found)


def is_json_document(source: object) -> bool:
    """Returns whether the source is one JSON document, by its start. A pipe gives False."""
    if not isinstance(source, JsonLines) or source.size_bytes is None:
        return False
    with source.opened() as (_, layout):
        return layout is not JsonLayout.LINES


def require_use_of_records(sources: Sequence[Source], options: ReadOptions) -> None:
    """Raises ValueError if `--records` is given, and would apply to none of the sources."""
    rules = (source.holder_rule for source in sources if isinstance(source, JsonLines))
    if options.records is not None and not any(isinstance(rule, ByGivenKey) for rule in rules):
        raise ValueError(
            "--records names a list in a JSON document, and no input is read as one; "
            "leave it out, or pass --format json"
        )


@dataclass
class _Scan:
    """The spans of the records and of each path, the records' faults, and each path's kinds."""

    spans: Indexes
    faults: Bytes
    kinds: Bytes
    decoded: Bytes


class _Found(NamedTuple):
    rows: Texts
    cells: Texts
    ids: Texts | None
    extras: list[Texts]
    scan: _Scan


def _scan(chunk: Chunk, bounds: Indexes, options: ReadOptions) -> tuple[Picked, _Found]:
    """Scans a chunk's records.

    For a document, `bounds` are their starts, followed by their ends.
    """
    wanted, by_lines = fields.paths_of(options), bounds is _BY_LINES
    if fields.is_auto(options):  # The scanner only has to find and check each record.
        wanted = (fields.DEFAULT_FIELD,)
    paths, own = (*(wanted or ("",)), *options.extras, "id"), len(wanted) or 1
    leaves = _Leaves.NAMED if options.purpose is Purpose.FIELDS else _Leaves.PLAIN
    if not (scan := chunk.scans.get(asked := (paths, _Leaves.NONE if wanted else leaves))):
        scan = chunk.scans[asked] = _find_paths(chunk, bounds, *asked)
    spans, faults, kinds, out = scan.spans, scan.faults, scan.kinds, scan.decoded

    def written(path: int) -> Texts:
        return Texts(chunk.text, spans[1 + 2 * path, 0], spans[1 + 2 * path, 1])

    rows, cells = Texts(chunk.text, spans[0, 0], spans[0, 1]), written(0)
    columns = [Texts(out, spans[2 + 2 * at, 0], spans[2 + 2 * at, 1]) for at in range(own)]
    faulty = faults.nonzero()[0].tolist()
    explained = faulty[:1] if options.stops_at_bad else faulty
    reasons = dict.fromkeys(faulty, "not valid JSON")
    reasons |= {at: _explain(rows[at], faults[at], chunk, by_lines) for at in explained}
    absent = _absent(chunk.text, wanted, spans) if fields.may_be_absent(options) else None
    picked = pick(
        columns,
        kinds[:own],
        options,
        reasons,
        names=wanted or None,
        absent=absent,
        read_nested=lambda at: nested.of_json(rows.take(at), options),
    )
    ids, is_null = written(len(paths) - 1), kinds[-1] == Kind.NULL.value
    if faulty or np.count_nonzero(is_null):
        ids = ids.without(is_null | (faults != 0))
    has_ids = np.count_nonzero(ids.ends > ids.starts)
    extras = list(map(written, range(own, len(paths) - 1)))
    return picked, _Found(rows, cells, ids if has_ids else None, extras, scan)


def _find_paths(chunk: Chunk, bounds: Indexes, paths: tuple[str, ...], leaves: _Leaves) -> _Scan:
    by_lines = bounds is _BY_LINES
    most = chunk.lines if by_lines else len(bounds) // 2
    spans = np.empty((1 + 2 * len(paths), 2, most), np.int64)
    kinds = np.empty((1 + len(paths), most), np.uint8)
    count, room = _NO_ROOM, len(chunk.text) + 16
    while count == _NO_ROOM:  # Each item of a list repeats the list's name.
        out, room = borrow(room), 4 * room
        count = records.scan_json(
            chunk.text,
            chunk.start if by_lines else len(chunk.text),
            bounds,
            _encoded(*paths),
            leaves,
            MOST_NESTING,
            spans,
            kinds,
            out,
        )
    return _Scan(spans[:, :, :count], kinds[0, :count], kinds[1:, :count], out)


@lru_cache(maxsize=16)
def _encoded(*paths: str) -> Texts:
    return Texts.from_list([path.encode("utf-8", "surrogateescape") for path in paths])


def _absent(text: Bytes, paths: tuple[str, ...], spans: Indexes) -> Mask:
    """Returns, for each path, a mask of the objects that certainly lack it.

    The scanner gives a field that it did not find an empty span at the record's start.
    """
    starts, ends = spans[1::2][: len(paths)].swapaxes(0, 1)
    is_key = np.array([["." not in path and "[]" not in path] for path in paths])
    absent: Mask = is_key & (starts == ends) & (text.take(starts, mode="clip") == ord("{"))
    return absent


class _JsonBatch(TextBatch):
    def __init__(self, source: JsonLines, chunk: Chunk, picked: Picked, found: _Found) -> None:
        rows, decode = found.rows, partial(json.loads, parse_int=float)
        picked.take_sample(source.options, len(chunk.text), lambda at: decode(rows[at].decode()))
        self._scan = found.scan  # The chunk shares it only while a batch holds it.
        self.json_records = rows
        """Each record as it is written."""
        additions = None
        if source.options.added:
            readable = picked.status != Status.BAD.value
            additions = JsonAdditions(
                source.name, source.options, found.rows, found.extras, readable
            )
        super().__init__(
            source, chunk, found.rows, found.cells, picked, found.ids, found.extras, additions
        )

    def spell(self, old: Texts, new: Texts) -> Texts:
        return json_strings(new, like=old)


class _DocumentBatch(_JsonBatch):
    def __init__(
        self,
        source: JsonLines,
        stretch: DocumentChunk,
        layout: JsonLayout,
        codec: str,
        chunk: Chunk,
    ) -> None:
        bounds, options = np.concatenate([stretch.starts, stretch.ends]), source.options
        if stretch.is_member:
            whole = replace(options, purpose=Purpose.WHOLE, fields=(), extras=(), added=())
            source = replace(source, options=whole)
        picked, found = pick_or_all(partial(_scan, chunk, bounds), source.options)
        if stretch.is_member and not options.checks_all:  # It is a record only for another step.
            picked.status[:], picked.reasons = Status.EMPTY, {}
        # A whole document may be one line.
        for index, reason in picked.reasons.items():
            picked.reasons[index] = f"record {stretch.records_before + index + 1:,}: {reason}"
        super().__init__(source, chunk, picked, found)
        self._stretch, self._codec, self._bare = stretch, codec, layout is JsonLayout.OBJECTS
        # A record goes together with the gap before it.
        self._rows = replace(found.rows, starts=np.r_[stretch.first, stretch.ends][:-1])

    def render(
        self,
        keep: Mask,
        edits: Mapping[int, bytes],
        *,
        compress: bool = True,
        added: Sequence[Column] = (),
    ) -> Any:
        stretch, gaps = self._stretch, self._rows.starts
        if stretch.is_member:
            null = np.frombuffer(b"null", np.uint8)
            text = stretch.text if keep[0] else np.r_[stretch.text[: stretch.starts[0]], null]
            nothing = self.rendered(text[:0], compress)
            return RenderedDocumentChunk(
                self._stored(text).tobytes(), None, b"", nothing, self._bare
            )
        plain = self.plain(keep, edits, added)
        gap_bytes = (stretch.starts - gaps)[keep][:1].sum()
        lead, gap, kept = map(self._stored, np.split(plain, stretch.first + np.r_[0, gap_bytes]))
        indent = None
        if stretch.opens:
            indent = self._stored(stretch.text[gaps[0] : stretch.starts[0]]).tobytes()
        rendered = self.rendered(kept, compress)
        return RenderedDocumentChunk(lead.tobytes(), indent, gap.tobytes(), rendered, self._bare)

    def _stored(self, text: Bytes) -> Bytes:
        if self._codec == "utf-8":
            return text
        return np.frombuffer(str(text.data, "utf-8").encode(self._codec), np.uint8)


def _explain(row: bytes, fault: int, chunk: Chunk, by_lines: bool) -> str:
    if fault == _TOO_DEEP:
        return f"the JSON nests deeper than the limit of {MOST_NESTING} levels"
    if b"\0" in row:
        return HOLDS_NUL
    detail = ""
    try:
        json.loads(row.decode().rstrip("\r\n"), parse_int=str)
    except UnicodeDecodeError:
        return chunk.undecodable
    except json.JSONDecodeError as error:
        place = f"column {error.pos + 1}" if by_lines else f"its character {error.pos + 1}"
        detail = f" ({error.msg.removesuffix(' at')} at {place})"
    except RecursionError:
        pass
    return f"not valid JSON{detail}" + "; each line must hold one whole record" * by_lines
