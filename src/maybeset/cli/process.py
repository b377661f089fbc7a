"""Prepares the process's signals, standard streams and libraries for a command."""

import io
import math
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from typing import Any

from maybeset.records.streams import InputStream, OutputStream
from maybeset.storage import system

_SAME_REQUEST_SECONDS = 5
_NUDGE_SECONDS = 0.1
_STACK_BYTES = 2 << 20


class Stopped(KeyboardInterrupt):
    """Raised for SIGTERM or SIGHUP, so that a command removes its temporary files as for Ctrl-C."""

    def __init__(self, number: int) -> None:
        self.number = number


def stop_on_signals() -> None:
    stopped_at = -math.inf

    def stop(number: int, frame: object) -> None:
        # A closing terminal sends SIGHUP twice, and systemd may send both signals. The second
        # would cut the cleaning short.
        nonlocal stopped_at
        if time.monotonic() - stopped_at > _SAME_REQUEST_SECONDS:
            stopped_at = time.monotonic()
            raise Stopped(number)

    signal.signal(signal.SIGTERM, stop)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup ignores it.
        signal.signal(signal.SIGHUP, stop)


def wake_on_signals() -> None:
    """Makes sure that a signal's handler runs, even if the main thread waits for a stalled pipe.

    Python runs handlers on the main thread, and a signal interrupts only a wait that has begun. A
    signal that comes just before, or to another thread, would go unhandled. So a watcher thread
    then sends SIGURG, which has no other use here, until the main thread has handled it.
    """
    answered = True

    def answer(number: int, frame: object) -> None:
        nonlocal answered
        answered = True

    def watch(main_thread: int) -> None:
        nonlocal answered
        while True:
            answered = os.read(arrivals, 1)[0] == signal.SIGURG
            while not answered:
                time.sleep(_NUDGE_SECONDS)
                signal.pthread_kill(main_thread, signal.SIGURG)

    arrivals, wakeup = os.pipe()
    os.set_blocking(wakeup, False)
    signal.signal(signal.SIGURG, answer)
    signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
    watcher = threading.Thread(
        target=watch, args=[threading.get_ident()], name="maybeset signals", daemon=True
    )
    usual_stack_bytes = threading.stack_size(_STACK_BYTES)
    with suppress(RuntimeError):  # A command that needs no thread runs where none can start.
        watcher.start()
    threading.stack_size(usual_stack_bytes)


class _ErrorOutput(OutputStream):
    """Standard error, where a failed write changes neither the work nor the exit status."""

    def write(self, data: Any) -> int:
        with suppress(OSError):
            super().write(data)
        return memoryview(data).nbytes


def prepare_streams() -> None:
    """Replaces the three streams of `sys` by ones that block, even on non-blocking descriptors.

    Reading a closed input or writing a closed output then raises OSError, and no file that is
    opened later can get their descriptors.
    """
    for fd, name, flags in (
        (0, "stdin", os.O_WRONLY),
        (1, "stdout", os.O_RDONLY),
        (2, "stderr", os.O_WRONLY),
    ):
        if getattr(sys, name) is None:
            _point_at_nothing(fd, flags)
            setattr(sys, name, open(fd, encoding="utf-8", closefd=False))  # noqa: SIM115
    sys.stdin = _as_text(io.BufferedReader(InputStream()), sys.stdin, by_line=False)
    sys.stdout = _as_text(io.BufferedWriter(OutputStream()), sys.stdout, by_line=os.isatty(1))
    sys.stderr = _as_text(
        io.BufferedWriter(_ErrorOutput(2, "standard error")), sys.stderr, by_line=True
    )
    sys.stderr.reconfigure(errors="backslashreplace")


def _as_text(stream: Any, old: Any, *, by_line: bool) -> io.TextIOWrapper:
    return io.TextIOWrapper(stream, old.encoding, old.errors, line_buffering=by_line)


def _point_at_nothing(fd: int, flags: int) -> None:
    if (opened := os.open(os.devnull, flags)) != fd:
        os.dup2(opened, fd)
        os.close(opened)
    os.set_inheritable(fd, True)


def drop_output() -> None:
    """Points standard output at /dev/null, so that the flush at exit neither fails nor blocks."""
    _point_at_nothing(1, os.O_WRONLY)


def fit_libraries_to_limits() -> None:
    """Fits Arrow and OpenMP to the process's limits, since their defaults assume the whole machine.

    Call it before Arrow is imported, which is when Arrow reads these settings.
    """
    if (cores := system.usable_cores()) < (os.cpu_count() or 1):
        os.environ.setdefault("OMP_NUM_THREADS", str(cores))
    # Arrow's own allocator reserves 1 GiB of addresses, and keeps much of what each thread frees.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    if system.address_space_is_capped():
        system.spare_address_space()
        threading.stack_size(_STACK_BYTES)
