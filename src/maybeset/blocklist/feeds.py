"""Finds the column of a CSV feed that holds its entries."""

import csv
import re
from typing import NamedTuple

from maybeset.blocklist import rules
from maybeset.blocklist.canonical import BLANKS, MAX_CHARACTERS
from maybeset.blocklist.resolvers import is_resolver_line
from maybeset.errors import InputError
from maybeset.records.formats.header import SEPARATORS
from maybeset.records.formats.headerless import separator_of

_URL_HEADINGS = ("url", "urls", "phish url", "phishing url")
_HEADING = re.compile(
    r"(\w+ )?(url|uri|link|domain|host|hostname|fqdn|e ?mail|sender|address|indicator|ioc)(e?s)?"
    r"( name| value| address)?"
)


class FeedTable(NamedTuple):
    """How to read a CSV feed. `column`, from 0, holds its entries."""

    first_line: int
    """The line at which the rows begin, counted from 0."""
    separator: str
    width: int
    column: int


def _cells(line: str, separator: str) -> list[str]:
    reader = csv.reader([line[:MAX_CHARACTERS]], delimiter=separator, skipinitialspace=True)
    return [cell.strip(BLANKS) for cell in next(reader, [])]


def _heading(cell: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", cell.lower()))


def is_heading(line: str) -> bool:
    """Whether a line is the header of a list with one column."""
    return "." not in line and bool(_HEADING.fullmatch(_heading(line)))


def _is_entry(cell: str) -> bool:
    try:
        rules.rule(cell)
    except ValueError:
        return False
    return True


def find_table(name: str, head: list[str], column: str | None, is_csv: bool) -> FeedTable | None:
    """None for a list of plain lines. `head` is the start of the file."""
    stripped = (line.strip(BLANKS) for line in head)
    sample = [line for line in stripped if line.strip(SEPARATORS) and not rules.is_comment(line)]
    first = "".join(sample[:1])
    if first.startswith(("||", "@@")) or rules.is_hosts_line(first) or is_resolver_line(first):
        return None
    separator = separator_of("\n".join(sample).encode("utf-8", "surrogateescape"), ",")
    rows = [row for line in sample if len(row := _cells(line, separator)) > 1]
    if len(rows) < len(sample) / 4 or not rows:
        return None
    for number, line in enumerate(head):
        # Some feeds put the header in a comment.
        cells = _cells(line.lstrip("# "), separator)
        chosen = _named(cells, column)
        if chosen and _may_be_header(cells, rows):
            return FeedTable(number + 1, separator, len(cells), _only(name, chosen, cells, column))
    # A URL may hold separators, so without a header only the file's name makes it a table.
    if 2 * len(rows) <= len(sample) or not (is_csv or column):
        return None
    widest = max(rows, key=len)
    usable = [sum(_is_entry(row[i]) for row in rows if i < len(row)) for i in range(len(widest))]
    chosen = [] if column else [i for i, count in enumerate(usable) if 2 * count >= len(rows)]
    return FeedTable(0, separator, len(widest), _only(name, chosen, widest, column))


def _named(cells: list[str], column: str | None) -> list[int]:
    headings = list(enumerate(map(_heading, cells)))
    if column and not column.isdigit():
        return [i for i, heading in headings if heading == _heading(column)][:1]
    urls = [i for i, heading in headings if heading in _URL_HEADINGS]
    return urls[:1] or [i for i, heading in headings if _HEADING.fullmatch(heading)]


def _may_be_header(cells: list[str], rows: list[list[str]]) -> bool:
    """A title or a remark has fewer cells than the rows, and a row has an entry."""
    filled = [sum(map(bool, row)) for row in rows]
    return (
        len(cells) > 1
        and sum(map(bool, cells)) >= min(sorted(filled)[len(filled) // 2], 2)
        and any(len(row) == len(cells) for row in rows)
        and not any("://" in cell or _is_entry(cell) for cell in cells)
    )


def _only(name: str, chosen: list[int], cells: list[str], column: str | None) -> int:
    if column and column.isdigit():
        chosen = [i for i in range(len(cells)) if column == str(i + 1)]
    if len(chosen) == 1:
        return chosen[0]
    cause = (
        f"has no column {column!r}" if column else "does not show which column holds the entries"
    )
    raise InputError(
        f"{name} {cause}; give --column the name or number of one of: "
        + ", ".join(repr(cell[:40]) for cell in cells[:20])
    )
