"""Many byte strings in one buffer: what native code takes from readers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
import numpy.typing as npt

from maybeset._native import corpus as native
from maybeset._native import curation

Bytes: TypeAlias = npt.NDArray[np.uint8]
Indexes: TypeAlias = npt.NDArray[np.int64]

_NO_LENGTHS = np.empty(0, np.int64)


def _offsets(lengths: Indexes) -> Indexes:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, dtype=np.int64, out=offsets[1:])
    return offsets


@dataclass(frozen=True, slots=True)
class Texts:
    """Many byte strings in one buffer, where item `i` is `data[starts[i]:ends[i]]`.

    Unlike in an Arrow array, items need not touch, so lines are used where they were read. All
    three arrays are contiguous. native/binding/texts.hpp reads this class.
    """

    data: Bytes
    starts: Indexes
    ends: Indexes

    @classmethod
    def from_offsets(cls, data: Any, offsets: Indexes) -> Self:
        return cls(np.frombuffer(data, np.uint8), offsets[:-1], offsets[1:])

    @classmethod
    def from_lengths(cls, data: Any, lengths: Indexes) -> Self:
        return cls.from_offsets(data, _offsets(lengths))

    @classmethod
    def from_list(cls, items: Sequence[bytes]) -> Self:
        return cls.from_lengths(b"".join(items), np.fromiter(map(len, items), np.int64, len(items)))

    @classmethod
    def empty(cls, count: int) -> Self:
        """Returns that many empty items."""
        return cls.from_offsets(b"", np.zeros(count + 1, np.int64))

    @classmethod
    def joined(cls, parts: Sequence["Texts"]) -> Self:
        """Returns the items of all, in order, in a buffer that holds nothing else."""
        offsets = _offsets(np.concatenate([_NO_LENGTHS, *(part.lengths for part in parts)]))
        data, first = np.empty(offsets[-1], np.uint8), 0
        for part in parts:
            native.join(part, data[offsets[first] : offsets[first := first + len(part)]])
        return cls(data, offsets[:-1], offsets[1:])

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, index: int) -> bytes:
        return self.data[self.starts[index] : self.ends[index]].tobytes()

    def __iter__(self) -> Iterator[bytes]:
        data = self.data.data
        spans = zip(self.starts.tolist(), self.ends.tolist(), strict=True)
        return (bytes(data[start:end]) for start, end in spans)

    @property
    def lengths(self) -> Indexes:
        return self.ends - self.starts

    def characters(self) -> Indexes:
        """Returns the number of UTF-8 characters in each item."""
        curation.count_characters(self, counts := np.empty(len(self), np.int64))
        return counts

    def without(self, blanked: npt.NDArray[np.bool_]) -> "Texts":
        """Returns the same items, except that those in the mask `blanked` are empty."""
        return Texts(self.data, self.starts, np.where(blanked, self.starts, self.ends))

    @property
    def is_compact(self) -> bool:
        """Whether the items follow one another from the start of the buffer."""
        return np.array_equal(self.starts, np.append(0, self.ends)[:-1])

    def compacted(self) -> "Texts":
        """Returns the same items in a buffer that holds nothing else."""
        return self.joined([self])

    def take(self, chosen: Indexes | npt.NDArray[np.bool_] | slice) -> "Texts":
        """Returns the chosen items, without copying their bytes."""
        return Texts(self.data, self.starts[chosen], self.ends[chosen])
