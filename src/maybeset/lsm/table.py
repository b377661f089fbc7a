"""The memory of an exact index, and how a budget is divided. native/kernel/lsm.hpp works on it."""

import numpy as np

from maybeset.core.arguments import format_size
from maybeset.storage.memory import HUGE_PAGE_BYTES, Section, allocate

MIN_MEMORY_BYTES = 16_000
# The rest of a budget is for buffers and the runs' filters.
TABLE_SHARE = 0.75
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


def entry_bytes(values: bool) -> int:
    return 24 if values else 16


def resident_bytes(size_bytes: int) -> int:
    """What `allocate` takes once every byte is used."""
    if size_bytes < HUGE_PAGE_BYTES // 2:
        return size_bytes
    return -(-size_bytes // HUGE_PAGE_BYTES) * HUGE_PAGE_BYTES


def _within(size_bytes: int) -> int:
    """The largest allocation that takes no more than `size_bytes`."""
    if size_bytes < HUGE_PAGE_BYTES:
        return min(size_bytes, HUGE_PAGE_BYTES // 2 - 1)
    return size_bytes - size_bytes % HUGE_PAGE_BYTES


class MemoryTable:
    """The newest entries, and a journal of those that are not in the log yet.

    The largest table is reserved at once and grows in place: pages cost nothing until touched.
    """

    def __init__(self, memory_bytes: int, *, values: bool, durable: bool, expected: int) -> None:
        if memory_bytes < MIN_MEMORY_BYTES:
            raise ValueError(
                f"memory must be at least {format_size(MIN_MEMORY_BYTES)}, "
                f"not {format_size(memory_bytes)}"
            )
        self.values, self.durable = values, durable
        self.entry_bytes = entry_bytes(values)
        self._most_slots = _within(int(memory_bytes * TABLE_SHARE)) // self.entry_bytes
        self.piece = min(_within(memory_bytes // 24) // SCRATCH_BYTES, MAX_PIECE)
        self._counters = np.zeros(5, np.uint64)
        self._slots = allocate(self._most_slots * self.entry_bytes)
        self._journal = allocate(self.piece * self.entry_bytes if durable else 0)
        self.scratch = allocate(self.piece * SCRATCH_BYTES)
        self._counters[:_COUNT] = self._shape(max(int(expected / GROWING_LOAD), FIRST_SLOTS))
        reserved = sum(resident_bytes(section.nbytes) for section in self.sections)
        # A piece of hashes or of the log is in memory besides, while it is added.
        self.filter_budget = memory_bytes - reserved - 2 * self.piece * self.entry_bytes

    @property
    def sections(self) -> tuple[Section, ...]:
        return self._counters.view(np.uint8), self._slots, self._journal, self.scratch

    @property
    def size_bytes(self) -> int:
        return int(self._counters[_SIZE]) * self.entry_bytes

    @property
    def slots(self) -> Section:
        """Those that are in use."""
        return self._slots[: self.size_bytes]

    @property
    def count(self) -> int:
        return int(self._counters[_COUNT])

    @property
    def full(self) -> bool:
        return bool(self._counters[_COUNT] >= self._counters[_LIMIT])

    def _shape(self, slots: int) -> tuple[int, int, int]:
        """Home slots, all slots, and the entries that they may hold."""
        final = slots * 1.25 >= self._most_slots
        slots = self._most_slots if final else slots
        homes = slots - OVERFLOW_SLOTS
        return homes, slots, int(homes * (FINAL_LOAD if final else GROWING_LOAD))

    def next_shape(self) -> tuple[int, int, int] | None:
        slots = int(self._counters[_SIZE])
        return self._shape(slots * GROWTH) if slots < self._most_slots else None

    def refuse_more(self) -> None:
        self._counters[_LIMIT] = 0

    def journaled(self) -> Section:
        return self._journal[: int(self._counters[_JOURNALED]) * self.entry_bytes]

    def clear_journal(self) -> None:
        self._counters[_JOURNALED] = 0

    def shrink(self) -> None:
        """For an empty table: a merge reads every slot in use, however few entries there are."""
        self._counters[:_COUNT] = self._shape(FIRST_SLOTS)

    def clear(self) -> None:
        self._slots[: self.size_bytes] = 0
        self._counters[:] = (*self._shape(int(self._counters[_SIZE])), 0, 0)
