"""Where the words of a text are, by the rule in native/kernel/text/tokens.hpp."""

from typing import Any

import numpy as np
import numpy.typing as npt

from maybeset._native import words as native
from maybeset.records.texts import Indexes

TOKEN = np.dtype(
    [("start", "i8"), ("end", "i8"), ("hash", "u8"), ("weight", "i8"), ("trivial", "i8")]
)


def tokens(text: bytes) -> npt.NDArray[Any]:
    """A `TOKEN` for each word of UTF-8 text. Words that differ only in case or in Unicode form
    have one hash."""
    return np.frombuffer(native.tokens(text), TOKEN)


def spans(text: bytes) -> Indexes:
    """A row for each word: its start and end, in bytes. Words out of one character, as in `½`,
    share its bytes."""
    found = tokens(text)
    return np.column_stack([found["start"], found["end"]])
