"""Plain text: each line without its ending is a record, a blank one too."""

from dataclasses import dataclass

import numpy as np

from maybeset._native import records
from maybeset.records.contract import Batch, Purpose, Status
from maybeset.records.formats.picking import Picked, labelled
from maybeset.records.formats.text.chunks import Chunk
from maybeset.records.formats.text.source import LineSource, TextBatch
from maybeset.records.texts import Texts


@dataclass
class Lines(LineSource):
    plain_lines: bool = True

    def parse(self, chunk: Chunk, layout: None) -> Batch:
        starts, ends = np.empty(chunk.lines + 1, np.int64), np.empty(chunk.lines, np.int64)
        records.split_lines(chunk.text, chunk.start, starts, ends)
        lines = Texts(chunk.text, starts[:-1], ends)
        rows = Texts(chunk.text, starts[:-1], starts[1:])
        reasons = chunk.undecodable_rows(rows)
        status = np.zeros(len(lines), np.uint8)
        status[list(reasons)] = Status.BAD
        texts = labelled(lines, [""]) if self.options.purpose is Purpose.FIELDS else lines
        return TextBatch(self, chunk, rows, lines, Picked(lines, texts, status, reasons))
