"""A whole text file as one document. A binary file is a record that is copied or left out."""

import codecs
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from maybeset._native import records
from maybeset.core.keys import Mask
from maybeset.records.contract import Batch, Block, Status
from maybeset.records.formats.buffers import BLOCK_BYTES
from maybeset.records.formats.compression.codecs import Rendered
from maybeset.records.formats.picking import Picked, pick
from maybeset.records.formats.text.chunks import HOLDS_NUL, Chunk, ChunkReader, open_reader
from maybeset.records.formats.text.source import TextBatch, TextBlock, TextSource
from maybeset.records.texts import Bytes, Indexes, Texts

_WIDE_BOMS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)


@dataclass
class WholeFile(TextSource):
    def blocks(self) -> Iterator[Block]:
        with open_reader(self, cutter=_only_at_the_end) as reader:
            if not _is_binary(reader, self.options.writes_only_checked):
                yield from (TextBlock(self, chunk) for chunk in reader)
            elif self.options.writes_only_checked:  # It will be left out, so it need not be read.
                nothing = np.empty(0, np.uint8)
                chunk = Chunk(nothing, nothing, 0, reader.charset, 0, self.size_bytes or 0)
                yield TextBlock(self, chunk, (True, True))
            elif self.compression and self.size_bytes is not None:
                with open_reader(replace(self, compression=None)) as stored:
                    yield from self._copy(stored)
            else:
                yield from self._copy(reader)

    def _copy(self, reader: ChunkReader) -> Iterator[Block]:
        """The first block holds the record, and the others none."""
        done = 0
        for piece in reader.pieces():
            size = reader.counting_reader.count - done
            chunk = Chunk(piece, piece, 0, reader.charset, 0, size)
            yield TextBlock(self, chunk, (not done, not reader.source.compression))
            done += size

    def parse(self, chunk: Chunk, layout: tuple[bool, bool] | None) -> Batch:
        if layout:
            return _Binary(self, *layout, chunk)
        document = Texts(chunk.text, np.array([chunk.start]), np.array([len(chunk.text)]))
        bad_bytes = np.frombuffer(records.bad_bytes(chunk.text), np.int64)[:1]
        reason = chunk.undecodable if chunk.text[bad_bytes].all() else HOLDS_NUL
        if reason == HOLDS_NUL and self.options.writes_only_checked:
            reason, bad_bytes = chunk.undecodable, _first_undecodable(chunk.text)
        reasons = {0: reason} if len(bad_bytes) else {}
        picked = pick([document], np.zeros((1, 1), np.uint8), self.options, reasons)
        if b"\r\n" in (text := document[0]):  # As with lines, endings are no part of the value.
            picked.values = Texts.from_list([text.replace(b"\r\n", b"\n")])
        batch = _Document(self, chunk, document, document, picked)
        batch.problems = [p._replace(line=chunk.lines_at(bad_bytes)[0]) for p in batch.problems]
        return batch


class _Document(TextBatch):
    def render(self, keep: Mask, edits: Mapping[int, bytes], **options: Any) -> Rendered:
        if not keep[0]:
            return Rendered(np.empty(0, np.uint8), no_file=True)
        return super().render(keep, edits, **options)


class _Binary(TextBatch):
    def __init__(self, source: WholeFile, opens: bool, as_stored: bool, chunk: Chunk) -> None:
        nothing = Texts.from_list([b""] * opens)
        status = np.full(len(nothing), Status.BINARY, np.uint8)
        super().__init__(source, chunk, nothing, nothing, Picked(nothing, nothing, status, {}))
        self._as_stored = as_stored

    def render(self, keep: Mask, edits: Mapping[int, bytes], **options: Any) -> Rendered:
        return Rendered(self._chunk.stored, no_file=not keep.all(), verbatim=self._as_stored)


def _first_undecodable(text: Bytes) -> Indexes:
    """Returns the offset of the first byte that is not UTF-8, if there is one."""
    try:
        str(text.data, "utf-8")
    except UnicodeDecodeError as error:
        return np.array([error.start])
    return np.empty(0, np.int64)


def _is_text_with_stray_nuls(head: Bytes) -> bool:
    """Control bytes are rare in it, unlike in UTF-16, and it is UTF-8 up to where it was cut."""
    is_utf8 = (_first_undecodable(head) >= len(head) - 3).all()
    return bool(is_utf8 and np.count_nonzero(head < 9) <= 4 + len(head) // 100)


def _is_binary(reader: ChunkReader, allows_stray_nuls: bool) -> bool:
    """Returns whether the file is a PDF, or has a NUL near its start.

    UTF-16 with its byte order mark counts as text that needs --encoding.
    """
    head = reader.peek(BLOCK_BYTES)[0]
    opening = head[:5].tobytes()
    if opening == b"%PDF-":
        return True
    if reader.charset.codec.startswith(("utf-16", "utf-32")):
        return "\0" in str(head.data, reader.charset.codec, "replace")
    if head.all() or opening.startswith(_WIDE_BOMS):
        return False
    return not (allows_stray_nuls and _is_text_with_stray_nuls(head))


def _only_at_the_end(text: Bytes, start: int, more: bool) -> int:
    return start if more else len(text)
