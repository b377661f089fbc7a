from typing import Any

import numpy as np
import numpy.typing as npt

from maybeset.records.texts import Indexes, Texts

def digest(texts: Texts, secret: bytes, out: npt.NDArray[np.uint64], /) -> None: ...
def join(texts: Texts, out: npt.NDArray[np.uint8], /) -> None: ...
def cut_lines(texts: Texts, cuts: Indexes, /) -> tuple[bytes, bytes, bytes, bytes]: ...
def removed_lines(
    files: Texts,
    rows: Indexes,
    ids: Texts,
    cause_files: Texts,
    cause_rows: Indexes,
    cause_ids: Texts,
    similarities: npt.NDArray[np.float32],
    step: int,
    /,
) -> bytes: ...
def edited_lines(files: Texts, rows: Indexes, ids: Texts, cuts: Texts, step: int, /) -> bytes: ...
def follow_causes(
    journal: npt.NDArray[Any], fd: int, checks: object, removals: npt.NDArray[Any], /
) -> None: ...
