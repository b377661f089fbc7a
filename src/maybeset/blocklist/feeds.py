"""Finds the column of a CSV feed that holds its entries."""

import csv
import re
from typing import NamedTuple

from maybeset.blocklist.adblock import syntax_shown_by
from maybeset.blocklist.canonical import BLANKS, MAX_CHARACTERS
from maybeset.blocklist.line_parser import is_comment, parse_rule
from maybeset.blocklist.resolvers import is_resolver_line
from maybeset.blocklist.rules import hosts_line_names
from maybeset.errors import InputError
from maybeset.records.formats.csv.header import SEPARATORS
from maybeset.records.formats.csv.headerless import separator_of

_URL_COLUMN_NAMES = ("url", "urls", "phish url", "phishing url")
_ENTRY_COLUMN_NAME = re.compile(
    r"(\w+ )?(url|uri|link|domain|host|hostname|fqdn|e ?mail|sender|address|indicator|ioc)(e?s)?"
    r"( name| value| address)?"
)


class FeedTable(NamedTuple):
    """Says where the entries of a CSV feed are."""

    first_line: int
    """The line at which the rows begin, counted from 0."""
    separator: str
    width: int
    """The number of cells in a row."""
    column: int
    """The column that holds the entries, counted from 0."""


def _split_cells(line: str, separator: str) -> list[str]:
    reader = csv.reader([line[:MAX_CHARACTERS]], delimiter=separator, skipinitialspace=True)
    return [cell.strip(BLANKS) for cell in next(reader, [])]


def _normalize_name(cell: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", cell.lower()))


def is_column_name(line: str) -> bool:
    """Returns whether a line, such as `Domain`, is the header of a list with one column."""
    return "." not in line and bool(_ENTRY_COLUMN_NAME.fullmatch(_normalize_name(line)))


def _is_entry(cell: str) -> bool:
    try:
        parse_rule(cell)
    except ValueError:
        return False
    return True


def find_table(name: str, head: list[str], column: str | None, is_csv: bool) -> FeedTable | None:
    """Returns the layout of a CSV feed, or None if the file is another kind of list.

    `head` holds the file's first lines, `column` is the name or number that the user gave, and
    `is_csv` says whether the file is named like a table. Raises InputError for an unclear column.
    """
    stripped = (line.strip(BLANKS) for line in head)
    sample = [line for line in stripped if line.strip(SEPARATORS) and not is_comment(line)]
    first = "".join(sample[:1])
    if syntax_shown_by(first) or hosts_line_names(first) is not None or is_resolver_line(first):
        return None
    separator = separator_of("\n".join(sample).encode("utf-8", "surrogateescape"), ",")
    rows = [row for line in sample if len(row := _split_cells(line, separator)) > 1]
    if len(rows) < len(sample) / 4 or not rows:
        return None
    for number, line in enumerate(head):
        # Some feeds put the header in a comment.
        cells = _split_cells(line.lstrip("# "), separator)
        chosen = _columns_by_name(cells, column)
        if chosen and _may_be_header(cells, rows):
            return FeedTable(
                number + 1, separator, len(cells), _single_column(name, chosen, cells, column)
            )
    # A URL may hold separators, so without a header only the file's name makes it a table.
    if 2 * len(rows) <= len(sample) or not (is_csv or column):
        return None
    widest = max(rows, key=len)
    usable = [sum(_is_entry(row[i]) for row in rows if i < len(row)) for i in range(len(widest))]
    chosen = [] if column else [i for i, count in enumerate(usable) if 2 * count >= len(rows)]
    return FeedTable(0, separator, len(widest), _single_column(name, chosen, widest, column))


def _columns_by_name(cells: list[str], column: str | None) -> list[int]:
    """Returns the columns of a header that are named `column`, or else like a URL or domain."""
    headings = list(enumerate(map(_normalize_name, cells)))
    if column and not column.isdigit():
        return [i for i, heading in headings if heading == _normalize_name(column)][:1]
    urls = [i for i, heading in headings if heading in _URL_COLUMN_NAMES]
    return urls[:1] or [i for i, heading in headings if _ENTRY_COLUMN_NAME.fullmatch(heading)]


def _may_be_header(cells: list[str], rows: list[list[str]]) -> bool:
    """Tells a header from a title, which has fewer cells, and from a row, which has an entry."""
    filled = [sum(map(bool, row)) for row in rows]
    return (
        len(cells) > 1
        and sum(map(bool, cells)) >= min(sorted(filled)[len(filled) // 2], 2)
        and any(len(row) == len(cells) for row in rows)
        and not any("://" in cell or _is_entry(cell) for cell in cells)
    )


def _single_column(name: str, chosen: list[int], cells: list[str], column: str | None) -> int:
    """Returns the one column that was chosen, or raises InputError to ask for `--column`."""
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
