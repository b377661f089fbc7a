"""Finds the ways in which a value of `--keep max:FIELD` can be read as a number, a time or text.

One value often has several readings: `03/04/2024` is in March or in April, and `1,200` is a little
over one or over a thousand. The other values of its column decide, in `ranks.py`.
"""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from maybeset.records.extras import integer

MOST_TEXT_BYTES = 1024


class Reading(NamedTuple):
    """A way to read a whole column. Both fields are worded for error messages."""

    kind: str
    convention: str = ""


SortKey: TypeAlias = int | float | Decimal | bytes
"""A number, a time in nanoseconds since 1970, or text as bytes that sort in its natural order."""
Readings: TypeAlias = dict[Reading, SortKey]

TEXT = Reading("text")
_POINT, _COMMA = " with a decimal point", " with a decimal comma"
_NUMBERS = Reading("a number", _POINT), Reading("a number", _COMMA)
_YEAR_FIRST, _MONTH_FIRST, _DAY_FIRST = _TIMES = tuple(
    Reading("a time", f" with the {part} first") for part in ("year", "month", "day")
)

_MISSING = {"", "-", "--", "?", "#n/a", "<na>", "n/a", "na", "nan", "nat", "none", "null", "\\n"}

_PLAIN_NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d{1,4})?|inf(inity)?)", re.I | re.A)
# Thousands may be grouped by spaces, apostrophes, or the mark that is not the decimal one.
_GROUPED = r"([1-9]\d{{0,2}}(?:[{0} ']\d{{3}})+|[1-9]\d?(?:[{0}]\d\d)+[{0}]\d{{3}}|\d*)"
_DECIMALS = {
    convention: re.compile(_GROUPED.format(group) + rf"(?:[{mark}](\d+(?:[eE][+-]?\d{{1,4}})?))?")
    for convention, group, mark in ((_POINT, ",", "."), (_COMMA, ".", ","))
}
_CURRENCY = r"[A-Z]{0,2}[$¢£¤¥\u20a0-\u20c0]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD"
_UNIT = rf"{_CURRENCY}|[%‰]|[kKMGT]i?B|[kKMB]|bn|thousand|million|billion|kr|zł|元|円"
_AMOUNT = re.compile(
    rf"([+-]?)(\(?)({_CURRENCY})? ?([+-]?)([.,]?\d(?:[\d.,' ]*\d)?(?:[eE][+-]?\d+)?) ?({_UNIT})?\)?"
)
_TYPOGRAPHY = str.maketrans("−–\u00a0\u202f\u2009’年月日", "--   '-- ")

_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d([T ][\d:.,+Z-]+)?", re.A)
_NUMERIC_DATE = re.compile(r"(\d{4}|\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d?)\.?([T ,].*|)", re.A)
_MONTH = (
    "jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t(ember)?)?"
    "|oct(ober)?|nov(ember)?|dec(ember)?"
)
_WEEKDAY = "(mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?"
_CLOCK = r"([ ,T]+(at )?\d\d?:\d\d.*)?"
_LOOKS_LIKE_DATE = re.compile(
    rf"({_WEEKDAY},? )?(\d{{1,4}}(st|nd|rd|th|\.)?[ /-]?(of )?)?({_MONTH})[.,]?[ /-]?"
    rf"\d{{1,4}}(st|nd|rd|th)?(,?[ /-]\d{{2,4}})?{_CLOCK}"
    # The rest are dates that cannot be read: in other languages, or without a year or a day.
    rf"|\d\d?(st|nd|rd|th|\.)?[ -]({_MONTH})"
    rf"|\d\d?\.?( de)? [^\W\d]{{3,10}}\.?( de)? \d{{4}}{_CLOCK}"
    r"|\d\d?/\d{4}|[QH][1-4][ /-]\d{4}|\d\d?(:\d\d)+ ?[ap]m|\w+ \w+ ago",
    re.I,
)
_FRACTION = re.compile(r":\d\d[.,]\d{6}(\d{1,3})")
# JavaScript writes "GMT+0100 (Central European Time)", and Go "+0100 CET". dateutil would take
# the first for an hour west, as POSIX does.
_ZONE_BESIDE_OFFSET = re.compile(r"(?:GMT|UTC)(?=[+-])| ?\(.*\)$|(?<=[+-]\d{4}) [A-Z]{3,5}$")
# The zones that RFC 5322 names, in hours east of Greenwich.
_ZONES = {"EDT": -4, "EST": -5, "CDT": -5, "CST": -6, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8}
_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
_DIGITS = re.compile(rb"0*([0-9]+)")


def readings_of(value: Any) -> Readings | None:
    """Gives the value's sort key under each reading that fits it, or None if it is missing.

    Raises ValueError, with the end of a sentence about the value, if no reading fits.
    """
    if isinstance(value, np.datetime64):
        value = str(value)
    if isinstance(value, str):
        return _of_text(value)
    if value is None or value != value:
        return None
    if isinstance(value, int | float | Decimal):
        return dict.fromkeys(_NUMBERS, value)
    if isinstance(value, date):
        moment = value if isinstance(value, datetime) else datetime.combine(value, time())
        return dict.fromkeys(_TIMES, _nanoseconds(moment) + getattr(value, "nanosecond", 0))
    raise ValueError("and --keep needs a number, a time or text")


def _of_text(given: str) -> Readings | None:
    text = given.strip()
    if text.lower() in _MISSING:
        return None
    if len(text) > MOST_TEXT_BYTES:
        return _as_text(given)
    if _ISO_TIME.fullmatch(text):
        with suppress(ValueError):  # The usual case takes a thirtieth of the time without dateutil.
            return dict.fromkeys(_TIMES, _nanoseconds(datetime.fromisoformat(text), text))
    if not text.isascii():
        text = " ".join(text.translate(_TYPOGRAPHY).split()).removesuffix("-")
    if found := _NUMERIC_DATE.fullmatch(text):
        readings = _of_numeric_date(*found.groups())
        # With no long year, `6.12.10` may as well be a version.
        if found[2] == "." and len(found[1]) < 4 and len(found[4]) < 4 and not found[5]:
            return readings | _as_text(given)
        return readings or _refuse_date()
    if _LOOKS_LIKE_DATE.fullmatch(text):
        moment = _parsed_time(text)
        return _refuse_date() if moment is None else dict.fromkeys(_TIMES, moment)
    return _of_number(text) or _as_text(given)


def _refuse_date() -> Readings:
    raise ValueError("which cannot be read as a date; write dates as 2024-12-31T10:00:00+01:00")


def _as_text(text: str) -> Readings:
    """Puts its length before each run of digits, so that the longer run is the greater."""
    if len(data := text.encode("utf-8", "surrogatepass")) > MOST_TEXT_BYTES:
        raise ValueError(f"and --keep takes text of at most {MOST_TEXT_BYTES:,} bytes")
    return {TEXT: _DIGITS.sub(lambda run: b"0" + len(run[1]).to_bytes(2) + run[1], data)}


def _of_number(text: str) -> Readings:
    readings: Readings = {}
    if _PLAIN_NUMBER.fullmatch(text):
        readings[_NUMBERS[0]] = number = _number(text)
        if "." not in text:
            return dict.fromkeys(_NUMBERS, number)
    if not (found := _AMOUNT.fullmatch(text)):
        return readings
    sign, bracket, before, inner_sign, digits, after = found.groups("")
    unit = f"{before} {after}".strip()
    kind = f"an amount in {unit}" if unit else "a number"
    for convention, pattern in _DECIMALS.items():
        if parts := pattern.fullmatch(digits):
            whole = "".join(filter(str.isdigit, parts[1]))
            number = _number(f"{whole}.{parts[2]}" if parts[2] else whole)
            is_negative = bracket or "-" in sign + inner_sign  # Accountants bracket a loss.
            readings.setdefault(Reading(kind, convention), -number if is_negative else number)
    if not readings and (unit or "," in digits):
        raise ValueError("which cannot be read as an amount; write numbers as 1234.5")
    return readings


def _number(text: str) -> int | float | Decimal:
    if text.lstrip("+-").isdecimal():
        return integer(text)
    return Decimal(text) if len(text) > 16 else float(text)


def _of_numeric_date(first: str, _: str, second: str, third: str, rest: str) -> Readings:
    def read(year: str, month: str, day: str) -> int | None:
        if len(year) == 1 or len(month) == 4 or len(day) == 4:
            return None
        full_year = _full_year(int(year)) if len(year) == 2 else int(year)
        try:
            day_text = date(full_year, int(month), int(day)).isoformat()
        except ValueError:
            return None
        return _parsed_time(day_text + rest.lstrip(","))

    moments = {_YEAR_FIRST: read(first, second, third)}
    if len(first) == 4:
        moments = dict.fromkeys(_TIMES, moments[_YEAR_FIRST])
    else:
        moments |= {
            _MONTH_FIRST: read(third, first, second),
            _DAY_FIRST: read(third, second, first),
        }
    return {reading: moment for reading, moment in moments.items() if moment is not None}


def _full_year(year: int) -> int:
    """Follows POSIX. dateutil's own rule changes with the present year."""
    return year + (2000 if year < 69 else 1900)


@cache
def _date_parser() -> Any:
    from dateutil.parser import parser, parserinfo

    class FixedCentury(parserinfo):
        def convertyear(self, year: int, century_specified: bool = False) -> int:
            return year if century_specified or year > 99 else _full_year(year)

    return parser(FixedCentury())


def _zone_offset(name: str | None, seconds: int | None) -> int:
    """Keeps dateutil from taking an unknown zone for none, or for this machine's."""
    return seconds or 0 if seconds is not None or not name else 3600 * _ZONES[name]


def _parsed_time(text: str) -> int | None:
    """Gives nanoseconds since 1970, or None unless the text is a date with its year."""
    bare = _ZONE_BESIDE_OFFSET.sub("", text)
    try:
        moment = _date_parser().parse(bare, datetime(1, 1, 1), tzinfos=_zone_offset)
        return _nanoseconds(moment, text) if moment.year > 1 else None
    except (ValueError, OverflowError, KeyError):
        return None


def _nanoseconds(moment: datetime, text: str = "") -> int:
    """A time without a zone counts as UTC. `text` supplies the digits that `datetime` drops."""
    since = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH
    found = len(text) > 26 and _FRACTION.search(text)
    return since // _MICROSECOND * 1000 + (int(found[1].ljust(3, "0")) if found else 0)
