"""Checks of the arguments that users pass, with one wording for all structures."""

import numbers
import operator
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, SupportsIndex, get_args

from maybeset.storage import system

# Below this, collisions of the 128-bit hash would outnumber a large filter's own errors.
LOWEST_ERROR_RATE = 1e-24

_UNITS = ("", "K", "M", "G", "T", "P")


def names_given(given: str | Iterable[str]) -> tuple[str, ...]:
    """Returns a tuple of names, for an argument that takes either one name or several."""
    return (given,) if isinstance(given, str) else tuple(given)


def positive_int(name: str, value: SupportsIndex | float) -> int:
    """Checks an integer of at least 1.

    A whole float passes too, as sizes are often written `1e9`.
    """
    if isinstance(value, float):
        if not value.is_integer():
            raise ValueError(f"{name} must be a whole number, not {value}")
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, SupportsIndex):
        raise TypeError(f"{name} must be an integer, not {type(value).__name__}")
    number = operator.index(value)
    if number < 1:
        raise ValueError(f"{name} must be at least 1, not {number}")
    return number


def probability(name: str, value: float, lowest: float = LOWEST_ERROR_RATE) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {type(value).__name__}")
    if not lowest <= value < 1:
        raise ValueError(f"{name} must be at least {lowest:g} and below 1, not {value}")
    return float(value)


def positive_seconds(name: str, value: float) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number of seconds, not {type(value).__name__}")
    if not 0 < value < float("inf"):
        raise ValueError(f"{name} must be a finite number of seconds above 0, not {value}")
    return float(value)


_PARAMETER_CHECKS: dict[str, Callable[[str, Any], float]] = {
    "capacity": positive_int,
    "initial_capacity": positive_int,
    "limit": positive_int,
    "error_rate": probability,
    "window": positive_seconds,
    "ttl": positive_seconds,
}


def given_parameters(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Checks the arguments that size a shared structure, and leaves out those that are None."""
    return {
        name: check(name, arguments[name])
        for name, check in _PARAMETER_CHECKS.items()
        if arguments.get(name) is not None
    }


def size_bytes(name: str, value: int | str) -> int:
    """Reads a number of bytes, or text such as `64MB` (10**6 each) or `1.5GiB` (2**30)."""
    if not isinstance(value, str):
        return positive_int(name, value)
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:([KMGTP])(I?))?B?", value.strip().upper())
    if not match:
        raise ValueError(f"{name} must be a size such as 512MB or 2GB, not {value!r}")
    number, unit, binary = match.groups("")
    return positive_int(name, int(float(number) * (1024 if binary else 1000) ** _UNITS.index(unit)))


def format_size(size: float) -> str:
    """Formats a number of bytes to three digits, in a form that `size_bytes` reads."""
    for unit in _UNITS:
        if size < 999.5 or unit == _UNITS[-1]:
            break
        size /= 1000
    return f"{size:.3g} {'k' if unit == 'K' else unit}B"


def thread_count(name: str, value: int | None) -> int:
    """Checks a number of threads. None means one for each core that this process may use."""
    return system.usable_cores() if value is None else positive_int(name, value)


def one_of(name: str, value: str, choices: object) -> None:
    """Raises ValueError unless `value` is one of the values of the Literal type `choices`."""
    if value not in get_args(choices):
        raise ValueError(f"{name} must be one of {', '.join(get_args(choices))}, not {value!r}")
