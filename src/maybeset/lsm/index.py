"""An exact set or map of hashes that may be larger than memory."""

from collections.abc import Iterator, Set
from pathlib import Path

import numpy as np

from maybeset.core.keys import Mask
from maybeset.lsm.entries import NO_VALUES, Digests, Entries, EntryType, Values, table_entries
from maybeset.lsm.snapshots import Snapshot
from maybeset.lsm.table import MemoryTable
from maybeset.lsm.tree import MOST_OPENING_BYTES, Operation, Tree

ABSENT = -1


class DigestIndex(Tree):
    """An exact set or map that takes no more than `memory_bytes` of anonymous memory.

    Its keys are the rows of an array of uniform hashes: two words each, or one with `short_keys`.
    A batch gives the answers that its keys would get one by one. If a batch raises, some of it may
    have been added.
    """

    _piece_bytes = 1 << 24

    def __init__(
        self,
        folder: Path,
        memory_bytes: int,
        *,
        values: bool = False,
        short_keys: bool = False,
        snapshot: Snapshot | None = None,
        durable: bool = True,
        expected: int = 0,
        spared: Set[Path] = frozenset(),
    ) -> None:
        """Opens at `snapshot`, or empty, and removes the files of any other index in `folder`.

        Args:
            values: Whether each key has a value of 64 bits.
            short_keys: Whether keys have 64 bits. The runs then take about 9 bytes for an entry.
            durable: If false there is no `prepare`, and nothing is written while memory lasts.
            expected: A guess at the number of keys, for the size of the first table.
            spared: The absolute paths of files that it must never remove.
        """
        self._spared, self._type = spared, EntryType.of(values=values, short_keys=short_keys)
        self._key_words = self._type.key_words
        table = MemoryTable(memory_bytes, self._type, durable=durable, expected=expected)
        self._open(folder.absolute(), table, snapshot)

    def __len__(self) -> int:
        return self._count()

    def add_many(self, keys: Digests) -> Mask:
        """Adds the keys to an index without values, and returns True for each that is new."""
        return self._apply(self._checked(keys), NO_VALUES, Operation.ADD)

    def contains_many(self, keys: Digests) -> Mask:
        values = np.empty(len(keys), np.int64) if self._type.has_values else NO_VALUES
        return ~self._apply(self._checked(keys), values, Operation.ASK)

    def setdefault_many(self, keys: Digests, values: Values) -> Values:
        """Adds the keys that are new, and returns the value that each key now has."""
        stored = np.array(values, np.int64)
        self._apply(self._checked(keys), stored, Operation.ADD)
        return stored

    def insert_many(self, keys: Digests, values: Values = NO_VALUES) -> None:
        """Adds keys that the caller knows to be new, which saves looking for them in the runs."""
        self._apply(self._checked(keys), np.array(values, np.int64), Operation.INSERT)

    def get_many(self, keys: Digests) -> Values:
        """Returns the value of each key, or ABSENT."""
        (stored := np.empty(len(keys), np.int64)).fill(ABSENT)  # Faster than `full` for a few.
        self._apply(self._checked(keys), stored, Operation.ASK)
        return stored

    def entries(self) -> Iterator[Entries]:
        """Yields all entries, a piece at a time, in an order that another index takes quickly."""
        yield from table_entries(self._opened().slots, self._type, self._piece_bytes)
        for run in self._runs:
            yield from run.entries(self._piece_bytes)

    def flush(self, most_bytes: int = MOST_OPENING_BYTES) -> None:
        """Makes sure that opening the next snapshot reads no more than `most_bytes` of logs and of
        older formats, unless the disk is too full for that."""
        self._flush(most_bytes)

    def prepare(self) -> Snapshot:
        """Makes the present entries durable, at a cost in proportion to what is new."""
        return self._prepare()

    def committed(self) -> None:
        """Tells it that the last snapshot has been stored, so that earlier ones need no files."""
        self._committed()

    def close(self) -> None:
        self._close()

    def _checked(self, keys: Digests) -> Digests:
        width = self._key_words
        if keys.dtype != np.uint64 or keys.shape[1:] != (width,):
            raise TypeError(f"keys are (n, {width}) of uint64, not {keys.shape} of {keys.dtype}")
        return np.ascontiguousarray(keys)
