"""Plain text: each line without its ending is a record, a blank one too."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import msgspec
import numpy as np

from maybeset._native import records
from maybeset.errors import InputError
from maybeset.records.contract import Batch, Block, Purpose, Status
from maybeset.records.formats.picking import Picked, labelled
from maybeset.records.formats.text.chunks import Chunk, read_chunks
from maybeset.records.formats.text.source import LineSource, TextBatch, TextBlock
from maybeset.records.texts import Texts

_FIRST_LINE = re.compile(rb"\s*+([^\r\n]*)")
# Brackets alone, or JSON that goes on in the next line.
_OPEN_JSON = re.compile(rb'[\[{][\[{\s]*|[\[\s]*+\{\s*".*[,\[{]\s*')
_NAME = rb"[\w\x80-\xff][\w\x80-\xff .-]*+"
# Between tabs, quotes are mostly plain text, unless the header has them too.
_COLUMN_NAMES = re.compile(rb'(?:"?%b"?)?(?:(?:[,;]"?|\t")%b"?)++' % (_NAME, _NAME))
_CELLS_THEN_OPEN_QUOTE = re.compile(
    rb'(?:(?:"(?:[^"]|"")*+"|(?!")[^,;\t]*+)[,;\t])*+"(?:[^"]|"")*+'
)


@dataclass
class Lines(LineSource):
    plain_lines: bool = True
    assumed: bool = False
    """Whether neither a suffix nor an option named the format. It then refuses what is plainly
    JSON or a table, where taking lines for records would give a wrong result."""

    def blocks(self) -> Iterator[Block]:
        is_checked, may_be_table = not self.assumed or bool(self.span and self.span[0]), False
        for chunk in read_chunks(self, self.span):
            if not is_checked and (found := _FIRST_LINE.match(chunk.text.data, chunk.start)):
                self._refuse_json(line := bytes(found[1]))
                is_checked, may_be_table = bool(line), bool(_COLUMN_NAMES.fullmatch(line))
            yield TextBlock(self, chunk, may_be_table)

    def _refuse_json(self, first_line: bytes) -> None:
        if _OPEN_JSON.fullmatch(first_line):
            raise self._ambiguous("a JSON document of several lines", "json")
        try:
            members = msgspec.json.decode(first_line, type=dict[str, msgspec.Raw])
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            return
        # A whole line is a fair key for a log's record, and `decontaminate` reads the JSON in it.
        purpose = self.options.purpose
        is_compared = purpose not in (Purpose.WHOLE, Purpose.FIELDS)
        if purpose is Purpose.EDIT or (is_compared and "text" in members):
            raise self._ambiguous("JSON Lines", "jsonl")

    def _ambiguous(self, kind: str, format: str) -> InputError:
        cure = f"pass --format {format} to read its records, or --format lines"
        if self.options.purpose is Purpose.FIELDS:  # `--format` is not for benchmarks.
            cure = f"save it with the suffix {format} to read its records, or txt"
        return InputError(
            f"{self.name} looks like {kind}, but has no suffix that says so; "
            f"{cure} to take each line whole"
        )

    def parse(self, chunk: Chunk, layout: bool | None) -> Batch:
        """`layout` is True if the file's first line could be a table's header."""
        starts, ends = np.empty(chunk.lines + 1, np.int64), np.empty(chunk.lines, np.int64)
        records.split_lines(chunk.text, chunk.start, starts, ends)
        lines = Texts(chunk.text, starts[:-1], ends)
        if layout:
            quotes = np.diff(np.flatnonzero(chunk.text == ord('"')).searchsorted(starts))
            if any(map(_CELLS_THEN_OPEN_QUOTE.fullmatch, lines.take(quotes % 2 == 1))):
                raise self._ambiguous("a table with a cell of several lines", "csv or tsv")
        rows = Texts(chunk.text, starts[:-1], starts[1:])
        reasons = chunk.undecodable_rows(rows)
        status = np.zeros(len(lines), np.uint8)
        status[list(reasons)] = Status.BAD
        texts = labelled(lines, [""]) if self.options.purpose is Purpose.FIELDS else lines
        return TextBatch(self, chunk, rows, lines, Picked(lines, texts, status, reasons))
