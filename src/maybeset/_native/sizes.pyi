import numpy as np
import numpy.typing as npt

from maybeset.core.keys import Mask
from maybeset.records.texts import Bytes, Indexes

def measure(
    data: Bytes, starts: Indexes, ends: Indexes, statuses: Bytes, out: npt.NDArray[np.uint32], /
) -> None: ...
def add_up(
    sizes: npt.NDArray[np.uint32], removed: Mask, bounds: Indexes, out: Indexes, /
) -> None: ...
def measure_removed(
    data: Bytes,
    starts: Indexes,
    ends: Indexes,
    statuses: Bytes,
    removed: Mask,
    bounds: Indexes,
    out: Indexes,
    /,
) -> None: ...
