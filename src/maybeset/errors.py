"""The errors that maybeset raises, besides the built-in ones for bad arguments and the system."""

import re
from typing import Any

# `pathlib` turns the two slashes after a scheme into one, so any number is accepted.
_SCHEME = r"\b[a-z][a-z0-9+.-]{1,20}:/+"
# A cloud store's secret key may hold slashes. In other URLs, digits between a colon and a slash are
# a port, not a password.
_USER = rf"\b(?:s3a?|gs|gcs):/+[^\s/@:]*:|{_SCHEME}[^\s/@:]*:(?!\d+/)"
_PASSWORD = rf"(?i)({_USER})[^\s@]{{0,4000}}@(?:[^\s/@?]*@)*"
_OPTIONS = rf"""(?i)({_SCHEME}[^?\n]{{0,2000}})\?[\w.%-]+=[^\s'"]*?(?=[:;,]?(?:[\s'"]|$))"""
_CONTROLS = r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]"


def without_passwords(text: str) -> str:
    """Returns the text with `user:password@` taken out of each URL."""
    return (
        re.sub(_PASSWORD, lambda found: re.sub("[^/]*$", "", found[1]), text)
        if "@" in text
        else text
    )


def printable(message: str) -> str:
    """Returns the message as one line that is safe in a log or a terminal.

    URLs lose their passwords and query strings, which may hold secrets, and control characters
    become escapes.
    """
    message = re.sub(_OPTIONS, r"\1", without_passwords(message))
    return re.sub(_CONTROLS, lambda found: ascii(found[0])[1:-1], message)


class MaybesetError(Exception):
    """The base class of every error that maybeset defines.

    Its message is one line and holds no password from a URL, so it is safe to log.
    """

    def __init__(self, *args: object) -> None:
        super().__init__(*(printable(arg) if isinstance(arg, str) else arg for arg in args))


class FilterFullError(MaybesetError):
    """One more key would break the filter's error rate. The keys already added stay.

    Attributes:
        consumed: If the error stopped a batch, the index of the first key that was not added.
        answers: If the error stopped `add_many`, its answers for the keys before that index.

    Example:
        >>> import maybeset as ms
        >>> small = ms.BloomFilter(100)
        >>> try:
        ...     small.update(range(1000))
        ... except ms.FilterFullError as error:
        ...     print(small.contains_many(range(error.consumed)).all())
        True
    """

    consumed: int = 0
    answers: Any = None


class CorruptFileError(MaybesetError):
    """Stored data is truncated, damaged or not maybeset's. None of it was used."""


class IncompatibleError(MaybesetError):
    """Two things that must agree do not, such as the secrets or sizes of two filters.

    The message names what differs.
    """


class InputError(MaybesetError):
    """An input file cannot be read as asked. The message names the file, the line and the cause."""
