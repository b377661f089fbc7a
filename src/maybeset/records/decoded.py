"""Python objects of the types that JSON lacks, in the forms that the rules for fields read."""

import enum
import json
from collections.abc import Mapping
from decimal import Decimal
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np


class UnusableError(Exception):
    """A record cannot be decoded. The message is the reason why it is BAD."""


class RareKind(enum.IntEnum):
    """The kinds of `Rare` value. native/kernel/formats/value.hpp has the same numbers."""

    TEXT = 0
    """A UUID, or bytes that are UTF-8, as some Parquet writers store text."""
    BYTES = 1
    DECIMAL = 2
    MISSING = 3
    """A mark for a missing value, such as pandas' `NaT`."""
    OTHER = 4


class Rare(NamedTuple):
    """A value of a type that JSON lacks. native/binding/value_from_objects.hpp reads it."""

    kind: RareKind
    type_name: bytes
    json: bytes
    plain: bytes
    """The text, the bytes or the digits."""


def plain(value: Any) -> Any:
    """Returns a value as a file would give it, or else as a `Rare`.

    Native code calls this for each object that is not of a type that JSON has, nor a tuple. pandas,
    for one, holds a list as an array.
    """
    if isinstance(value, np.ndarray | np.number | np.bool_):
        value = value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if value is None or isinstance(value, str | int | float | list):
        return value
    spelled = value if isinstance(value, bytes) else _encode(str(value))
    return Rare(_kind_of(value), _encode(type(value).__name__), canonical(value), spelled)


def _kind_of(value: Any) -> RareKind:
    if isinstance(value, bytes):
        try:
            value.decode()
        except UnicodeDecodeError:
            return RareKind.BYTES
        return RareKind.TEXT
    if isinstance(value, UUID):
        return RareKind.TEXT
    if str(value) in ("NaT", "NaN", "<NA>"):
        return RareKind.MISSING
    return RareKind.DECIMAL if isinstance(value, Decimal) else RareKind.OTHER


def canonical(value: Any) -> bytes:
    """Returns JSON with sorted keys, in which a value of another type is `{"$type": "text"}`."""
    return _encode(_CANONICAL.encode(value))


def _encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def _beyond_json(value: Any) -> dict[str, str]:
    return {f"${type(value).__name__}": value.hex() if isinstance(value, bytes) else str(value)}


_CANONICAL = json.JSONEncoder(
    ensure_ascii=False, sort_keys=True, separators=(",", ":"), default=_beyond_json
)
