"""The errors that maybeset raises, besides the built-in ones for bad arguments and the system."""

from typing import Any


class MaybesetError(Exception):
    """The base of every error of maybeset's own."""


class FilterFullError(MaybesetError):
    """One more key would break the filter's error rate. The keys already added stay.

    When it stops a batch, `consumed` is the index to go on from, and `answers` holds what
    `add_many` would have returned for the keys before that.
    """

    consumed: int = 0
    answers: Any = None


class CorruptFileError(MaybesetError):
    """Stored data is cut, damaged or not maybeset's. Nothing of it was used."""


class IncompatibleError(MaybesetError):
    """Two things that must agree do not. The message names both values."""


class InputError(MaybesetError):
    """An input file cannot be read as asked. The message names the file, the line and the cause."""
