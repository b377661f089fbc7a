"""Every call to the operating system that differs between Linux and macOS.

`MAYBESET_POSIX=1` makes Linux take the other system's forms, so that tests can run them.
native/binding/system.hpp is the same for native code.
"""

import errno
import fcntl
import math
import mmap
import os
import resource
import select
import stat
import sys
import termios
import time
import unicodedata
from array import array
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache

from maybeset._native import core
from maybeset.storage import cgroups

LINUX_FORMS = sys.platform == "linux" and os.environ.get("MAYBESET_POSIX") != "1"

_PROCESS = "/proc/self"
_M_ARENA_MAX = -8
_PIPE_BYTES, _MOST_PATH_BYTES = 1 << 20, 1024
# A disk serves many waiting files with one flush.
_SYNCS_AT_ONCE = 16
# For more files than this, flushing their whole file system is the quicker way.
_MOST_SYNCED_SINGLY = 256


# Cores and memory


@lru_cache(maxsize=1)
def _limits_at(process: str, second: int) -> cgroups.Limits:
    return cgroups.read_limits(process)


def _limits() -> cgroups.Limits:
    """Returns the cgroup limits, which are read once a second at most.

    Every batch asks for them, and a container can be resized while it runs.
    """
    if not LINUX_FORMS:
        return cgroups.Limits(math.inf, math.inf, math.inf)
    return _limits_at(_PROCESS, int(time.monotonic()))


def usable_cores() -> int:
    """Returns the cores that the process may run on or, if less, its CPU quota, rounded up."""
    cores = len(os.sched_getaffinity(0)) if LINUX_FORMS else os.cpu_count() or 1
    return math.ceil(min(cores, _limits().cores))


def memory_bytes() -> int:
    """Returns the machine's memory or, if less, its container's."""
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return int(min(physical, _limits().memory_bytes))


def unthrottled_memory_bytes() -> int:
    """Returns how much of `memory_bytes` can be used at full speed."""
    return int(min(memory_bytes(), _limits().unthrottled_bytes))


def room_under_ulimit() -> int | None:
    """Returns how many more bytes `ulimit -v` and `ulimit -d` allow, or None if neither is set."""
    rooms = []
    for kind, column in ((resource.RLIMIT_AS, 0), (resource.RLIMIT_DATA, 5)):
        if (limit := resource.getrlimit(kind)[0]) == resource.RLIM_INFINITY:
            continue
        if LINUX_FORMS:
            with open("/proc/self/statm") as pages:
                rooms.append(limit - int(pages.read().split()[column]) * mmap.PAGESIZE)
        else:
            rooms.append(limit // 2)  # POSIX has no call that tells how much is taken.
    return min(rooms, default=None)


def address_space_is_capped() -> bool:
    """Returns whether `ulimit -v` is set, under which even untouched and mapped pages count."""
    return resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY


def spare_address_space() -> None:
    """Under `ulimit -v`, stops glibc from reserving 64 MiB for each further thread."""
    if address_space_is_capped():
        import ctypes

        if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
            # Threads that share a heap wait for each other, so a high limit allows several.
            mallopt(_M_ARENA_MAX, 1 + max(room_under_ulimit() or 0, 0) // (1 << 30))


def release_freed_memory() -> None:
    """Has glibc return the free pages of its heaps to the system."""
    import ctypes

    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def prefer_huge_pages(pages: mmap.mmap) -> None:
    if LINUX_FORMS:
        with suppress(OSError):
            pages.madvise(mmap.MADV_HUGEPAGE)


# Clocks


def time_namespace_offset() -> float | None:
    """Returns the seconds that this process's time namespace adds to the machine's steady clock.

    It is None where the system has no such namespaces or does not show this process's.
    """
    if not LINUX_FORMS:
        return None
    with suppress(OSError):
        # The file describes the namespace of future children, which `unshare` may have changed.
        if os.readlink(f"{_PROCESS}/ns/time") == os.readlink(f"{_PROCESS}/ns/time_for_children"):
            with open(f"{_PROCESS}/timens_offsets", "rb") as file:
                for clock, seconds, nanoseconds in map(bytes.split, file):
                    if clock in (b"boottime", b"7"):  # Linux 5.6 gives the clock's number.
                        return int(seconds) + int(nanoseconds) / 1e9
    return None


# Durability


def sync(fd: int) -> None:
    """Makes a file or folder survive a power cut."""
    os.fsync(fd)
    _empty_disk_cache(fd)


def _empty_disk_cache(fd: int) -> None:
    """Flushes the disk's own cache on macOS, where fsync and msync leave data in it."""
    if command := getattr(fcntl, "F_FULLFSYNC", None):
        try:
            fcntl.fcntl(fd, command)
        except OSError as error:
            # A network file system has no such call, and fsync is all that it offers.
            if error.errno not in (errno.ENOTSUP, errno.EINVAL, errno.ENOTTY):
                raise


def sync_mapping(pages: mmap.mmap, fd: int) -> None:
    """Makes the changes to a mapped file survive a power cut."""
    pages.flush()
    _empty_disk_cache(fd)


def sync_files(paths: Sequence[str]) -> None:
    """Makes files survive a power cut. They must all be on one file system."""
    if LINUX_FORMS and len(paths) > _MOST_SYNCED_SINGLY:
        _call_on(paths[0], _sync_file_system)
    elif len(paths) > 2:
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(2 if address_space_is_capped() else _SYNCS_AT_ONCE) as pool:
            list(pool.map(lambda path: _call_on(path, os.fsync), paths[1:]))
        _call_on(paths[0], sync)
    else:
        for path in paths:
            _call_on(path, sync)


def _call_on(path: str, call: Callable[[int], None]) -> None:
    fd = os.open(path, os.O_RDONLY)
    try:
        call(fd)
    except OSError as error:
        error.filename = path
        raise
    finally:
        os.close(fd)


def _sync_file_system(fd: int) -> None:
    import ctypes

    if ctypes.CDLL(None, use_errno=True).syncfs(fd):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    os.fsync(fd)


def expect_random_reads(fd: int) -> None:
    """A hint to read no more of the file from its disk than is asked for."""
    if LINUX_FORMS:
        os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_RANDOM)


def start_writeback(fd: int, offset: int) -> None:
    """Asks the system to begin writing the file to its disk, from `offset` on, without waiting."""
    if LINUX_FORMS:
        os.posix_fadvise(fd, offset, 0, os.POSIX_FADV_DONTNEED)


# Locks and names


def try_lock_file(fd: int) -> bool:
    """Takes a lock that belongs to this opening of the file, and that other hosts see.

    On Linux it is the lock on byte 0. macOS passes flock on to an NFS server, as one on all bytes.
    """
    if LINUX_FORMS:
        return core.try_lock(fd, 0, True)
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def reopen(fd: int, path: str) -> int | None:
    """Opens the same file again, to read and write, with none of the locks of `fd`.

    It returns None if the system can find the file only by `path`, and that no longer names it.
    """
    if LINUX_FORMS:
        return os.open(f"/proc/self/fd/{fd}", os.O_RDWR)
    with suppress(OSError):
        opened = os.open(path, os.O_RDWR)
        if os.path.sameopenfile(opened, fd):
            return opened
        os.close(opened)
    return None


def real_path(path: str | os.PathLike[str]) -> str:
    """Resolves links and, on macOS, gives folders the case that they are stored with.

    There `Data` and `data` are one folder, so their paths must compare equal.
    """
    real = folder = os.path.realpath(path)
    if command := getattr(fcntl, "F_GETPATH", None):
        while not os.path.isdir(folder):
            folder = os.path.dirname(folder)
        with suppress(OSError):
            fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            try:
                stored = fcntl.fcntl(fd, command, bytes(_MOST_PATH_BYTES)).partition(b"\0")[0]
            finally:
                os.close(fd)
            return os.path.normpath(
                os.path.join(os.fsdecode(stored), os.path.relpath(real, folder))
            )
    return real


def name_key(name: str) -> str:
    """Returns a key that is equal for any two names that the system may take for the same file."""
    return name if LINUX_FORMS else unicodedata.normalize("NFD", name.casefold())


# Pipes


def widen_pipe(fd: int) -> None:
    """Asks the system for a larger pipe buffer, so that the writer can get further ahead."""
    if LINUX_FORMS:
        with suppress(OSError):
            fcntl.fcntl(fd, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)


def wait_until_read(fd: int) -> None:
    """Waits until the reader of a pipe or socket has taken all that was written to it.

    Raises BrokenPipeError if the reader has left some of it unread.
    """
    is_pipe = stat.S_ISFIFO(os.fstat(fd).st_mode)

    def unread_bytes() -> int:
        count = array("i", [0])
        with suppress(OSError):  # macOS cannot tell for a socket.
            fcntl.ioctl(fd, termios.FIONREAD if is_pipe else termios.TIOCOUTQ, count)
        return count[0] or os.fstat(fd).st_size  # For a pipe, macOS gives it as the size.

    watch, milliseconds = select.poll(), 1
    watch.register(fd, select.POLLHUP)
    while unread_bytes() and not watch.poll(milliseconds):
        milliseconds = min(2 * milliseconds, 50)
    # A socket drops what is unread when its reader goes, and notes an error.
    was_reset = not is_pipe and any(events & select.POLLERR for _, events in watch.poll(0))
    if was_reset or unread_bytes():
        raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE))


def wait_for_input(fd: int, seconds: float | None = None) -> bool:
    """Waits until there is input or its end, and returns False if `seconds` pass first."""
    if not LINUX_FORMS:  # On macOS, poll does not work on a terminal.
        return bool(select.select([fd], [], [], seconds)[0])
    watch = select.poll()
    watch.register(fd, select.POLLIN)
    return bool(watch.poll(None if seconds is None else seconds * 1000))
