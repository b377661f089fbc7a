"""What an index holds, and the arrays in which its keys and values are passed."""

from collections.abc import Iterator
from enum import IntEnum
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
import numpy.typing as npt

Digests: TypeAlias = npt.NDArray[np.uint64]
"""Uniform hashes, one in each row: two words for a digest, or one for a short key."""
Values: TypeAlias = npt.NDArray[np.int64]

NO_VALUES: Values = np.empty(0, np.int64)


class EntryType(IntEnum):
    """native/kernel/index/lsm_tree.hpp has the same numbers."""

    DIGEST, DIGEST_WITH_VALUE, SHORT_KEY_WITH_VALUE = range(3)

    @classmethod
    def of(cls, *, values: bool, short_keys: bool = False) -> "EntryType":
        if short_keys and not values:
            raise ValueError("an index of short keys must have values")
        return cls(values + short_keys)

    @classmethod
    def of_snapshot(cls, snapshot: dict[str, Any]) -> "EntryType":
        values, short_keys = snapshot["values"], snapshot.get("short_keys", False)
        if type(values) is not bool or type(short_keys) is not bool:
            raise TypeError("it does not say what its entries hold")
        return cls.of(values=values, short_keys=short_keys)

    @property
    def has_values(self) -> bool:
        return self != EntryType.DIGEST

    @property
    def has_short_keys(self) -> bool:
        return self == EntryType.SHORT_KEY_WITH_VALUE

    @property
    def key_words(self) -> int:
        return 1 if self.has_short_keys else 2

    @property
    def size_bytes(self) -> int:
        """The size of one entry in memory and in a log."""
        return 8 * (self.key_words + self.has_values)


class Entries(NamedTuple):
    keys: Digests
    values: Values
    """Empty if the index has no values."""

    @classmethod
    def from_slots(cls, slots: Any, entry_type: EntryType) -> Self:
        """Reads a buffer of entries as a table or a log has them, and leaves out the empty ones."""
        words = np.frombuffer(slots, np.uint64).reshape(-1, entry_type.size_bytes // 8)
        words, width = words.compress(words[:, 0] != 0, axis=0), entry_type.key_words
        return cls(np.ascontiguousarray(words[:, :width]), words[:, width:].ravel().view(np.int64))


def scattered(count: int, piece: int) -> Iterator[Values]:
    """Yields each number below `count` once, at most `piece` at a time, in an order in which those
    so far are always spread evenly over the range.

    A sorted table or run is copied to another index in that order. In their own order, its keys
    would all have their home in a small part of the new table, and each insert would scan them.
    """
    bits = max(count - 1, 0).bit_length()
    for start in range(0, 1 << bits, piece):
        places = np.arange(start, min(start + piece, 1 << bits))
        mirrored = np.zeros_like(places)
        for bit in range(bits):
            mirrored |= (places >> bit & 1) << (bits - 1 - bit)
        yield mirrored[mirrored < count]


def table_entries(slots: Any, entry_type: EntryType, piece_bytes: int) -> Iterator[Entries]:
    """Yields the entries of an ordered table's slots, a piece at a time, in `scattered` order."""
    # Neighbouring slots stay together in groups, which are read much faster than single ones.
    group_bytes = 32 * entry_type.size_bytes
    groups = slots[: len(slots) - len(slots) % group_bytes].reshape(-1, group_bytes)
    for chosen in scattered(len(groups), max(piece_bytes // group_bytes, 1)):
        yield Entries.from_slots(groups.take(chosen, axis=0), entry_type)
    yield Entries.from_slots(slots[groups.size :], entry_type)
