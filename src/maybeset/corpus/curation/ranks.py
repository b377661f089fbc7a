"""Turns what `--keep` goes by into bytes that sort as the values do."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from email.utils import parsedate_to_datetime
from typing import Any

import numpy as np

from maybeset.records.extras import integer
from maybeset.records.texts import Bytes, Indexes

MOST_RANK_BYTES = 1024

_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?|[+-]?inf(inity)?|nan", re.I | re.A)
_YEAR_FIRST = re.compile(r"(\d{4})([-/.])(\d\d?)\2(\d\d?)((?:[T ].*)?)", re.A)
_AS_IN_HTTP = re.compile(r"([A-Z][a-z]{2}, )?\d\d? [A-Z][a-z]{2} \d{4} \d\d:.*")
# As text, these would sort in an order that nobody means.
_AMBIGUOUS = re.compile(
    r"\d\d?([-/.])\d\d?\1\d\d(\d\d)?\b.*|[+-]?[\d.]*\d,[\d,.]*\d|[+-]?[\d.,]+ ?%"
    rf"|(\d\d?(st|nd|rd|th|\.)?[ -])?({_MONTHS})[a-z]*\.?"
    r"[ -](\d\d?(st|nd|rd|th)?,? )?\d{4}\b.*",
    re.I,
)
_MAY_BE_MORE_THAN_TEXT = re.compile(rf"[\d+.,-]|(?i:inf|nan|{_MONTHS})|[A-Z][a-z]{{2}},")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class UnusableValueError(ValueError):
    """Its arguments are the record's position in its batch, and the reason."""


class Ranker:
    """Ranks the values of one field: all numbers, all times, or all other text.

    Text that spells a number or a time counts as one, as every cell of a CSV file is text.
    """

    def __init__(self, field: str, missing: Collection[str] = ()) -> None:
        self.field, self._missing = field, missing
        self.first: tuple[str, Any] | None = None
        """The first value that was not missing, after what sort it is."""

    def of_values(self, values: Sequence[Any]) -> Bytes:
        """A row for each: 0 and its rank, padded with zeros; or 1, if it is missing. Raises
        UnusableValueError."""
        keys = []
        for position, value in enumerate(values):
            try:
                keys.append(self._key(value))
            except (ValueError, OverflowError) as error:
                shown = f"{self.field!r} is {value!r:.60}"
                raise UnusableValueError(position, f"{shown}, {error}") from None
        if self.first and self.first[0] != "text":
            return _number_ranks(keys)
        rows = np.array([b"\1" if key is None else b"\0" + key for key in keys] or [b"\1"], "S")
        return rows.view(np.uint8).reshape(len(rows), -1)[: len(keys)]

    def _key(self, given: Any) -> Any:
        """Bytes for text, a number for a number or a time, and None for what is missing."""
        value = given
        if isinstance(given, str):
            text = given.strip()
            value = None if not text or given in self._missing else _parsed(text)
        if value is None or value != value:
            return None
        if isinstance(value, str):
            sort, value = "text", given.encode("utf-8", "surrogatepass")
            if len(value) > MOST_RANK_BYTES:
                raise ValueError(f"and --keep takes text of at most {MOST_RANK_BYTES:,} bytes")
        elif isinstance(value, (int, float, Decimal)):
            sort = "a number"
        elif isinstance(value, date):
            sort, value = "a time", _microseconds(value)
        else:
            raise ValueError("and --keep needs a number, a time or text")
        self.first = self.first or (sort, given)
        if sort != self.first[0]:
            raise ValueError(
                f"which is {sort}, but an earlier one is {self.first[0]}, {self.first[1]!r:.60}; "
                "if it stands for a missing value, name it with --missing"
            )
        return value


def of_lengths(lengths: Indexes) -> Bytes:
    """Ranks for `--keep longest`, as rows of the form that `Ranker.of_values` gives."""
    return lengths.astype(">u8").view(np.uint8).reshape(-1, 8)


def _parsed(text: str) -> str | int | float | date:
    if not _MAY_BE_MORE_THAN_TEXT.match(text):
        return text
    if _NUMBER.fullmatch(text):
        return integer(text) if text.lstrip("+-").isdecimal() else float(text)
    with suppress(ValueError):
        if found := _YEAR_FIRST.fullmatch(text):
            year, _, month, day, rest = found.groups()
            return datetime.fromisoformat(
                f"{year}-{month:0>2}-{day:0>2}{rest.removesuffix(' UTC')}"
            )
        if _AS_IN_HTTP.fullmatch(text):
            return parsedate_to_datetime(text)
    if _AMBIGUOUS.fullmatch(text):
        raise ValueError(
            "which has no sure order; write dates as 2024-12-31, and numbers as 1234.5"
        )
    return text


def _microseconds(moment: date) -> int:
    """A time without a zone counts as UTC."""
    moment = moment if isinstance(moment, datetime) else datetime.combine(moment, time())
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1)


def _number_ranks(numbers: Sequence[Any]) -> Bytes:
    """Each one's nearest float, and then what an integer has beyond that."""
    nearest = np.array(numbers, np.float64) + 0.0
    bits, rests = nearest.view(np.uint64), np.full(len(nearest), 2**63, np.uint64)
    for at in np.flatnonzero(abs(nearest) >= 2**53).tolist():
        if isinstance(number := numbers[at], int):
            rests[at] = min(max(number - int(nearest[at]) + 2**63, 0), 2**64 - 1)
    ordered = np.where(nearest < 0, ~bits, bits | np.uint64(2**63))
    rows = np.zeros((len(nearest), 17), np.uint8)
    rows[:, 1:] = np.column_stack([ordered, rests]).astype(">u8").view(np.uint8)
    rows[np.isnan(nearest)] = np.arange(17) == 0
    return rows
