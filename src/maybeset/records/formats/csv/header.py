"""Finds a table's header row and its separator, below any title rows."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from maybeset.records.fields import listing

HEAD_BYTES = 1 << 20
HEAD_ROWS = 50
SEPARATORS = ",;\t|"


@dataclass(frozen=True)
class Header:
    names: list[str]
    separator: str
    end: int
    """The offset of the row after it; 0 if there is no header, and the names are numbers."""
    fits: bool
    """Whether the next row that is not blank has as many cells."""
    below_titles: bool = True
    """Whether every row above this one has fewer cells filled."""

    def columns(self, field: str) -> list[int]:
        """Returns the columns with that name or, failing that, in another case or spacing."""
        exact = [at for at, name in enumerate(self.names) if name == field]
        return exact or [at for at, name in enumerate(self.names) if loose(name) == loose(field)]

    @property
    def padded(self) -> bool:
        """Whether a space follows each separator, and so is no part of a cell."""
        return self.named > 1 and all(name.startswith(" ") for name in self.names[1:])

    @property
    def named(self) -> int:
        return sum(bool(name.strip()) for name in self.names)


def is_blank(head: bytes) -> bool:
    return not head.strip(SEPARATORS.encode() + b' "\r\n')


def rows_by_separator(head: bytes, usual: str, quotes: bool) -> dict[str, list[Header]]:
    """Maps each separator, `usual` first, to the first non-blank rows, as candidate headers."""
    text = head.decode("utf-8", "surrogateescape")
    return {
        separator: list(_rows(text, separator, quotes))
        for separator in dict.fromkeys(usual + SEPARATORS)
    }


def find_header(head: bytes, usual: str, fields: Sequence[str], quotes: bool) -> Header:
    """Returns the row that names most of the fields. It raises LookupError if none names any."""
    rows = [row for table in rows_by_separator(head, usual, quotes).values() for row in table]
    counts = [sum(bool(row.columns(field)) for field in fields) for row in rows]
    most = max([1, *counts])
    matching = [row for row, count in zip(rows, counts, strict=True) if count == most]
    if not matching:
        if not rows:
            raise LookupError("the first row cannot be read; check its quotes and line ending")
        header = _likeliest(rows)
        lacking = listing(field for field in fields if not header.columns(field))
        cure = "choose with --field, or pass --no-header and a column's number"
        if re.search("[\udc80-\udcff]", "".join(header.names)):
            cure = "name the file's encoding with --encoding, such as cp1252"
        raise LookupError(f"no column {lacking}: the columns are {listing(header.names)}; {cure}")
    header = _likeliest(matching)
    for field in fields:
        if len(header.columns(field)) > 1:
            raise LookupError(f"several columns are named {field!r}; rename all but one")
    return header


def cells_of(row: bytes, separator: str, quotes: bool) -> list[str]:
    """Returns the cells of one row. If one is very long, quotes are taken for plain text."""
    text = row.decode("utf-8", "surrogateescape")
    first = next(_rows(text, separator, quotes), None)
    return first.names if first else text.split(separator)


def _likeliest(rows: list[Header]) -> Header:
    """Returns the first row, unless it is like a title: one cell, or narrower than rows below."""
    rows = sorted(rows, key=lambda row: (row.end, -row.named))
    first = rows[0]
    if first.named > 1 and first.fits:
        return first
    return next((row for row in rows if row.fits and row.named > first.named), first)


def _rows(text: str, separator: str, quotes: bool) -> Iterator[Header]:
    offset = 0

    def lines() -> Iterator[str]:
        nonlocal offset
        for line in io.StringIO(text, newline="\n"):
            offset += len(line.encode("utf-8", "surrogateescape"))
            yield line

    rows: list[tuple[list[str], int]] = []
    table = csv.reader(
        lines(), delimiter=separator, quoting=csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE
    )
    filled = (row for row in table if "".join(row).strip())
    with suppress(csv.Error):  # What precedes a huge or malformed cell is enough.
        for cells in islice(filled, HEAD_ROWS):
            rows.append((cells, offset))
    widest = 0
    for at, (cells, end) in enumerate(rows):
        fits = at + 1 < len(rows) and len(rows[at + 1][0]) == len(cells)
        named = sum(bool(cell.strip()) for cell in cells)
        yield Header(cells, separator, end, fits, named > widest)
        widest = max(widest, named)


def loose(name: str) -> str:
    return " ".join(name.replace("_", " ").strip(' "').casefold().split())
