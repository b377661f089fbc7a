"""Finds a table's header row and its separator, below any title rows."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from maybeset.corpus.fields import listing

HEAD_BYTES = 1 << 20
HEAD_ROWS = 50
SEPARATORS = ",;\t|"


@dataclass(frozen=True)
class Header:
    names: list[str]
    separator: str
    end: int
    """The offset of the row after it."""
    fits: bool
    """The next row that is not blank has as many cells."""

    def columns(self, field: str) -> list[int]:
        """Those with that name; failing that, those that differ from it in case or spacing."""
        exact = [at for at, name in enumerate(self.names) if name == field]
        return exact or [at for at, name in enumerate(self.names) if _loose(name) == _loose(field)]

    @property
    def padded(self) -> bool:
        """A space follows each separator, and so is no part of a cell."""
        return self.named > 1 and all(name.startswith(" ") for name in self.names[1:])

    @property
    def named(self) -> int:
        return sum(bool(name.strip()) for name in self.names)


def find_header(head: bytes, usual: str, fields: Sequence[str]) -> Header | None:
    """None if `head` is blank. Raises LookupError, with the reason, if no row has the fields."""
    text = head.decode("utf-8", "surrogateescape")
    separators = usual + SEPARATORS.replace(usual, "")
    if not text.strip(SEPARATORS + ' "\r\n'):
        return None
    rows = [row for separator in separators for row in _rows(text, separator)]
    matching = [row for row in rows if all(map(row.columns, fields))]
    if not matching:
        if not rows:
            raise LookupError("the first row cannot be read; check its quotes and line ending")
        header = _likeliest(rows)
        lacking = listing(field for field in fields if not header.columns(field))
        cure = "choose with --field, or pass --format lines for a file without a header"
        if re.search("[\udc80-\udcff]", "".join(header.names)):
            cure = "name the file's encoding with --encoding, such as cp1252"
        raise LookupError(f"no column {lacking}: the columns are {listing(header.names)}; {cure}")
    header = _likeliest(matching)
    for field in fields:
        if len(header.columns(field)) > 1:
            raise LookupError(f"several columns are named {field!r}; rename all but one")
    return header


def _likeliest(rows: list[Header]) -> Header:
    """The first row, unless it looks like a title: one cell, or narrower than a table below."""
    rows = sorted(rows, key=lambda row: (row.end, -row.named))
    first = rows[0]
    if first.named > 1 and first.fits:
        return first
    return next((row for row in rows if row.fits and row.named > first.named), first)


def _rows(text: str, separator: str) -> Iterator[Header]:
    offset = 0

    def lines() -> Iterator[str]:
        nonlocal offset
        for line in io.StringIO(text, newline="\n"):
            offset += len(line.encode("utf-8", "surrogateescape"))
            yield line

    rows: list[tuple[list[str], int]] = []
    filled = (row for row in csv.reader(lines(), delimiter=separator) if "".join(row).strip())
    with suppress(csv.Error):  # What precedes a huge or malformed cell is enough.
        for cells in islice(filled, HEAD_ROWS):
            rows.append((cells, offset))
    for at, (cells, end) in enumerate(rows):
        fits = at + 1 < len(rows) and len(rows[at + 1][0]) == len(cells)
        yield Header(cells, separator, end, fits)


def _loose(name: str) -> str:
    return " ".join(name.replace("_", " ").strip(' "').casefold().split())
