"""Values as the readers decode them: strings, numbers, lists, dicts and Parquet's rarer types."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any
from uuid import UUID

import numpy as np

from maybeset.records.contract import MOST_NESTING

_NESTED = (dict, list)


class UnusableError(Exception):
    """Why a record is BAD."""


def as_decoded(value: Any, depth: int = 1) -> Any:
    """A caller's value as a file would give it: pandas, for one, holds a list as an array.
    Raises UnusableError past the nesting limit, and so for a value that holds itself."""
    if isinstance(value, str):
        return value
    if isinstance(value, np.ndarray | np.number | np.bool_):
        value = value.tolist()
    if not isinstance(value, list | tuple | Mapping):
        return value
    if depth > MOST_NESTING:
        raise UnusableError(f"the record nests deeper than the limit of {MOST_NESTING} levels")
    if isinstance(value, Mapping):
        return {str(key): as_decoded(item, depth + 1) for key, item in value.items()}
    return [as_decoded(item, depth + 1) for item in value]


def textual(value: Any) -> Any:
    """Parquet writers may store text as bytes, and a UUID is its text."""
    if isinstance(value, bytes):
        with suppress(UnicodeDecodeError):
            return value.decode()
    return str(value) if isinstance(value, UUID) else value


def is_empty(value: Any, missing: tuple[str, ...] = ()) -> bool:
    if isinstance(value, str):
        return not value or value in missing
    if isinstance(value, _NESTED):
        return all(is_empty(leaf, missing) for leaf in leaves(value))
    # pandas writes NaN for a missing value.
    return value is None or value == b"" or value != value


def leaves(value: Any) -> Iterator[Any]:
    """All within a list or a dict that is neither, nor null."""
    for item in value.values() if isinstance(value, dict) else value:
        if isinstance(item, _NESTED):
            yield from leaves(item)
        elif item is not None:
            yield item
