"""The errors that maybeset raises, besides the built-in ones for bad arguments and the system."""

import re
from typing import Any

# A path object makes one slash of two.
_SCHEME = r"\b[a-z][a-z0-9+.-]{1,20}:/+"
# A key may hold slashes. But where a host may stand, digits up to a slash are its port.
_USER = rf"\b(?:s3a?|gs|gcs):/+[^\s/@:]*:|{_SCHEME}[^\s/@:]*:(?!\d+/)"
_PASSWORD = rf"(?i)({_USER})[^\s@]{{0,4000}}@(?:[^\s/@?]*@)*"
_OPTIONS = rf"""(?i)({_SCHEME}[^?\n]{{0,2000}})\?[\w.%-]+=[^\s'"]*?(?=[:;,]?(?:[\s'"]|$))"""
_CONTROLS = r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]"


def without_passwords(text: str) -> str:
    """Takes `user:password@` out of each URL."""
    return (
        re.sub(_PASSWORD, lambda found: re.sub("[^/]*$", "", found[1]), text)
        if "@" in text
        else text
    )


def printable(message: str) -> str:
    """One line that is safe in a log or a terminal: URLs lose their passwords and options, which
    may hold secrets, and control characters become escapes."""
    message = re.sub(_OPTIONS, r"\1", without_passwords(message))
    return re.sub(_CONTROLS, lambda found: ascii(found[0])[1:-1], message)


class MaybesetError(Exception):
    """The base of every error of maybeset's own. Its message is `printable`."""

    def __init__(self, *args: object) -> None:
        super().__init__(*(printable(arg) if isinstance(arg, str) else arg for arg in args))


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
