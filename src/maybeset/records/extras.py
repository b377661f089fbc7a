"""Decodes the columns of `Batch.extras`."""

import json
from typing import Any

from maybeset.records.texts import Texts

_MOST_DIGITS = 30


def decode_all(values: Texts) -> list[Any]:
    """Decodes each value as JSON. An empty one gives None."""
    array = b"[%b]" % b",".join([value or b"null" for value in values])
    has_long = (values.ends - values.starts > _MOST_DIGITS).any()
    decoded: list[Any] = json.loads(array, parse_int=integer if has_long else None)
    return decoded


def integer(digits: str) -> int | float:
    """Parses an integer.

    A very long one becomes a float, since `int` refuses thousands of digits.
    """
    return int(digits) if len(digits) <= _MOST_DIGITS else float(digits)
