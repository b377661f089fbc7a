"""Many byte strings in one buffer: what native code takes from readers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
import numpy.typing as npt

from maybeset._native import corpus as native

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

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, index: int) -> bytes:
        return self.data[self.starts[index] : self.ends[index]].tobytes()

    def __iter__(self) -> Iterator[bytes]:
        data = self.data.data
        spans = zip(self.starts.tolist(), self.ends.tolist(), strict=True)
        return (bytes(data[start:end]) for start, end in spans)

    def without(self, blanked: npt.NDArray[np.bool_]) -> "Texts":
        """The same items, but empty where `blanked`."""
        return Texts(self.data, self.starts, np.where(blanked, self.starts, self.ends))

    def compacted(self) -> "Texts":
        """The same items in a buffer that holds nothing else."""
        offsets = np.zeros(len(self) + 1, np.int64)
        np.cumsum(self.ends - self.starts, out=offsets[1:])
        return self.from_offsets(native.join(self), offsets)

    def take(self, chosen: Indexes | npt.NDArray[np.bool_] | slice) -> "Texts":
        """The chosen items, without a copy of their bytes."""
        return Texts(self.data, self.starts[chosen], self.ends[chosen])
