"""CSV and TSV: each row but a header and titles is a record, unless it is blank. Cells are text."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from maybeset._native import records
from maybeset.errors import InputError
from maybeset.records import fields
from maybeset.records.contract import Batch, Block, Purpose, ReadOptions, Status
from maybeset.records.formats import nested
from maybeset.records.formats.buffers import borrow
from maybeset.records.formats.csv.header import (
    HEAD_BYTES,
    HEAD_ROWS,
    SEPARATORS,
    Header,
    cells_of,
    find_header,
    is_blank,
    loose,
)
from maybeset.records.formats.csv.headerless import guess_header, without_header
from maybeset.records.formats.csv.quoting import shows_quoting
from maybeset.records.formats.picking import Picked, json_strings, pick, pick_or_all
from maybeset.records.formats.text.additions import CsvAdditions, csv_places
from maybeset.records.formats.text.chunks import Chunk, read_chunks
from maybeset.records.formats.text.source import TextBatch, TextBlock, TextSource
from maybeset.records.texts import Bytes, Indexes, Texts

MISSING = ("NA", "N/A", "NULL", "\\N")

_LONG_HEADER = f"the header does not end within the limit of {HEAD_BYTES >> 20} MiB"
_ALL_CELLS, _LAST_CELL = -1, -2
_NO_HEADER = Header([], ",", 0, False)
_NO_COLUMN = _ANY_WIDTH = 1 << 40
# These are the messages for each `CsvFault` of the scanner, in its order.
_FAULTS = (
    "",
    'a quoted cell does not end with its quote; inside a cell, write "" for each quote, '
    "or pass --quoting none if quotes are plain text",
    "the row ends before the field's column; {model} has {width} cells",
    "the row has more cells than the header's {width}; quote a cell that holds {separator!r}",
    "a quote opens a cell here and ends one further down, yet the lines look like rows; "
    "pass --quoting none if they are rows, or --quoting csv if they are one cell",
)


@dataclass
class Delimited(TextSource):
    separator: str = ","
    """The separator that the format's name suggests. The header may show another."""

    def blocks(self) -> Iterator[Block]:
        table = _Table(self)
        for chunk in read_chunks(self, cutter=table.cut):
            yield TextBlock(self, chunk, (table, table.body_start))
            table.body_start = 0

    def parse(self, chunk: Chunk, layout: tuple["_Table", int]) -> Batch:
        table, body_start = layout
        return table.for_fields_of(self).parse(body_start, chunk)


class _Table:
    """The header and dialect of one file.

    It learns them from the first chunk, and is then constant.
    """

    def __init__(self, source: Delimited) -> None:
        self.source, self.options = source, source.options
        self.paths = fields.paths_of(self.options)
        if self.options.purpose is not Purpose.KEYS:  # A filter must not lose the key "NA".
            self.options = replace(self.options, missing=self.options.missing + MISSING)
        self.header: Header | None = None
        self._head, self._others = b"", dict[ReadOptions, _Table]()
        self.body_start = 0
        self.may_be_unquoted = False
        """Many programs write TSV without any quoting."""

    def for_fields_of(self, source: Delimited) -> "_Table":
        """Returns the table that reads the same rows with that source's options. Raises InputError
        if the header lacks its fields."""
        if source.options == self.source.options or not self.header:
            return self
        if source.options not in self._others:
            other = _Table(source)
            other.cut(np.frombuffer(self._head, np.uint8), 0, False)
            if not other.header or (other.header.end, other.dialect) != (
                self.header.end,
                self.dialect,
            ):
                raise InputError(f"{source.name}: the steps' fields are not in one header row")
            self._others[source.options] = other
        return self._others[source.options]

    @property
    def separator(self) -> int:
        """The separator's byte.

        For a single column it is LF, so that commas there need no quotes.
        """
        header = self.header
        if header and (
            len(header.names) > 1
            or any(0 < self._column(header, path) < _NO_COLUMN for path in self.paths)
        ):
            return ord(header.separator)
        return ord("\n")

    @property
    def dialect(self) -> tuple[int, bool, bool, int]:
        """A CsvDialect of native/kernel/formats/csv_scanner.hpp."""
        header, quotes = self.header or _NO_HEADER, self.options.quoting != "none"
        return self.separator, header.padded, quotes, len(header.names) * self.may_be_unquoted

    def cut(self, text: Bytes, start: int, more: bool) -> int:
        if self.header is None:
            head = text[start : start + HEAD_BYTES].tobytes()
            may_grow = more and len(head) < HEAD_BYTES and head.count(b"\n") <= HEAD_ROWS
            try:
                self.header = None if is_blank(head) else self._find_header(head, may_grow)
            except LookupError as error:
                if not (may_grow and self.options.header):
                    too_long = len(head) == HEAD_BYTES and b"\n" not in head
                    reason = _LONG_HEADER if too_long and self.options.header else error
                    raise InputError(f"{self.source.name}: {reason}") from None
            if self.header is None:
                if len(head) == HEAD_BYTES:
                    raise InputError(f"{self.source.name}: no header in the first MiB")
                return start if more else len(text)
            if self.header.end == HEAD_BYTES:
                raise InputError(f"{self.source.name}: {_LONG_HEADER}")
            if self.options.added:
                csv_places(self.source.name, self.header, self.options.added)
            self._head, self.body_start = head, start + self.header.end
            if self.options.quoting == "auto" and self.header.separator == "\t":
                # In a single column every line is a full row, so a row's width tells nothing.
                is_single = self.separator == ord("\n")
                self.may_be_unquoted = not (is_single and shows_quoting(head[self.header.end :]))
        if not more:
            return len(text)
        return records.whole_rows_end(text, self.body_start, *self.dialect)

    def _find_header(self, head: bytes, may_grow: bool) -> Header | None:
        """Returns the header, or None if more rows are needed. Absent fields raise LookupError."""
        options, usual = self.options, self.source.separator
        quotes = options.quoting != "none"
        takes_all = not self.paths or (options.checks_all and not options.fields)
        by_number = bool(options.fields) and all(map(_is_number, options.fields))
        if not options.header:
            header = without_header(head, usual, quotes)
            if not (takes_all or by_number or (not options.fields and len(header.names) == 1)):
                raise LookupError("without a header, give --field a column's number, from 1")
            if not (takes_all or by_number):
                return replace(header, names=[fields.DEFAULT_FIELD])
            return header
        if not (takes_all or (by_number and options.purpose is Purpose.FIELDS)):
            return self._header_with_fields(head, quotes)
        for name in options.likely_columns:
            with suppress(LookupError):
                if (header := find_header(head, usual, (name,), quotes)).below_titles:
                    return header
        with suppress(LookupError):
            # A cell that says "text" further down must not turn the rows above into titles.
            if takes_all and (header := find_header(head, usual, self.paths, quotes)).below_titles:
                return header
        return None if may_grow else guess_header(head, usual, quotes)

    def _header_with_fields(self, head: bytes, quotes: bool) -> Header:
        find = partial(find_header, head, self.source.separator, quotes=quotes)
        auto, is_auto = fields.auto_rules(self.options), fields.is_auto(self.options)
        try:
            # Other keys of `auto`, such as A and B, could match a row of data.
            header = find(auto.needed_keys if is_auto else self.paths)
        except LookupError as error:
            hint = ""
            with suppress(LookupError):
                columns = _columns_among(auto.needed_keys, find(auto.needed_keys))
                hint = fields.auto_hint(columns, self.options)
            raise LookupError(f"{error}{hint}") from None
        if is_auto and not auto.fits(_columns_among(auto.needed_keys, header)):
            raise LookupError(f"{auto.needs}; the columns are {fields.listing(header.names)}")
        for name in self.paths:
            if len(header.columns(name)) > 1:
                raise LookupError(f"several columns are named {name!r}; rename all but one")
        return header

    def _column(self, header: Header, path: str) -> int:
        if named := header.columns(path):
            return named[0]
        by_number = not header.end or self.options.purpose is Purpose.FIELDS
        return int(path) - 1 if by_number and _is_number(path) else _NO_COLUMN

    def parse(self, start: int, chunk: Chunk) -> Batch:
        start = start if self.header else len(chunk.text)
        picked, found = pick_or_all(partial(self._scan, start, chunk), self.options)
        picked.take_sample(self.options, len(chunk.text), lambda at: self._named(found.rows[at]))
        if (ids := found.ids) is not None:
            no_id = (ids.starts == ids.ends) | (picked.status == Status.BAD)
            ids = json_strings(ids, like=ids).without(no_id)
        extras = list(map(self._as_json, found.decoded_extras))
        additions = None
        if self.header and self.options.added:
            where = self.source.name, self.options, self.header, start
            additions = CsvAdditions(*where, found.rows, found.extras, *found.last)
        rows_type = TextBatch if self.options.quoting == "none" else _Rows
        return rows_type(
            self.source, chunk, found.rows, found.cells, picked, ids, extras, additions
        )

    def _named(self, row: bytes) -> dict[str, str]:
        """Returns a row's cells by column. A compared column has the name that the user gave."""
        header, quotes = self.header or _NO_HEADER, self.options.quoting != "none"
        if not header.end:
            return dict.fromkeys(self.paths, "")
        names = {loose(path): path for path in self.paths}
        cells = cells_of(row, header.separator, quotes)
        return {
            names.get(loose(name), name.strip().lower()): cell
            for name, cell in zip_longest(header.names, cells[: len(header.names)], fillvalue="")
        }

    def _as_json(self, cells: Texts) -> Texts:
        spellings = [text.encode("utf-8", "surrogateescape") for text in self.options.missing]
        records.mark_equal(cells, Texts.from_list(spellings), missing := cells.starts == cells.ends)
        return json_strings(cells, like=cells).without(missing)

    def _scan(self, start: int, chunk: Chunk, options: ReadOptions) -> tuple[Picked, "_Cells"]:
        header, paths = self.header or _NO_HEADER, fields.paths_of(options)
        if fields.is_auto(options):
            paths = _columns_among(paths, header) or paths[:1]
        chosen = [self._column(header, path) for path in paths] or [_ALL_CELLS]
        extras = [self._column(header, path) for path in options.extras]
        id_column = header.columns("id")[:1]
        wanted = np.array([*chosen, *extras, *id_column, _LAST_CELL], np.int64)
        spans = np.empty((1 + 2 * len(wanted), 2, chunk.lines), np.int64)
        faults = np.empty(chunk.lines, np.uint8)
        there = [column for column in wanted.tolist() if _LAST_CELL < column < _NO_COLUMN]
        copies = 1 + len(there) - len(set(there) - {_ALL_CELLS})
        out = borrow(len(chunk.text) * copies)
        optional = fields.may_be_absent(options)
        count = records.scan_csv(
            chunk.text,
            start,
            *self.dialect,
            len(header.names) if header.end else _ANY_WIDTH,
            wanted,
            0 if optional or fields.is_auto(options) else len(chosen),
            spans,
            faults,
            out,
        )
        spans, faults = spans[:, :, :count], faults[:count]
        rows, written = Texts(chunk.text, *spans[0]), [Texts(chunk.text, *s) for s in spans[1::2]]
        columns = [Texts(out, *decoded) for decoded in spans[2::2]]
        shape = {
            "model": "the header" if header.end else "a usual row",
            "width": len(header.names),
            "separator": header.separator,
        }
        reasons = {
            index: _FAULTS[faults[index]].format(**shape)
            for index in np.flatnonzero(faults).tolist()
        } | chunk.undecodable_rows(rows)
        if options.purpose is Purpose.WHOLE:
            joined = out[: columns[0].ends.max(initial=0)]
            joined[joined == ord(fields.BETWEEN_FIELDS)] = ord("\n")
        absent = None
        if optional:  # The scanner gives a cell that a row lacks an empty span at the row's start.
            ends = spans[1 : 2 * len(chosen) : 2, 1]
            absent = (ends == rows.starts) & (wanted[: len(chosen), None] > 0)
        named = {path: columns[at] for at, path in enumerate(paths) if chosen[at] != _NO_COLUMN}
        picked = pick(
            columns[: len(chosen)],
            np.zeros((len(chosen), count), np.uint8),
            options,
            reasons,
            names=paths or [name.strip() for name in header.names],
            absent=absent,
            read_nested=partial(nested.of_cells, named, options=options) if named else None,
        )
        if picked.present is not None and header.end:
            picked.present[np.array(chosen) < len(header.names)] = True
        ids, own = columns[-2] if id_column else None, slice(len(chosen), len(chosen + extras))
        last = written[-1], columns[-1].ends
        return picked, _Cells(rows, written[0], ids, written[own], columns[own], last)


class _Cells(NamedTuple):
    rows: Texts
    cells: Texts
    """Each row's cell of the first field, as written."""
    ids: Texts | None
    extras: list[Texts]
    decoded_extras: list[Texts]
    last: tuple[Texts, Indexes]
    """Each row's last cell as written, and its column."""


def _columns_among(keys: tuple[str, ...], header: Header) -> tuple[str, ...]:
    return tuple(key for key in keys if header.columns(key))


def _is_number(field: str) -> bool:
    return bool(re.fullmatch("[1-9][0-9]{0,8}", field))


class _Rows(TextBatch):
    def spell(self, old: Texts, new: Texts) -> Texts:
        special = (SEPARATORS + '"\r\n').encode()

        def cell(before: bytes, text: bytes) -> bytes:
            if before.startswith(b'"') or any(byte in text for byte in special):
                return b'"' + text.replace(b'"', b'""') + b'"'
            return text

        return Texts.from_list(list(map(cell, old, new)))
