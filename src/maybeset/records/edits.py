"""The new texts of some records of a batch."""

from collections.abc import Iterator, Mapping

import numpy as np

from maybeset.records.texts import Indexes, Texts


class Edits(Mapping[int, bytes]):
    """Maps a record's index to its text. Writers take the two columns whole, off the GIL."""

    def __init__(self, indexes: Indexes, texts: Texts) -> None:
        """Pairs `indexes`, which must be ascending, with their new `texts`."""
        self.indexes, self.texts = np.ascontiguousarray(indexes, np.int64), texts

    @staticmethod
    def of(edits: Mapping[int, bytes]) -> "Edits":
        if isinstance(edits, Edits):
            return edits
        indexes = sorted(edits)
        return Edits(np.array(indexes), Texts.from_list([edits[index] for index in indexes]))

    def __len__(self) -> int:
        return len(self.indexes)

    def __iter__(self) -> Iterator[int]:
        return map(int, self.indexes)

    def __getitem__(self, index: int) -> bytes:
        at = int(self.indexes.searchsorted(index))
        if at == len(self) or self.indexes[at] != index:
            raise KeyError(index)
        return self.texts[at]


NO_EDITS = Edits.of({})
