"""An array in temporary files, whose rows are spread over the workers of a run."""

import threading
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

from maybeset.execution.peers import Array, Peers
from maybeset.storage.shelves import Shelf

# Rows are dealt to the owners in turn, in stripes of 2 ** _STRIPE_BITS.
_STRIPE_BITS = 12


class SpreadArray:
    """Any thread of any worker may read and change any rows. Making one is collective, and a
    change is sure to be seen elsewhere only after the next collective call."""

    def __init__(
        self, rows: int, value: Array, peers: Peers, folder: Path, stack: ExitStack
    ) -> None:
        """Every row starts as `value`. The files are in `folder`, until `stack` is closed."""
        stripes = -(-rows // (peers.owners << _STRIPE_BITS)) * (peers.rank < peers.owners)
        self._own = Shelf(folder, stack).fill(stripes << _STRIPE_BITS, value)
        self._peers, self._lock = peers, threading.Lock()
        self._take = peers.register(lambda indexes: self._own.take(self._places(indexes), axis=0))
        self._put, self._add = (peers.register(partial(self._change, a)) for a in (False, True))

    def _places(self, indexes: Array) -> Array:
        if (owners := self._peers.owners) == 1:
            return indexes
        within = indexes & (1 << _STRIPE_BITS) - 1
        places: Array = (indexes >> _STRIPE_BITS) // owners << _STRIPE_BITS | within
        return places

    def _change(self, adds: bool, indexes: Array, rows: Array) -> Array:
        places = self._places(indexes)
        with self._lock:
            if not adds:
                self._own[places] = rows
            elif rows.ndim == 1:
                np.add.at(self._own, places, rows)
            else:  # NumPy is many times as fast on one column.
                for column, amounts in zip(self._own.T, rows.T, strict=True):
                    np.add.at(column, places, amounts)
        return np.empty((len(indexes), 0))

    def take(self, indexes: Array) -> Array:
        return self._peers.ask_rows(self._take, indexes >> _STRIPE_BITS, indexes)

    def put(self, indexes: Array, rows: Array) -> None:
        self._peers.ask_rows(self._put, indexes >> _STRIPE_BITS, indexes, rows)

    def add(self, indexes: Array, rows: Array) -> None:
        """Adds to the rows, once for each time that an index is given."""
        self._peers.ask_rows(self._add, indexes >> _STRIPE_BITS, indexes, rows)
