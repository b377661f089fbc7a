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


@dataclass(frozen=True, slots=True)
class Texts:
    """Item `i` is `data[starts[i]:ends[i]]`.

    Unlike in an Arrow array, items need not touch, so lines are used where they were read.
    All three arrays are contiguous. native/binding/texts.hpp reads this class.
    """

    data: Bytes
    starts: Indexes
    ends: Indexes

    @classmethod
    def from_offsets(cls, data: Any, offsets: Indexes) -> Self:
        return cls(np.frombuffer(data, np.uint8), offsets[:-1], offsets[1:])

    @classmethod
    def from_list(cls, items: Sequence[bytes]) -> Self:
        offsets = np.zeros(len(items) + 1, np.int64)
        np.cumsum(np.fromiter(map(len, items), np.int64, len(items)), out=offsets[1:])
        return cls.from_offsets(b"".join(items), offsets)

    @classmethod
    def chained(cls, parts: Sequence["Texts"]) -> "Texts":
        """The items of all, in order. It copies their whole buffers."""
        if len(parts := [part for part in parts if len(part)]) < 2:
            return parts[0] if parts else cls.from_list([])
        shifts = np.cumsum([0, *(len(part.data) for part in parts[:-1])])
        shift = np.repeat(shifts, list(map(len, parts)))
        data, starts, ends = map(
            np.concatenate, zip(*((p.data, p.starts, p.ends) for p in parts), strict=True)
        )
        return cls(data, starts + shift, ends + shift)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, index: int) -> bytes:
        return self.data[self.starts[index] : self.ends[index]].tobytes()

    def __iter__(self) -> Iterator[bytes]:
        data = self.data.data
        spans = zip(self.starts.tolist(), self.ends.tolist(), strict=True)
        return (bytes(data[start:end]) for start, end in spans)

    def characters(self) -> Indexes:
        """How many each item has, as UTF-8."""
        curation.count_characters(self, counts := np.empty(len(self), np.int64))
        return counts

    def without(self, blanked: npt.NDArray[np.bool_]) -> "Texts":
        """The same items, but empty where `blanked`."""
        return Texts(self.data, self.starts, np.where(blanked, self.starts, self.ends))

    @property
    def is_compact(self) -> bool:
        """Whether the items follow one another from the start of the buffer."""
        return np.array_equal(self.starts, np.append(0, self.ends)[:-1])

    def compacted(self) -> "Texts":
        """The same items in a buffer that holds nothing else."""
        offsets = np.zeros(len(self) + 1, np.int64)
        np.cumsum(self.ends - self.starts, out=offsets[1:])
        return self.from_offsets(native.join(self), offsets)

    def take(self, chosen: Indexes | npt.NDArray[np.bool_] | slice) -> "Texts":
        """The chosen items, without a copy of their bytes."""
        return Texts(self.data, self.starts[chosen], self.ends[chosen])
