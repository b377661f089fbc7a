"""Tells from a single column of cells whether its writer put quotes around some."""

import re

_QUOTED = rb'"(?:[^"]++|"")*+"'
# A cell as a writer that quotes spells it. The last may be cut off where the head ends.
_CELL = re.compile(rb'(?:(%b)|[^"\n]*+)(?:\r?\n|\Z)|"(?:[^"]++|"")*+\Z' % _QUOTED)
# Stray quotes do not pair up this often with no other quote between or around them.
_LEAST_CELLS_OF_LINES = 8

is_quoted = re.compile(_QUOTED).fullmatch
"""Whether a cell, as it is written, is enclosed in quotes."""


def shows_quoting(column: bytes) -> bool:
    """Whether no quote in these first rows is stray, and some cannot be plain text by chance:
    one is doubled, or many enclose several lines."""
    at, has_doubled, cells_of_lines = 0, False, 0
    last_quote = column.rfind(b'"')
    while at <= last_quote:
        if not (cell := _CELL.match(column, at)):
            return False
        at, inside = cell.end(), (cell[1] or b"")[1:-1]
        has_doubled |= b'"' in inside
        cells_of_lines += b"\n" in inside
    return has_doubled or cells_of_lines >= _LEAST_CELLS_OF_LINES
