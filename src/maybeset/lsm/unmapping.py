"""An index for a process under `ulimit -v`, where a mapped file counts as memory."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from maybeset.core.keys import Mask
from maybeset.lsm.entries import Digests, Entries, Values
from maybeset.lsm.index import DigestIndex
from maybeset.lsm.tree import MOST_OPENING_BYTES, Operation


class UnmappingIndex(DigestIndex):
    """Once its runs exceed `mappable_bytes`, they are mapped only while a batch is answered.

    Such a batch holds the lock `turn`, so the indexes that share it are mapped one at a time.
    """

    _piece_bytes = 1 << 20

    def __init__(
        self, mappable_bytes: float, turn: AbstractContextManager[Any], *given: Any, **options: Any
    ) -> None:
        self._mappable_bytes, self._turn = mappable_bytes, turn
        self._users, self._is_mapped, self._counting = 1, True, threading.Lock()
        super().__init__(*given, **options)
        self._leave()

    @property
    def is_too_large(self) -> bool:
        return sum(run.size_bytes for run in self._runs) > self._mappable_bytes

    @contextmanager
    def _mapped(self) -> Iterator[None]:
        with self._counting:
            if not self._is_mapped and not self._closed:
                with self._exclusive():
                    for run in self._runs:
                        run.map()
                    self._attach(self._layout())
                self._is_mapped = True
            self._users += 1
        try:
            yield
        finally:
            self._leave()

    def _leave(self) -> None:
        with self._counting:
            self._users -= 1
            if not self._users and self.is_too_large:
                self._is_mapped = False
                with self._exclusive():
                    self._attach(None)
                    for run in self._runs:
                        run.unmap()

    def _apply(self, digests: Digests, values: Values, operation: Operation) -> Mask:
        with self._turn if self.is_too_large else nullcontext(), self._mapped():
            return super()._apply(digests, values, operation)

    def _flush(self, most_bytes: int = MOST_OPENING_BYTES) -> bool:
        with self._turn, self._mapped():
            return super()._flush(most_bytes)

    def entries(self) -> Iterator[Entries]:
        with self._mapped():
            yield from super().entries()
