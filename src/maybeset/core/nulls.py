"""Implements `skip_nulls=True`: takes nulls out of a batch, and gives them blank answers."""

import re
import sys
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Self, TypeVar

import numpy as np
import numpy.typing as npt

from maybeset.core.keys import Keys, NativeColumn, arrow_column, batch, key_list

T = TypeVar("T")

_NEVER_NULL = frozenset({str, bytes, int, tuple})


def is_null(value: object) -> bool:
    """Returns whether the value is a missing one of Python, NumPy, pandas or Arrow."""
    if value is None or value is np.ma.masked:
        return True
    if isinstance(value, float | np.floating):
        return bool(value != value)
    if (pandas := sys.modules.get("pandas")) and (value is pandas.NA or value is pandas.NaT):
        return True
    arrow = sys.modules.get("pyarrow")
    return bool(arrow and isinstance(value, arrow.Scalar) and not value.is_valid)


class SkippedNulls:
    """Provides a batch without its nulls, as `keys`, for one call inside a `with` block.

    In an error that leaves the block, `consumed`, `answers` and the position in the message count
    the nulls too, so they index the caller's batch.
    """

    def __init__(self, keys: Keys) -> None:
        self.keys, self._positions = _split(keys)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None:
            _count_nulls_in(error, self._positions)

    def put_back(self, answers: npt.NDArray[Any]) -> npt.NDArray[Any]:
        """Inserts False or 0 into the answers for `keys`, at the position of each null."""
        return _with_blanks(answers, np.asarray(self._positions, np.int64))


def call_without_nulls(call: Callable[..., T], keys: Keys, **options: Any) -> T:
    """Calls `call(keys, **options)` with the nulls taken out of `keys`.

    A returned array, and the positions in a raised error, are adjusted to match the whole batch.
    """
    with SkippedNulls(keys) as nulls:
        result: Any = call(nulls.keys, **options)
    return nulls.put_back(result) if isinstance(result, np.ndarray) else result  # type: ignore[return-value]


def without_nulls(keys: Keys) -> Keys:
    """Returns the batch without its nulls, for a call that gives no answer for each key."""
    return _split(keys)[0]


def items_and_keys(
    items: Any, key: Callable[[Any], Any] | None, skip_nulls: bool
) -> tuple[list[Any], list[Any]]:
    """Lists the items of an `unseen` call, and the key of each: `key(item)`, or the item itself."""
    listed = list(items) if key and isinstance(items, tuple | np.ndarray) else None
    if listed is None:
        listed = items.tolist() if skip_nulls and np.ma.isMA(items) else key_list(items)
    keys = list(map(key, listed)) if key else listed
    if skip_nulls:
        rows = [row for row, each in enumerate(keys) if not is_null(each)]
        listed, keys = [listed[row] for row in rows], [keys[row] for row in rows]
    return listed, keys


def _split(keys: Any) -> tuple[Keys, "Sequence[int] | npt.NDArray[np.intp]"]:
    """Returns the keys that are not null, and the positions of the nulls.

    For an iterator, the positions are appended while the keys are read.
    """
    if isinstance(getattr(keys, "dtype", None), np.dtype) and hasattr(keys, "to_numpy"):
        keys = keys.to_numpy()
    if isinstance(keys, np.ndarray) and keys.ndim == 1 and keys.dtype.kind not in "OT":
        values, missing = np.ma.getdata(keys), np.ma.getmaskarray(keys)
        if keys.dtype.names is None:
            missing = missing | np.isnan(values) if keys.dtype.kind == "f" else missing
            return values[~missing] if missing.any() else values, np.flatnonzero(missing)
    source: Any = batch(keys.tolist() if _is_masked_column(keys) else keys)
    if type(source) is NativeColumn:
        return source, []
    if isinstance(source, tuple):
        return _split_arrow(arrow_column(source))
    nulls = array("q")
    present = _noting_nulls(source, nulls)
    return present if isinstance(source, Iterator) else list(present), nulls


def _is_masked_column(keys: object) -> bool:
    return isinstance(keys, np.ma.MaskedArray) and keys.ndim == 1 and keys.dtype.kind in "OT"


def _noting_nulls(values: Iterable[Any], nulls: "array[int]") -> Iterator[Any]:
    for position, value in enumerate(values):
        if type(value) in _NEVER_NULL or not is_null(value):
            yield value
        else:
            nulls.append(position)


def _split_arrow(column: Any) -> tuple[Keys, npt.NDArray[np.intp]]:
    import pyarrow as pa

    # A dictionary may hold its nulls among its entries, where `null_count` does not see them.
    coded = pa.types.is_dictionary(column.type)
    if not (column.null_count or coded):
        return column, np.empty(0, np.intp)
    # Arrow cannot filter or decode the view types, which are what polars exports.
    plain = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    kind = column.type.value_type if coded else column.type
    if pa.types.is_string_view(kind) or pa.types.is_binary_view(kind):
        kind = plain[kind]
        column = column.cast(pa.dictionary(column.type.index_type, kind) if coded else kind)
    column = column.cast(kind) if coded else column
    return column.drop_null(), np.flatnonzero(np.asarray(column.is_null()))


def _with_blanks(answers: npt.NDArray[Any], nulls: npt.NDArray[np.int64]) -> npt.NDArray[Any]:
    return np.insert(answers, nulls - np.arange(len(nulls)), 0) if len(nulls) else answers


def _count_nulls_in(error: BaseException, nulls: "Sequence[int] | npt.NDArray[np.intp]") -> None:
    positions = np.array(nulls, np.int64)
    keys_before = positions - np.arange(len(positions))

    def nulls_before(key_number: int) -> int:
        return int(np.searchsorted(keys_before, key_number, "right"))

    if error.args and isinstance(message := error.args[0], str):
        message = re.sub(
            r"(?<=^at position )\d+", lambda at: str(int(at[0]) + nulls_before(int(at[0]))), message
        )
        error.args = (message, *error.args[1:])
    if (consumed := vars(error).get("consumed")) is not None:
        passed = positions[: nulls_before(consumed)]
        vars(error)["consumed"] = consumed + len(passed)
        if (answers := vars(error).get("answers")) is not None:
            vars(error)["answers"] = _with_blanks(answers, passed)
