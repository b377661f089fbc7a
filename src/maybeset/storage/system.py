"""What the package asks of the operating system."""

import math
import mmap
import os
import resource
import time
from functools import lru_cache

from maybeset.storage import cgroups

_PROCESS = "/proc/self"
_M_ARENA_MAX = -8


@lru_cache(maxsize=1)
def _limits_at(process: str, second: int) -> cgroups.Limits:
    return cgroups.read_limits(process)


def _limits() -> cgroups.Limits:
    """Read once a second at most: every batch asks, and a container can be resized as it runs."""
    return _limits_at(_PROCESS, int(time.monotonic()))


def usable_cores() -> int:
    """Those that the process may run on, or its CPU quota, rounded up, if that is less."""
    return math.ceil(min(len(os.sched_getaffinity(0)), _limits().cores))


def memory_bytes() -> int:
    """The machine's memory, or its container's."""
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return int(min(physical, _limits().memory_bytes))


def unthrottled_memory_bytes() -> int:
    """How much of `memory_bytes` can be used at full speed."""
    return int(min(memory_bytes(), _limits().unthrottled_bytes))


def room_under_ulimit() -> int | None:
    """How many more bytes `ulimit -v` and `ulimit -d` allow, or None if neither is set."""
    rooms = []
    for kind, column in ((resource.RLIMIT_AS, 0), (resource.RLIMIT_DATA, 5)):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            with open("/proc/self/statm") as pages:
                rooms.append(limit - int(pages.read().split()[column]) * mmap.PAGESIZE)
    return min(rooms, default=None)


def address_space_is_capped() -> bool:
    """Whether `ulimit -v` is set, under which even untouched and mapped pages count."""
    return resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY


def spare_address_space() -> None:
    """Under `ulimit -v`, stops glibc from reserving 64 MiB for each further thread."""
    if address_space_is_capped():
        import ctypes

        if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
            # Threads that share a heap wait for each other, so a high limit allows several.
            mallopt(_M_ARENA_MAX, 1 + max(room_under_ulimit() or 0, 0) // (1 << 30))
