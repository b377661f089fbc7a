"""Tables in which no column's name is known beforehand, and which may have no header at all."""

import re
from collections import Counter

from maybeset.records.formats.csv.header import Header, loose, rows_by_separator

_NAME = re.compile(r"[^\W\d][\w.#()/:-]{0,39}( [\w.#()/-]{1,20}){0,2}")
_USUAL_NAME = re.compile(
    r"(\w+ )?(id|idx|index|questions?|prompt|problem|query|instruction|input|text|sentence|context"
    r"|passage|premise|answers?|solution|target|output|response|label|choices?|options?)( ?\w+)?"
)
_LEAST_WORDS_OF_PROSE = 5
# Of the first rows, this share must have the same number of cells for a separator to count.
_LEAST_AGREEMENT = 0.5


def without_header(head: bytes, usual: str, quotes: bool) -> Header:
    """Returns the separator and numbered columns of a table whose every row is a record."""
    return _numbered(*_table(head, usual, quotes), usual)


def guess_header(head: bytes, usual: str, quotes: bool) -> Header:
    """Returns the first full row if it clearly names the columns, and otherwise numbered columns.

    In doubt there is no header, so that a record is never taken for one.
    """
    rows, width = _table(head, usual, quotes)
    for at, row in enumerate(rows):
        if row.named > width // 2:  # Anything narrower is a title.
            below = [other.names for other in rows[at + 1 :] if other.names != row.names]
            if len(row.names) >= width and _names_columns(row.names, below):
                return row
            break
    return _numbered(rows, width, usual)


def separator_of(head: bytes, usual: str) -> str:
    """Returns the separator that splits the first rows most evenly or, in doubt, `usual`."""
    return without_header(head, usual, quotes=True).separator


def _table(head: bytes, usual: str, quotes: bool) -> tuple[list[Header], int]:
    """Returns the first rows, split by the separator that fits them best, and their usual width."""
    tables = []
    for separator, rows in rows_by_separator(head, usual, quotes).items():
        widths = Counter(len(row.names) for row in rows)
        width = max(widths, key=lambda width: (widths[width], width), default=1)
        # A title is one cell whatever the separator, and counts against none.
        titles = next((at for at, row in enumerate(rows) if len(row.names) > 1), 0)
        if titles and len(rows[titles].names) > 1 and _is_usual(rows[titles].names):
            width, widths = len(rows[titles].names), Counter(len(r.names) for r in rows[titles:])
        agreement = widths[width] / max(widths.total(), 1)
        splits = width > 1 and (agreement > _LEAST_AGREEMENT or separator == usual)
        fit = (agreement, separator == "\t", width) if splits else (0, False, 0)
        tables.append((fit, rows, width))
    _, rows, width = max(tables, key=lambda table: table[0])
    return rows, width


def _numbered(rows: list[Header], width: int, usual: str) -> Header:
    cells = [cell for row in rows for cell in row.names[1:]]
    padded = bool(cells) and all(cell.startswith(" ") for cell in cells)
    width = width if rows else 2  # A first row too long to examine is split as usual.
    names = [" " * padded + str(number) for number in range(1, width + 1)]
    return Header(names, rows[0].separator if rows else usual, end=0, fits=True)


def _is_usual(cells: list[str]) -> bool:
    return any(_USUAL_NAME.fullmatch(loose(cell)) for cell in cells)


def _names_columns(cells: list[str], below: list[list[str]]) -> bool:
    if cells == [str(number) for number in range(len(cells))]:  # As pandas numbers them.
        return len(cells) > 1
    columns = [
        (cell.strip(' "'), [row[at].strip() for row in below if at < len(row)])
        for at, cell in enumerate(cells)
        if cell.strip()
    ]
    if not all(_NAME.fullmatch(name) and name not in values for name, values in columns):
        return False
    return _is_usual(cells) or any(_stands_out(name, values) for name, values in columns)


def _stands_out(name: str, values: list[str]) -> bool:
    """Returns whether the name is one word above nothing but prose, as a header would be."""
    prose = all(len(value.split()) >= _LEAST_WORDS_OF_PROSE for value in values)
    return " " not in name and len(values) > 1 and prose
