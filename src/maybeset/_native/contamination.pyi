from collections.abc import Callable

import numpy as np
import numpy.typing as npt

from maybeset.core.keys import Mask
from maybeset.records.texts import Texts
from maybeset.storage.memory import Section

def field_names(items: Texts, /) -> bytes: ...
def mark_single_items(records: Texts, question: Texts, is_single: Mask, /) -> None: ...
def index_items(
    items: Texts,
    names: Texts,
    name_roles: bytes,
    min_overlap: float,
    run_words: int,
    threads: int,
    allocate: Callable[[int], Section],
    originals: npt.NDArray[np.uint32],
    findable: Mask,
    /,
) -> Section: ...
def match(texts: Texts, tables: Section, min_overlap: float, run_words: int, /) -> bytes: ...
