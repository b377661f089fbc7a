import numpy as np
import numpy.typing as npt

_Digests = npt.NDArray[np.uint64]
_Places = npt.NDArray[np.int64]

def count_by_shard(width: int, keys: _Digests, counts: _Places, /) -> None: ...
def group_by_shard(
    width: int, keys: _Digests, starts: _Places, grouped: _Digests, places: _Places, /
) -> None: ...
