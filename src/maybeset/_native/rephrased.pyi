import numpy as np
import numpy.typing as npt

from maybeset.records.texts import Texts

def terms(texts: Texts, counts: npt.NDArray[np.int64], /) -> bytes: ...
def passages(
    texts: Texts,
    terms: npt.NDArray[np.uint64],
    directory: npt.NDArray[np.uint32],
    weights: npt.NDArray[np.float32],
    posting_starts: npt.NDArray[np.uint32],
    postings: npt.NDArray[np.uint32],
    views: npt.NDArray[np.void],
    view_terms: npt.NDArray[np.uint32],
    /,
) -> bytes: ...
