import numpy as np
import numpy.typing as npt

from maybeset.records.texts import Indexes, Texts

def digest(texts: Texts, secret: bytes, out: npt.NDArray[np.uint64], /) -> None: ...
def join(texts: Texts, /) -> bytes: ...
def cut_lines(texts: Texts, cuts: Indexes, /) -> tuple[bytes, bytes, bytes, bytes]: ...
def removed_lines(
    files: Texts,
    rows: Indexes,
    ids: Texts,
    cause_files: Texts,
    cause_rows: Indexes,
    cause_ids: Texts,
    similarities: npt.NDArray[np.float32],
    /,
) -> bytes: ...
def edited_lines(files: Texts, rows: Indexes, ids: Texts, cuts: Texts, /) -> bytes: ...
def name_survivors(
    journal: npt.NDArray[np.uint8],
    first: int,
    removed: npt.NDArray[np.bool_],
    causes: Indexes,
    similarities: npt.NDArray[np.float32],
    /,
) -> None: ...
