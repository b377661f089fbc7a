"""A whole text file as one document."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from maybeset._native import records
from maybeset.keys import Mask
from maybeset.records.contract import Batch, Block
from maybeset.records.formats.chunks import Chunk, read_chunks
from maybeset.records.formats.compression import Rendered
from maybeset.records.formats.picking import pick
from maybeset.records.formats.text import TextBatch, TextBlock, TextSource
from maybeset.records.texts import Bytes, Texts


@dataclass
class WholeFile(TextSource):
    def blocks(self) -> Iterator[Block]:
        for chunk in read_chunks(self, cutter=_only_at_the_end):
            yield TextBlock(chunk, self.parse, chunk.input_bytes)

    def parse(self, chunk: Chunk) -> Batch:
        document = Texts(chunk.text, np.array([chunk.start]), np.array([len(chunk.text)]))
        bad_bytes = np.frombuffer(records.invalid_utf8(chunk.text), np.int64)[:1]
        reasons = {0: chunk.undecodable} if len(bad_bytes) else {}
        picked = pick([document], np.zeros((1, 1), np.uint8), self.options, reasons)
        if b"\r\n" in (text := document[0]):  # As with lines, endings are no part of the value.
            picked.values = Texts.from_list([text.replace(b"\r\n", b"\n")])
        batch = _Document(self, chunk, document, document, picked)
        batch.problems = [p._replace(line=chunk.lines_at(bad_bytes)[0]) for p in batch.problems]
        return batch


class _Document(TextBatch):
    def render(self, keep: Mask, edits: Mapping[int, bytes], *, compress: bool = True) -> Rendered:
        if not keep[0]:
            return Rendered(np.empty(0, np.uint8), no_file=True)
        return super().render(keep, edits, compress=compress)


def _only_at_the_end(text: Bytes, start: int, more: bool) -> int:
    return start if more else len(text)
