"""Sorts records by the values that `--keep` goes by, in files, whatever their number."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from maybeset._native import curation as native
from maybeset.corpus.steps.spellings import Reading, Readings, readings_of
from maybeset.corpus.verdicts import UnusableValueError
from maybeset.errors import InputError
from maybeset.records.texts import Indexes
from maybeset.storage.shelves import Shelf, pieces

# A row is four words: a sort key's first 16 bytes, where the rest of it is, and a record's index.
_HEAD_BYTES, _LENGTH_BITS = 16, 16
Rows = npt.NDArray[np.uint64]


class Ranking:
    """Collects one value for each record, and then gives the records from the best to the worst.

    All values of a field must have a reading in common (see `spellings.py`). Its files are in
    `folder`, and go when `stack` is closed.
    """

    def __init__(
        self, field: str, highest: bool, missing: Collection[str], folder: Path, stack: ExitStack
    ) -> None:
        self._field, self._highest, self._missing = field, highest, missing
        self._new_shelf = partial(Shelf, folder, stack)
        self._rows, self._tails, self._unranked = (self._new_shelf() for _ in range(3))
        self._rows_by_reading: dict[Reading, Shelf] = defaultdict(self._new_shelf)
        """The rows of the values whose sort key depends on the reading."""
        self._possible: list[Reading] = []
        self._deciding: Any = None
        """The last value that ruled out a reading."""
        self._doubtful: Any = None
        """The first value whose sort key depends on the reading."""
        self._count = 0

    @property
    def has_values(self) -> bool:
        """Whether any value so far was not missing."""
        return bool(self._possible)

    @property
    def readings(self) -> tuple[Any, list[Reading]]:
        """The last value that ruled out a reading, and the readings that are left."""
        return self._deciding, self._possible

    def agree_with(self, others: Sequence[tuple[Any, list[Reading]]]) -> None:
        """Keeps only the readings that also fit other rankings of this field. Raises InputError."""
        for value, readings in others:
            try:
                if readings:
                    self._narrow(value, readings)
            except ValueError as error:
                raise InputError(f"{self._field!r} is {value!r:.60}, {error}") from None

    def add(self, values: Sequence[Any]) -> None:
        """Takes the next records' values. Raises UnusableValueError."""
        if values and set(map(type, values)) <= {int, float} and _are_ordinary(values):
            self._readings(0, values[0])
            indexes = np.arange(self._count, self._count + len(values))
            self._rows.append(_with_indexes(_number_rows(values), indexes))
        else:
            self._add_one_by_one(values)
        self._count += len(values)

    def _add_one_by_one(self, values: Sequence[Any]) -> None:
        columns: dict[Reading | None, dict[int, Any]] = defaultdict(dict)
        unranked, known = [], dict[str, Readings | None]()
        for position, value in enumerate(values):
            if not isinstance(value, str):
                readings = self._readings(position, value)
            elif not (readings := known.get(value)):
                readings = known[value] = self._readings(position, value)
            if not readings:
                unranked.append(self._count + position)
            elif len(keys := {readings[reading] for reading in self._possible}) == 1:
                columns[None][self._count + position] = keys.pop()
            else:
                self._doubtful = self._doubtful or value
                for reading in self._possible:
                    columns[reading][self._count + position] = readings[reading]
        self._unranked.append(np.array(unranked, np.int64))
        for reading_or_all, column in columns.items():
            shelf = self._rows_by_reading[reading_or_all] if reading_or_all else self._rows
            sort_keys = list(column.values())
            rows = self._text_rows if isinstance(sort_keys[0], bytes) else _number_rows
            shelf.append(_with_indexes(rows(sort_keys), np.array(list(column))))

    def _readings(self, position: int, value: Any) -> Readings | None:
        """Also rules out the readings that do not fit this value."""
        try:
            readings = None if value in self._missing else readings_of(value)
            if readings and not (
                self._possible and all(map(readings.__contains__, self._possible))
            ):
                self._narrow(value, readings)
        except (ValueError, OverflowError) as error:
            shown = f"{self._field!r} is {value!r:.60}"
            raise UnusableValueError(position, f"{shown}, {error}") from None
        return readings

    def _narrow(self, value: Any, readings: Collection[Reading]) -> None:
        possible = [reading for reading in self._possible or readings if reading in readings]
        if not possible:
            own, other = next(iter(readings)), self._possible[0]
            now, then = ("".join(r) if own.kind == other.kind else r.kind for r in (own, other))
            raise ValueError(
                f"which is {now}, but an earlier one is {then}, {self._deciding!r:.60}; "
                "if it stands for a missing value, name it with --missing"
            )
        self._possible, self._deciding = possible, value

    def _text_rows(self, keys: Sequence[bytes]) -> Rows:
        rows = np.empty((len(keys), 4), np.uint64)
        rows[:, :2] = np.array(keys, f"S{_HEAD_BYTES}").view(">u8").reshape(-1, 2)
        tails = [key[_HEAD_BYTES:] for key in keys]
        lengths = np.fromiter(map(len, tails), np.int64, len(tails))
        rows[:, 2] = (self._tails.count + np.cumsum(lengths) - lengths) << _LENGTH_BITS | lengths
        self._tails.append(np.frombuffer(b"".join(tails), np.uint8))
        return rows

    def best_first(self, most: int) -> Iterator[Indexes]:
        """Gives the indexes of the records, at most `most` at a time.

        Equal records keep their order, and those without a value come last. Raises
        InputError if the order depends on a reading that no value has settled.
        """
        shelves = [self._rows_by_reading[r] for r in self._possible if r in self._rows_by_reading]
        for shelf in shelves:
            for piece in pieces(self._rows.count):
                shelf.append(self._rows.rows()[piece])
        order, *others = map(self._sorted, shelves or [self._rows])
        if any((order[p] != other[p]).any() for other in others for p in pieces(len(order))):
            ways = " or".join(reading.convention or " as text" for reading in self._possible)
            raise InputError(
                f"{self._field!r} has no sure order: {self._doubtful!r:.60} can be read{ways}, and "
                "no other value tells which; write dates as 2024-12-31, and numbers as 1234.5",
            )
        for indexes in order, self._unranked.rows():
            yield from (indexes[piece].astype(np.int64) for piece in pieces(len(indexes), most))

    def _sorted(self, shelf: Shelf) -> npt.NDArray[np.uint64]:
        rows = shelf.rows().view(np.uint64).reshape(-1, 4)
        native.sort_ranks(rows, self._tails.rows().view(np.uint8), self._highest)
        return rows[:, 3]


def _are_ordinary(numbers: Sequence[int | float]) -> bool:
    """Whether none is NaN, which is a missing value, or too large for a float."""
    try:
        return not np.isnan(np.array(numbers, np.float64)).any()
    except OverflowError:
        return False


def _with_indexes(rows: Rows, indexes: Indexes) -> Rows:
    rows[:, 3] = indexes
    return rows


def _number_rows(numbers: Sequence[Any]) -> Rows:
    """A number's sort key is its nearest float, and then what it has beyond that, as another."""
    floats = np.zeros((len(numbers), 2))
    floats[:, 0] = numbers
    is_inexact = np.isfinite(floats[:, 0])
    if Decimal not in set(map(type, numbers)):
        is_inexact &= abs(floats[:, 0]) >= 2**53
    floats[is_inexact, 1] = [
        (number := numbers[at]) - type(number)(float(number))
        for at in np.flatnonzero(is_inexact).tolist()
    ]
    bits = (floats + 0.0).view(np.uint64)  # The sum turns -0.0 into 0.0.
    rows = np.zeros((len(numbers), 4), np.uint64)
    rows[:, :2] = np.where(floats < 0, ~bits, bits | np.uint64(2**63))
    return rows
