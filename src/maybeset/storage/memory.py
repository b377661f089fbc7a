"""Memory for structures: zeroed, aligned to a cache line, and on huge pages where that helps."""

import math
import mmap
from typing import TypeAlias

import numpy as np
import numpy.typing as npt

from maybeset._native import core
from maybeset.core.arguments import format_size
from maybeset.storage import system

Section: TypeAlias = npt.NDArray[np.uint8]

LINE_BYTES = 64
HUGE_PAGE_BYTES = 2 << 20


def affordable(budget_bytes: int) -> int:
    """Lowers a memory budget to what the machine and `ulimit` allow, for work that can use the
    disk.
    """
    if (room := system.room_under_ulimit()) is not None:
        # Libraries, threads' stacks and mapped files will take much of what is left.
        budget_bytes = min(budget_bytes, max(room // 8, HUGE_PAGE_BYTES))
    machine = system.unthrottled_memory_bytes()
    return min(budget_bytes, max(machine * 3 // 4 - (256 << 20), machine // 8))


def mappable_bytes() -> float:
    """Returns how many bytes of files one store may map: infinity, unless `ulimit -v` is set."""
    return (system.room_under_ulimit() or 0) / 16 if system.address_space_is_capped() else math.inf


def require_fit(size_bytes: float) -> None:
    """Raises MemoryError for more memory than the machine has.

    The system itself would grant it now, and kill the process once the memory is used.
    """
    if size_bytes > (physical := system.memory_bytes()):
        needed = format_size(size_bytes) if size_bytes < 1e18 else "over 1,000 PB"
        raise MemoryError(f"this needs {needed}, and the machine has {format_size(physical)}")


def allocate(size_bytes: int) -> Section:
    if size_bytes < HUGE_PAGE_BYTES // 2:
        return _aligned(np.zeros(size_bytes + LINE_BYTES, np.uint8), LINE_BYTES)[:size_bytes]
    if size_bytes > 2 * HUGE_PAGE_BYTES:  # The check reads files, which is slow for each buffer.
        require_fit(size_bytes)
    # Under `ulimit -v`, the slack for aligning to a huge page would count as memory.
    alignment = LINE_BYTES if system.address_space_is_capped() else HUGE_PAGE_BYTES
    try:
        # The mapping is private, because a forked child would otherwise share it.
        pages = mmap.mmap(-1, size_bytes + 2 * alignment, flags=mmap.MAP_PRIVATE)
    except OSError as error:
        raise MemoryError(f"cannot allocate {format_size(size_bytes)}") from error
    system.prefer_huge_pages(pages)
    return _aligned(np.frombuffer(pages, np.uint8), alignment)[:size_bytes]


def map_file(fd: int, size_bytes: int, offset: int = 0) -> mmap.mmap:
    """Maps a file read-only.

    Unlike `mmap.mmap` it keeps no descriptor, so there can be thousands.
    """
    pages = mmap.mmap(-1, size_bytes, flags=mmap.MAP_PRIVATE, prot=mmap.PROT_READ)
    core.map_over(pages, fd, offset)
    return pages


def duplicate(section: Section) -> Section:
    copy = allocate(section.nbytes)
    copy[:] = section
    return copy


def _aligned(memory: Section, alignment: int) -> Section:
    return memory[-memory.__array_interface__["data"][0] % alignment :]
