from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from maybeset.core.keys import Mask
from maybeset.records.texts import Bytes, Indexes, Texts

_Rows: TypeAlias = npt.NDArray[Any]
_Words: TypeAlias = npt.NDArray[np.uint64]

def fingerprint(
    texts: Texts, min_words: int, whole_sentences: bool, cut_code: bool, rules_version: int, /
) -> tuple[bytes, bytes, bytes, bytes, bytes]: ...
def compare_anchors(
    documents: _Rows,
    words: _Words,
    anchors: _Rows,
    places: Indexes,
    fd: int,
    checks: object,
    start: int,
    min_words: int,
    rules_version: int,
    statuses: Bytes,
    /,
) -> None: ...
def digest_doubtful(
    documents: _Rows, words: _Words, statuses: Bytes, min_words: int, /
) -> tuple[bytes, bytes]: ...
def choose_cuts(
    documents: _Rows,
    words: _Words,
    statuses: Bytes,
    pieces: _Rows,
    min_words: int,
    keeps_scraps: bool,
    emptied: Mask,
    /,
) -> bytes: ...
def cut_spans(texts: Texts, cuts: Indexes, /) -> tuple[bytes, bytes, bytes, bytes]: ...
