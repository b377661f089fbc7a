import numpy as np
import numpy.typing as npt

_Digests = npt.NDArray[np.uint64]
_Places = npt.NDArray[np.int64]

def count_by_shard(digests: _Digests, counts: _Places, /) -> None: ...
def deal(digests: _Digests, starts: _Places, dealt: _Digests, places: _Places, /) -> None: ...
