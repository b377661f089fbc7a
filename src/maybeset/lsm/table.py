"""The memory of an exact index, and how its budget is divided.

native/kernel/index/lsm_tree.hpp works on this memory.
"""

import numpy as np

from maybeset.core.arguments import format_size
from maybeset.lsm.entries import EntryType
from maybeset.storage.memory import HUGE_PAGE_BYTES, Section, allocate

MIN_MEMORY_BYTES = 16_000
# The runs' filters come first, and the table takes what they and the buffers leave of the budget,
# within these shares of it.
LEAST_TABLE_SHARE, MOST_TABLE_SHARE = 1 / 8, 3 / 4
# For the answers to a batch, and the records of which blocks have been checked.
RESERVED_SHARE = 1 / 32
# The most digests that are sorted, or written to the log, at once.
MAX_PIECE = 1 << 17
SCRATCH_BYTES = 24

# Inserts slow down as a table fills, so it is filled far only when the alternative is a spill.
GROWING_LOAD, FINAL_LOAD = 0.6, 0.8
GROWTH = 2
FIRST_SLOTS = 4096
OVERFLOW_SLOTS = 64

# The words of `Lsm::Counters`.
_HOMES, _SIZE, _LIMIT, _COUNT, _JOURNALED = range(5)


def resident_bytes(size_bytes: int) -> int:
    """Returns the memory that an allocation of that size takes once all of it is used."""
    if size_bytes < HUGE_PAGE_BYTES // 2:
        return size_bytes
    return -(-size_bytes // HUGE_PAGE_BYTES) * HUGE_PAGE_BYTES


def _within(size_bytes: int) -> int:
    """Returns the size of the largest allocation that takes no more than `size_bytes`."""
    if size_bytes < HUGE_PAGE_BYTES:
        return min(size_bytes, HUGE_PAGE_BYTES // 2 - 1)
    return size_bytes - size_bytes % HUGE_PAGE_BYTES


class MemoryTable:
    """The newest entries, and a journal of those that are not in the log yet.

    The largest table is reserved at once and grows in place: pages cost nothing until touched.
    """

    def __init__(
        self, memory_bytes: int, entry_type: EntryType, *, durable: bool, expected: int = 0
    ) -> None:
        """Only a `durable` table has a journal. It starts with room for `expected` entries."""
        if memory_bytes < MIN_MEMORY_BYTES:
            raise ValueError(
                f"memory must be at least {format_size(MIN_MEMORY_BYTES)}, "
                f"not {format_size(memory_bytes)}"
            )
        self.entry_type, self.entry_bytes, self.durable = entry_type, entry_type.size_bytes, durable
        self.piece = min(_within(memory_bytes // 24) // SCRATCH_BYTES, MAX_PIECE)
        self._counters = np.zeros(5, np.uint64)
        self._journal = allocate(self.piece * self.entry_bytes if durable else 0)
        self.scratch = allocate(self.piece * SCRATCH_BYTES)
        # A piece of hashes or of the log is in memory besides, while it is added.
        buffers = resident_bytes(self._journal.nbytes) + resident_bytes(self.scratch.nbytes)
        buffers += 2 * self.piece * self.entry_bytes + int(memory_bytes * RESERVED_SHARE)
        self._shared_bytes = memory_bytes - buffers
        self._least_bytes = _within(int(memory_bytes * LEAST_TABLE_SHARE))
        self._most_bytes = int(memory_bytes * MOST_TABLE_SHARE)
        self._slots = allocate(0)
        self._counters[_SIZE] = max(int(expected / GROWING_LOAD), FIRST_SLOTS)
        self.leave_room(0)

    @property
    def filter_budget(self) -> int:
        """The most memory that the runs' filters can have now. Only an empty table can shrink."""
        own = self._slots.nbytes if self.count else self._least_bytes
        return self._shared_bytes - resident_bytes(own)

    def leave_room(self, filter_bytes: int) -> None:
        """If the table is empty, resizes it to the memory that filters of that size leave."""
        left = _within(min(self._shared_bytes - filter_bytes, self._most_bytes))
        slots = max(left, self._least_bytes) // self.entry_bytes
        if not self.count and slots != self._most_slots:
            self._slots = allocate(slots * self.entry_bytes)
            self._counters[:_COUNT] = self._shape(int(self._counters[_SIZE]))

    @property
    def _most_slots(self) -> int:
        return len(self._slots) // self.entry_bytes

    @property
    def sections(self) -> tuple[Section, ...]:
        return self._counters.view(np.uint8), self._slots, self._journal, self.scratch

    @property
    def size_bytes(self) -> int:
        return int(self._counters[_SIZE]) * self.entry_bytes

    @property
    def slots(self) -> Section:
        """The part of the reserved slots that the table has grown to."""
        return self._slots[: self.size_bytes]

    @property
    def count(self) -> int:
        return int(self._counters[_COUNT])

    @property
    def full(self) -> bool:
        return bool(self._counters[_COUNT] >= self._counters[_LIMIT])

    def _shape(self, slots: int) -> tuple[int, int, int]:
        """Returns the home slots, all slots and most entries of a table of about that size."""
        final = slots * 1.25 >= self._most_slots
        slots = self._most_slots if final else slots
        homes = slots - min(OVERFLOW_SLOTS, slots // 2)
        return homes, slots, int(homes * (FINAL_LOAD if final else GROWING_LOAD))

    def next_shape(self) -> tuple[int, int, int] | None:
        """Returns the shape to grow to, or None if the table has its final size."""
        slots = int(self._counters[_SIZE])
        return self._shape(slots * GROWTH) if slots < self._most_slots else None

    def refuse_more(self) -> None:
        self._counters[_LIMIT] = 0

    def journaled(self) -> Section:
        return self._journal[: int(self._counters[_JOURNALED]) * self.entry_bytes]

    def clear_journal(self) -> None:
        self._counters[_JOURNALED] = 0

    def shrink(self) -> None:
        """Takes an empty table back to its first size, since a merge reads every slot in use."""
        self._counters[:_COUNT] = self._shape(FIRST_SLOTS)

    def clear(self) -> None:
        self._slots[: self.size_bytes] = 0
        self._counters[:] = (*self._shape(int(self._counters[_SIZE])), 0, 0)
