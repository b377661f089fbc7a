"""CSV and TSV: each row below the header is a record, unless it is blank. Cells are text."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from maybeset._native import records
from maybeset.corpus import fields
from maybeset.corpus.formats.buffers import borrow
from maybeset.corpus.formats.chunks import Chunk, read_chunks
from maybeset.corpus.formats.columns import json_strings, pick, without
from maybeset.corpus.formats.header import HEAD_BYTES, HEAD_ROWS, SEPARATORS, Header, find_header
from maybeset.corpus.formats.text import TextBatch, TextBlock, TextSource
from maybeset.corpus.records import Batch, Block, Purpose, Status
from maybeset.corpus.texts import Bytes, Texts
from maybeset.errors import InputError

MISSING = ("NA", "N/A", "NULL", "\\N")

_ALL_CELLS = -1
# By CsvFault.
_FAULTS = (
    "",
    'a quoted cell does not end with its quote; inside a cell, write "" for each quote',
    "the row ends before the field's column; the header has {width} cells",
    "the row has more cells than the header's {width}; quote a cell that holds {separator!r}",
)


@dataclass
class Delimited(TextSource):
    separator: str = ","
    """What the format's name suggests. The header decides."""

    def blocks(self) -> Iterator[Block]:
        table = _Table(self)
        for chunk in read_chunks(self, cutter=table.cut):
            yield TextBlock(chunk, partial(table.parse, table.body_start), chunk.input_bytes)
            table.body_start = 0


class _Table:
    """Learns the header from the first chunk, and is only read after that."""

    def __init__(self, source: Delimited) -> None:
        self.source, self.options = source, source.options
        self.paths = fields.paths_of(self.options)
        if self.options.purpose is not Purpose.KEYS:  # A filter must not lose the key "NA".
            self.options = replace(self.options, missing=self.options.missing + MISSING)
        self.header: Header | None = None
        self.body_start = 0

    @property
    def separator(self) -> int:
        """A single column has none, so commas in it need no quotes."""
        return ord(self.header.separator if self.header and len(self.header.names) > 1 else "\n")

    def cut(self, text: Bytes, start: int, more: bool) -> int:
        if self.header is None:
            head = text[start : start + HEAD_BYTES].tobytes()
            may_grow = more and len(head) < HEAD_BYTES
            try:
                self.header = find_header(head, self.source.separator, self.paths)
            except LookupError as error:
                if not may_grow or head.count(b"\n") > HEAD_ROWS:
                    raise InputError(f"{self.source.name}: {error}") from None
            if self.header is None:
                if len(head) == HEAD_BYTES:
                    raise InputError(f"{self.source.name}: no header in the first MiB")
                return start if more else len(text)
            self.body_start = start + self.header.end
        if not more:
            return len(text)
        return records.whole_rows_end(text, self.body_start, self.separator, self.header.padded)

    def parse(self, start: int, chunk: Chunk) -> Batch:
        header = self.header or Header([], ",", 0, False)
        needed = [header.columns(path)[0] for path in self.paths if self.header] or [_ALL_CELLS]
        wanted = np.array(needed + header.columns("id")[:1], np.int64)
        width = len(header.names)
        spans = np.empty((1 + 2 * len(wanted), 2, chunk.lines), np.int64)
        faults = np.empty(chunk.lines, np.uint8)
        copies = 1 + len(wanted) - len(set(wanted.tolist()) - {_ALL_CELLS})
        out = borrow(len(chunk.text) * copies)
        # Many programs write TSV without any quoting.
        stray_is_fault = header.separator != "\t"
        start = start if self.header else len(chunk.text)
        count = records.scan_csv(
            chunk.text,
            start,
            self.separator,
            header.padded,
            stray_is_fault,
            width,
            wanted,
            len(needed),
            spans,
            faults,
            out,
        )
        spans, faults = spans[:, :, :count], faults[:count]
        rows, cells = Texts(chunk.text, *spans[0]), Texts(chunk.text, *spans[1])
        columns = [Texts(out, *decoded) for decoded in spans[2::2]]
        reasons = {
            index: _FAULTS[faults[index]].format(width=width, separator=header.separator)
            for index in np.flatnonzero(faults).tolist()
        } | chunk.undecodable_rows(rows)
        kinds = np.zeros((len(needed), count), np.uint8)
        labels = self.paths or [name.strip() for name in header.names]
        picked = pick(columns[: len(needed)], kinds, self.options, reasons, names=labels)
        ids = None
        if len(wanted) > len(needed):
            names = columns[-1]
            no_id = (names.starts == names.ends) | (picked.status == Status.BAD)
            ids = without(json_strings(names, like=names), no_id)
        return _Rows(self.source, chunk, rows, cells, picked, ids)


class _Rows(TextBatch):
    def spell(self, old: Texts, new: Texts) -> Texts:
        special = (SEPARATORS + '"\r\n').encode()

        def cell(before: bytes, text: bytes) -> bytes:
            if before.startswith(b'"') or any(byte in text for byte in special):
                return b'"' + text.replace(b'"', b'""') + b'"'
            return text

        return Texts.from_list(list(map(cell, old, new)))
