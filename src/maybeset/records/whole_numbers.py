"""Notices ids that were saved as floats, such as `1001.0`, which would never match `1001`.

pandas turns a column of integers into floats as soon as one of them is missing. Since `1.0` may
also be a text of its own, such as a version, the run stops and nothing is converted.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from maybeset.errors import InputError
from maybeset.records.contract import Batch, Purpose, ReadOptions, Status
from maybeset.records.fields import BETWEEN_FIELDS, NOT_A_STRING, is_auto
from maybeset.records.texts import Texts

CURE = 'write the ids as integers, in pandas with astype("Int64")'
_INTEGER = re.compile(rb"-?[0-9]+")
# From 1e+16 on, Python writes a float with an exponent. Excel does from 1E+11.
_WHOLE_FLOAT = re.compile(rb"-?[0-9]+(\.0+|,0)|-?[0-9](\.[0-9]+)?[eE]\+[0-9]{2}")
_FRACTION = re.compile(rb"-?[0-9]*[.,][0-9]")
_MOST_PLACEHOLDERS = 3
# How many of a file's first records show how it writes a field.
_SAMPLE_RECORDS = 8


def float_among_keys(keys: Texts) -> str | None:
    """Returns a key such as `1001.0`, if there is one and the keys are a column of whole numbers.
    Such a column may also hold a few placeholders, such as `NA`, but no fraction."""
    sample = list(keys.take(slice(_SAMPLE_RECORDS)))
    if not any(map(_is_whole, sample)):
        return None
    # Integers are common, so they are not matched one by one unless a key has a decimal place.
    has_decimal_place = keys.data.take(keys.ends - 2, mode="clip") == ord(".")
    if not (has_decimal_place.any() or any(map(_WHOLE_FLOAT.fullmatch, sample))):
        return None
    found, numbers, placeholders = None, 0, set()
    for key in keys:
        if _is_whole(key):
            numbers += 1
            found = found or _WHOLE_FLOAT.fullmatch(key)
        else:
            placeholders.add(key)
            if _FRACTION.match(key) or len(placeholders) > _MOST_PLACEHOLDERS:
                return None
    return found[0].decode() if found and numbers > len(placeholders) else None


def compares_fields(options: ReadOptions) -> bool:
    """Whether whole values are compared, of fields that the user has named."""
    return options.purpose is Purpose.COMPARE and bool(options.fields) and not is_auto(options)


class NumberField(NamedTuple):
    """A compared field in which a file has whole numbers, all written in one way."""

    file: int
    """The file's position among those of the batch."""
    field: int
    """The field's position among those that are compared."""
    as_floats: bool


def number_fields(batch: Batch, bounds: Sequence[int]) -> list[NumberField]:
    """Returns the fields that hold whole numbers in the first records of each file of a batch.
    `bounds` has the index of each file's first record, and then the number of all records."""
    live = np.flatnonzero(batch.status == Status.OK.value)

    def cells(index: int) -> list[bytes]:
        return batch.values[index].replace(NOT_A_STRING, b"").split(BETWEEN_FIELDS)

    if not len(live) or not any(not cell or _is_whole(cell) for cell in cells(live[0])):
        return []
    found: list[NumberField] = []
    edges = np.searchsorted(live, bounds).tolist()
    for file in range(len(edges) - 1):
        sample = live[edges[file] : edges[file + 1]][:_SAMPLE_RECORDS].tolist()
        if found and sample and _confirms(cells(sample[0]), found):
            continue
        for position, column in enumerate(zip(*map(cells, sample), strict=False)):
            filled = list(filter(None, column))
            for pattern in _INTEGER, _WHOLE_FLOAT:
                if filled and all(map(pattern.fullmatch, filled)):
                    found.append(NumberField(file, position, pattern is _WHOLE_FLOAT))
    return found


def _confirms(cells: list[bytes], found: list[NumberField]) -> bool:
    """Whether a file's first record shows that the file would add nothing to what was found."""
    known = {(number.field, number.as_floats) for number in found}
    return all(cells) and all(
        (position, not _INTEGER.fullmatch(cell)) in known
        for position, cell in enumerate(cells)
        if _is_whole(cell)
    )


def _is_whole(cell: bytes) -> bool:
    return bool(_INTEGER.fullmatch(cell) or _WHOLE_FLOAT.fullmatch(cell))


@dataclass
class NumberSpellings:
    """Remembers how the files of a run write each compared field."""

    fields: Sequence[str]
    _first_files: dict[tuple[int, bool], str] = field(default_factory=dict)

    def take(self, found: Sequence[NumberField], names: Sequence[str]) -> None:
        """`names` are those of the batch's files. Raises InputError if a field holds integers in
        one file and floats in another."""
        for file, position, as_floats in found:
            self._first_files.setdefault((position, as_floats), names[file])
            integers, floats = (self._first_files.get((position, own)) for own in (False, True))
            if integers and floats:
                raise InputError(
                    f"{self.fields[position]!r} holds integers in {integers} and floats in "
                    f"{floats}, and 7 would not match 7.0; {CURE}"
                )
