"""Brings keys and a column's values to one form, integers or bytes, to compare and hash them."""

import datetime
import decimal
import re
import uuid
from contextlib import suppress
from functools import cached_property

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from maybeset.core.keys import hash_many
from maybeset.filters.bloom import BloomFilter
from maybeset.records.formats.arrow.data_types import TEXT_TYPES

_FEW_KEYS = 10_000
# `7.0` is how a file whose column is of floats spells the same id.
_INTEGER = re.compile(rb"(0|-?[1-9][0-9]{0,19})(?:\.0+)?")
_BYTES = {*TEXT_TYPES, pa.null()}


def value_type(kind: pa.DataType) -> pa.DataType:
    """Strips dictionary and extension types, which change nothing about a look-up."""
    if pa.types.is_dictionary(kind):
        return value_type(kind.value_type)
    if isinstance(kind, pa.BaseExtensionType) and kind != pa.uuid():
        return value_type(kind.storage_type)
    return kind


def comparable(values: pa.Array) -> pa.Array:
    """Converts values to integers or byte strings that are equal exactly where the values are."""
    kind = values.type
    if pa.types.is_dictionary(kind):
        return comparable(values.dictionary).take(values.indices)
    if isinstance(kind, pa.BaseExtensionType):
        return comparable(values.storage)
    if kind in _BYTES:
        return values.cast(pa.large_binary())
    if pa.types.is_decimal(kind):
        return values.view(pa.binary(kind.byte_width))
    if pa.types.is_temporal(kind):
        return values.view(pa.int32() if kind.bit_width == 32 else pa.int64())
    if pa.types.is_boolean(kind):
        return values.cast(pa.int8())
    if pa.types.is_floating(kind):
        # As in SQL, the two zeros are one value, and so are all NaNs.
        wide = pc.add(values.cast(pa.float64()), 0.0)
        return pc.if_else(pc.is_nan(wide), float("nan"), wide).view(pa.int64())
    return values


class TypedKeys:
    """The keys that a column of one type can hold. The others cannot match there."""

    def __init__(self, spelled: list[bytes], kind: pa.DataType, column: str) -> None:
        self.kind = kind
        self.array = comparable(_as_values(spelled, kind, column))
        self.may_have_wrapped = kind == pa.timestamp("ns") and len(self.array) < len(spelled)
        """A key may be a date that an index holds wrapped around, as 0.1.0 read INT96."""

    @cached_property
    def hashes(self) -> npt.NDArray[np.uint64]:
        return hash_many(self.array, None)

    def matches(self, values: pa.Array) -> pa.Array:
        """True where one of the `comparable` values is a key."""
        if len(self.array) == 1:
            return pc.equal(values, self.array[0])
        if len(self.array) <= _FEW_KEYS:
            return pc.is_in(values, self.array)
        # Arrow would build a table of all the keys again for each row group.
        bloom, exact = self._sets
        present = values.drop_null()
        maybe = present.filter(bloom.contains_many(present, threads=1)).unique().to_pylist()
        return pc.is_in(values, pa.array(exact.intersection(maybe), values.type))

    @cached_property
    def _sets(self) -> tuple[BloomFilter, set[int | bytes]]:
        bloom = BloomFilter(len(self.array))
        bloom.update(self.array)
        return bloom, set(self.array.to_pylist())


def _as_values(spelled: list[bytes], kind: pa.DataType, column: str) -> pa.Array:
    if kind in _BYTES:
        return pa.array(spelled, pa.large_binary())
    if pa.types.is_fixed_size_binary(kind):
        return pa.array([key for key in spelled if len(key) == kind.byte_width], kind)
    if pa.types.is_integer(kind):
        low = -(1 << kind.bit_width - 1) if pa.types.is_signed_integer(kind) else 0
        held = range(low, low + (1 << kind.bit_width))
        numbers = (int(found[1]) for found in map(_INTEGER.fullmatch, spelled) if found)
        return pa.array([number for number in numbers if number in held], kind)
    if kind == pa.uuid():
        return pa.array(list(filter(None, map(_uuid_bytes, spelled))), pa.binary(16))
    values = []
    for key in spelled:
        text = key.decode(errors="replace")
        try:
            values.append(_parse(text, kind))
        except (ValueError, ArithmeticError):
            raise ValueError(
                f"the key {text!r} is no value of {column!r}, which holds {kind}; "
                f"write it like {_example(kind)}"
            ) from None
    return pa.array(values, kind).drop_null()


def _uuid_bytes(key: bytes) -> bytes | None:
    if len(key) == 16:
        return key
    with suppress(ValueError):
        return uuid.UUID(key.decode()).bytes
    return None


def _parse(text: str, kind: pa.DataType) -> object:
    """None for a value that is too large or too fine for this type."""
    if pa.types.is_decimal(kind):
        # Fitted here, since Arrow crashes on a huge exponent. What does not fit becomes NaN.
        number, step = decimal.Decimal(text), decimal.Decimal(1).scaleb(-kind.scale)
        fitted = number.quantize(step, context=decimal.Context(kind.precision, traps=[]))
        return fitted if fitted == number else None
    if pa.types.is_time(kind):
        # Arrow parses a time only as part of a timestamp.
        nanoseconds = pa.scalar(f"1970-01-01 {text}").cast(pa.timestamp("ns")).value
        return _if_exact(pa.scalar(nanoseconds, pa.time64("ns")), kind)
    if pa.types.is_duration(kind):
        return pa.scalar(int(text), kind)
    if pa.types.is_date(kind):
        return datetime.date.fromisoformat(text)
    try:
        return pa.scalar(text).cast(kind)
    except pa.ArrowInvalid:
        if not pa.types.is_timestamp(kind):
            raise
    # Arrow refuses a year that the unit cannot reach, and more digits than it has, even zeros.
    with suppress(pa.ArrowInvalid):
        return _if_exact(pa.scalar(text).cast(pa.timestamp("us", kind.tz)), kind)
    return _if_exact(pa.scalar(text).cast(pa.timestamp("ns", kind.tz)), kind)


def _if_exact(value: pa.Scalar, kind: pa.DataType) -> object:
    with suppress(pa.ArrowInvalid):
        return value.cast(kind)
    return None


def _example(kind: pa.DataType) -> str:
    if pa.types.is_timestamp(kind):
        return "2024-05-31T14:30:00" + ("Z or 2024-05-31T16:30:00+02:00" if kind.tz else "")
    if pa.types.is_date(kind):
        return "2024-05-31"
    if pa.types.is_time(kind):
        return "14:30:00"
    if pa.types.is_duration(kind):
        return f"90, in {kind.unit}"
    return "true" if pa.types.is_boolean(kind) else "12.5"
