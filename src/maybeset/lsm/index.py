"""An exact set or map of 128-bit digests that may be larger than memory."""

from collections.abc import Iterator, Set
from pathlib import Path

import numpy as np

from maybeset.core.keys import Mask
from maybeset.lsm.table import MemoryTable
from maybeset.lsm.tree import NO_VALUES, Digests, Snapshot, Tree, Values

ABSENT = -1


class DigestIndex(Tree):
    """Exact, within `memory_bytes` of anonymous memory.

    Digests are the rows of an (n, 2) array of uniform hashes. A batch gives the answers that its
    digests would get one by one. If a batch raises, some of it may have been added.

    It opens at `snapshot`, or empty, and drops whatever else `folder` holds of an index. With
    `durable=False` there is no `prepare`, and nothing is written until the budget is used up.
    `expected` is a hint for the size of the first table. It never removes the files in `spared`,
    which are absolute paths.
    """

    _piece_slots = 1 << 20

    def __init__(
        self,
        folder: Path,
        memory_bytes: int,
        *,
        values: bool = False,
        snapshot: Snapshot | None = None,
        durable: bool = True,
        expected: int = 0,
        spared: Set[Path] = frozenset(),
    ) -> None:
        self._spared = spared
        table = MemoryTable(memory_bytes, values=values, durable=durable, expected=expected)
        self._open(folder.absolute(), table, snapshot)

    def __len__(self) -> int:
        return self._count()

    def add_many(self, digests: Digests) -> Mask:
        """True where new. For an index without values."""
        return self._absent(_checked(digests), NO_VALUES, add=True)

    def contains_many(self, digests: Digests) -> Mask:
        values = np.empty(len(digests), np.int64) if self._opened().values else NO_VALUES
        return ~self._absent(_checked(digests), values, add=False)

    def setdefault_many(self, digests: Digests, values: Values) -> Values:
        """The value now stored for each digest: the earlier one, for a repeat."""
        stored = np.array(values, np.int64)
        self._absent(_checked(digests), stored, add=True)
        return stored

    def get_many(self, digests: Digests) -> Values:
        """The stored values, and ABSENT for the other digests."""
        stored = np.full(len(digests), ABSENT, np.int64)
        self._absent(_checked(digests), stored, add=False)
        return stored

    def entries(self) -> Iterator[tuple[Digests, Values]]:
        """All digests, a piece at a time, each with its values if the index has any."""
        table = self._opened()
        for slots in table.slots, *(run.slots for run in self._runs):
            words = slots.view(np.uint64).reshape(-1, table.entry_bytes // 8)
            for start in range(0, len(words), self._piece_slots):
                piece = words[start : start + self._piece_slots]
                piece = piece.compress(piece[:, 0] != 0, axis=0)
                yield np.ascontiguousarray(piece[:, :2]), piece[:, 2:].ravel().view(np.int64)

    def prepare(self) -> Snapshot:
        """Makes the present state durable, at a cost in proportion to what is new."""
        return self._prepare()

    def committed(self) -> None:
        self._committed()

    def close(self) -> None:
        self._close()


def _checked(digests: Digests) -> Digests:
    if digests.dtype != np.uint64 or digests.shape[1:] != (2,):
        raise TypeError(f"digests are (n, 2) of uint64, not {digests.shape} of {digests.dtype}")
    return np.ascontiguousarray(digests)
