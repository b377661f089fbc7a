import numpy as np
import numpy.typing as npt

from maybeset.records.texts import Texts

def digest_texts(
    texts: Texts, secret: bytes, rules_version: int, out: npt.NDArray[np.uint64], /
) -> None: ...
def digest_urls(
    texts: Texts, secret: bytes, rules_version: int, out: npt.NDArray[np.uint64], /
) -> None: ...
