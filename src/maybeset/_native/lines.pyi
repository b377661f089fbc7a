from typing import Any

import numpy as np
import numpy.typing as npt

from maybeset.core.keys import Mask
from maybeset.records.texts import Texts

def fingerprint(
    texts: Texts, secret: bytes, ngram: int, min_words: int, cut_code: bool, rules_version: int, /
) -> tuple[bytes, bytes, bytes, bytes]: ...
def blocks(utf8: bytes, cut_code: bool, /) -> bytes: ...
def mark_repeated(
    lines: npt.NDArray[Any],
    uses: npt.NDArray[np.uint32],
    seen: Mask,
    threshold: float,
    repeated: Mask,
    /,
) -> None: ...
