"""The smallest filter, for a set that is known in advance."""

import itertools
import math
from typing import NamedTuple, Self

import numpy as np
import numpy.typing as npt

from maybeset._native import fuse
from maybeset.core.arguments import probability, thread_count
from maybeset.core.keys import Keys, hash_many
from maybeset.core.nulls import without_nulls
from maybeset.core.secret import Secret, derive
from maybeset.core.structure import Layout
from maybeset.filters import packed
from maybeset.filters.base import Filter
from maybeset.storage.memory import allocate, require_fit

_HASH_BYTES = 16
_GOLDEN = 0x9E3779B97F4A7C15


class FuseShape(NamedTuple):
    segments: int
    segment_cells: int
    fingerprint_bits: int

    @property
    def cells(self) -> int:
        return self.segments * self.segment_cells

    @property
    def size_bytes(self) -> int:
        return packed.size_bytes(self.cells * self.fingerprint_bits)


def size(keys: int, error_rate: float) -> FuseShape:
    """Sizes a filter by the fitted formulas in Graf and Lemire, "Binary Fuse Filters" (2022)."""
    keys = max(keys, 2)
    segment_cells = 1 << min(int(math.log(keys, 3.33) + 2.25), 18)
    cells = keys * max(1.125, 0.875 + 0.25 * math.log(1e6, keys))
    segments = max(math.ceil(cells / segment_cells), 3)
    return FuseShape(segments, segment_cells, math.ceil(-math.log2(error_rate)))


def _build(hashes: npt.NDArray[np.uint64], error_rate: float, secret: Secret | None) -> Layout:
    distinct = hashes.reshape(-1).view(np.uint8)
    del hashes
    require_fit(2 * distinct.nbytes)
    for attempt in itertools.count():
        seed = _GOLDEN * (2 * attempt + 1) % 2**64
        arranged = allocate(distinct.nbytes)
        keys = fuse.arrange(distinct, arranged, seed)
        distinct = arranged[: keys * _HASH_BYTES]
        shape = size(keys, error_rate)
        # The formulas leave too little room at some sizes, where no seed would do.
        shape = shape._replace(segments=shape.segments + attempt // 3)
        params = {"error_rate": error_rate, "keys": keys, "seed": seed, **shape._asdict()}
        layout = Layout(params, (allocate(shape.size_bytes),), secret)
        if fuse.solve(layout, distinct, allocate(16 * shape.cells + 8)):
            break
    return layout


class FuseFilter(Filter, fuse.Fuse):
    """The smallest filter, for a set of keys that is known in advance and never changes.

    It reports every one of `keys` as present. Repeats and the order of the keys make no difference,
    and building succeeds for any keys. It takes about 40 bytes a key while it is being built.

    Args:
        keys: An iterable of keys, or a NumPy, Arrow, pandas or polars column.
        error_rate: The highest chance that a key which was never added is reported as present.
        secret: 16 bytes or more that key the hash, so that nobody who lacks them can craft
            collisions. The secret is never stored.
        skip_nulls: Skip a missing value. Otherwise it is a TypeError or ValueError.

    Raises:
        TypeError: `keys` is one key rather than a batch, or holds something that is not a key.
        ValueError: An argument is out of range.
        MemoryError: The structure would not fit in this machine's memory.

    Example:
        >>> import maybeset as ms
        >>> banned = ms.FuseFilter(["123456", "password"], error_rate=1e-6)
        >>> "password" in banned, "correct horse" in banned
        (True, False)
    """

    _kind = "fuse"

    def __init__(
        self,
        keys: Keys,
        error_rate: float = 0.01,
        *,
        secret: bytes | None = None,
        skip_nulls: bool = False,
    ) -> None:
        error_rate = probability("error_rate", error_rate, packed.LOWEST_ERROR_RATE)
        derived = derive(secret)
        hash_key, threads = derived.hash_key if derived else None, thread_count("threads", None)
        keys = without_nulls(keys) if skip_nulls else keys
        self._start(_build(hash_many(keys, hash_key, threads), error_rate, derived))

    @classmethod
    def _from_hashes(
        cls, hashes: npt.NDArray[np.uint64], error_rate: float, secret: Secret | None
    ) -> Self:
        """Builds a filter from the rows that `hash_many` gave for its keys under `secret`."""
        error_rate = probability("error_rate", error_rate, packed.LOWEST_ERROR_RATE)
        return cls._from_layout(_build(hashes, error_rate, secret))

    @property
    def estimated_count(self) -> int:
        """The number of distinct keys, which here is exact."""
        return int(self._params["keys"])

    @property
    def estimated_error_rate(self) -> float:
        """The chance of a false positive, which the width of the fingerprints fixes."""
        return math.ldexp(bool(self._params["keys"]), -self._params["fingerprint_bits"])
