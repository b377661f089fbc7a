"""What the text formats share: a record is a span of the file, and output is a copy with gaps."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from maybeset._native import records
from maybeset.core.keys import Mask
from maybeset.records.contract import Batch, Block, Column, Problem, ReadOptions, Status, Writer
from maybeset.records.edits import Edits
from maybeset.records.formats.compression.codecs import Packing, Rendered, TextWriter
from maybeset.records.formats.picking import Picked
from maybeset.records.formats.stored import StoredFile
from maybeset.records.formats.text.additions import Additions
from maybeset.records.formats.text.charset import Charset
from maybeset.records.formats.text.chunks import Chunk, read_chunks
from maybeset.records.formats.text.patches import Patch, patched
from maybeset.records.texts import Bytes, Indexes, Texts

_PROBLEM_BYTES = 300


@dataclass
class TextBlock:
    source: "TextSource"
    chunk: Chunk
    layout: Any = None
    """What else the source's `parse` needs in order to find the chunk's records."""

    @property
    def input_bytes(self) -> int:
        return self.chunk.input_bytes

    @property
    def size_bytes(self) -> int:
        return len(self.chunk.text)

    def parse(self, options: ReadOptions | None = None) -> Batch:
        source = self.source.with_options(options) if options else self.source
        return source.parse(self.chunk, self.layout)

    def edited(self, batch: "TextBatch", edits: Mapping[int, bytes]) -> Block:
        stored = batch.plain(np.ones(len(batch.status), np.bool_), edits)
        text = self.chunk.charset.decode(stored)
        chunk = replace(
            self.chunk,
            stored=stored,
            text=text,
            lines=records.newlines(text) + (text[-1:].tobytes() != b"\n"),
        )
        return TextBlock(self.source, chunk, self.source.layout_after_edits(self.layout, chunk))


@dataclass
class TextSource(StoredFile):
    span: tuple[int, int] | None = None
    """The bytes of the file that this part of it covers."""

    @property
    def packing(self) -> Packing:
        return Packing(self.compression, self.options.compression_level)

    def parse(self, chunk: Chunk, layout: Any) -> Batch:
        raise NotImplementedError

    def layout_after_edits(self, layout: Any, chunk: Chunk) -> Any:
        """Returns the layout of a chunk whose records have new texts."""
        return layout

    def blocks(self) -> Iterator[Block]:
        return (TextBlock(self, chunk) for chunk in read_chunks(self, self.span))

    def writer(self, sink: BinaryIO, *, compress: bool = True) -> Writer:
        return TextWriter(sink, self.packing if compress else Packing())


class LineSource(TextSource):
    """A format in which every line ending ends a record, so a file can be entered anywhere."""

    def split(self, target_bytes: int) -> list[Any]:
        newline = "\n".encode(Charset.of(self.options.encoding, b"").codec)
        size = self.size_bytes or 0
        if self.compression or self.span or size <= target_bytes or newline != b"\n":
            return [self]
        cuts = [0]
        with self.open() as file:
            while cuts[-1] < size:
                at = file.seek(min(size, cuts[-1] + max(target_bytes, 1) - 1))
                while (piece := file.read(1 << 16)) and newline not in piece:
                    at += len(piece)
                cuts.append(at + piece.index(newline) + 1 if piece else size)
        return [replace(self, span=(a, b), size_bytes=b - a) for a, b in pairwise(cuts)]


class LineSpans(NamedTuple):
    """Where a batch's records lie in its block, so that a second reading need not parse it."""

    starts: Indexes
    ends: Indexes
    stored_bytes: int

    def render(self, block: Any, keep: Mask) -> Rendered | None:
        """Returns what the batch would render without edits and added fields, or None if this is
        not its block."""
        chunk, plain = block.chunk, block.chunk.stored
        if len(plain) != self.stored_bytes:
            return None
        if not keep.all():
            plain = patched(chunk, Texts(chunk.text, self.starts, self.ends), keep, ())
        rendered: Rendered = block.source.packing.rendered(plain, True)
        return rendered


class TextBatch:
    leaves_text_out = False

    def __init__(
        self,
        source: TextSource,
        chunk: Chunk,
        rows: Texts,
        cells: Texts,
        picked: Picked,
        ids: Texts | None = None,
        extras: Sequence[Texts] = (),
        additions: Additions | None = None,
    ) -> None:
        """`rows` are the records with their line endings, and `cells` their first fields as
        written, both within `chunk.text`."""
        self.values, self.texts, self.status = picked.values, picked.texts, picked.status
        self.ids, self.lines = ids, chunk.lines
        self.extras = [texts.without(self.status == Status.BAD.value) for texts in extras]
        self.fields_found = picked.fields_found(source.options)
        self.field_sample = picked.field_sample
        bad = sorted(picked.reasons)[: 1 if source.options.stops_at_bad else None]
        lines = chunk.lines_at(rows.starts[bad]) if bad else []
        self.problems = [
            Problem(index, line, picked.reasons[index])
            for index, line in zip(bad, lines, strict=True)
        ]
        self._chunk, self._rows, self._cells = chunk, rows, cells
        self._packing, self._additions = source.packing, additions

    @property
    def size_bytes(self) -> int:
        chunk, columns = self._chunk, [self._rows, self._cells, self.values, self.texts, self.ids]
        buffers = {id(texts.data): len(texts.data) for texts in columns if texts is not None}
        buffers[id(chunk.text)] = len(chunk.text) + len(chunk.stored) * (
            not chunk.charset.is_native
        )
        spans_bytes = 16 * len(columns) * len(self.status)
        return sum(buffers.values()) + spans_bytes + _PROBLEM_BYTES * len(self.problems)

    def line_spans(self) -> LineSpans | None:
        """Returns None unless its output is just a copy of the records that stay."""
        if type(self).render is not TextBatch.render:
            return None
        return LineSpans(self._rows.starts.copy(), self._rows.ends.copy(), len(self._chunk.stored))

    def rendered(self, plain: Bytes, compress: bool) -> Rendered:
        return self._packing.rendered(plain, compress)

    def spell(self, old: Texts, new: Texts) -> Texts:
        """Returns the `new` texts, quoted or escaped as they must be to replace the cells `old`."""
        return new

    def render(
        self,
        keep: Mask,
        edits: Mapping[int, bytes],
        *,
        compress: bool = True,
        added: Sequence[Column] = (),
    ) -> Rendered:
        return self.rendered(self.plain(keep, edits, added), compress)

    def plain(self, keep: Mask, edits: Mapping[int, bytes], added: Sequence[Column] = ()) -> Bytes:
        """Returns the chunk's bytes as `render` changes them, without compression."""
        keep, patches = np.ascontiguousarray(keep, np.bool_), []
        edited = (edits := Edits.of(edits)).indexes
        if edits:
            edited, texts = edited[keep[edited]], edits.texts.take(keep[edited])
            old = self._cells.take(edited)
            new = self.spell(old, texts)
            patches.append(Patch(self._rows.take(edited), old, new))
        if added and self._additions:
            readable = np.flatnonzero(keep & (self.status != Status.BAD.value))
            patches += self._additions.patches(readable, added, edited)
        if keep.all() and not patches:
            return self._chunk.stored
        return patched(self._chunk, self._rows, keep, patches)
