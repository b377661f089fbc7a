"""Memory for structures: zeroed, aligned to a cache line, and on huge pages where that helps."""

import mmap
import os
from contextlib import suppress
from typing import TypeAlias

import numpy as np
import numpy.typing as npt

from maybeset.arguments import format_size

Section: TypeAlias = npt.NDArray[np.uint8]

LINE_BYTES = 64
HUGE_PAGE_BYTES = 2 << 20


def require_fit(size_bytes: float) -> None:
    """The system would grant too much memory now, and kill the process once it is used."""
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    with suppress(OSError, ValueError), open("/sys/fs/cgroup/memory.max") as container_limit:
        physical = min(physical, int(container_limit.read()))
    if size_bytes > physical:
        needed = format_size(size_bytes) if size_bytes < 1e18 else "over 1,000 PB"
        raise MemoryError(f"this needs {needed}, and the machine has {format_size(physical)}")


def allocate(size_bytes: int) -> Section:
    if size_bytes < HUGE_PAGE_BYTES // 2:
        return _aligned(np.zeros(size_bytes + LINE_BYTES, np.uint8), LINE_BYTES)[:size_bytes]
    require_fit(size_bytes)
    try:
        # Private, or a forked child would share it.
        pages = mmap.mmap(-1, size_bytes + 2 * HUGE_PAGE_BYTES, flags=mmap.MAP_PRIVATE)
    except OSError as error:
        raise MemoryError(f"cannot allocate {format_size(size_bytes)}") from error
    with suppress(OSError):
        pages.madvise(mmap.MADV_HUGEPAGE)
    return _aligned(np.frombuffer(pages, np.uint8), HUGE_PAGE_BYTES)[:size_bytes]


def duplicate(section: Section) -> Section:
    copy = allocate(section.nbytes)
    copy[:] = section
    return copy


def _aligned(memory: Section, alignment: int) -> Section:
    return memory[-memory.__array_interface__["data"][0] % alignment :]
