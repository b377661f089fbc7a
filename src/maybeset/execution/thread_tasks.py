"""Runs tasks on this machine's threads. Results that outgrow their memory wait on disk."""

import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any, Generic, Protocol, Self, TypeVar

from maybeset.execution.spool import Spool

# A reader is woken for this much at a time, since each turn costs it some work of its own.
_TAKE_BYTES, _TAKE_RESULTS = 16 << 20, 1024


class Weighed(Protocol):
    """What a task yields. It can be pickled."""

    @property
    def size_bytes(self) -> int:
        """The memory that it holds, roughly."""


Result = TypeVar("Result", bound=Weighed)


class ThreadTasks:
    """Runs generators on a pool of threads, in the order in which they were started. On leaving it,
    they stop at their next result, and are waited for."""

    def __init__(self, threads: int, folder: Path, task_bytes: int) -> None:
        """Past `task_bytes`, the results of a task go to a nameless file in `folder`."""
        self._folder, self._task_bytes = folder, task_bytes
        self._pool = ThreadPoolExecutor(threads, "maybeset worker")
        self._stopped = threading.Event()

    def start(self, results: Iterator[Result]) -> "ThreadTask[Result]":
        task = ThreadTask[Result](Spool(self._folder), self._task_bytes)
        self._pool.submit(task.run, results, self._stopped)
        return task

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._stopped.set()
        self._pool.shutdown(cancel_futures=True)


class ThreadTask(Generic[Result]):
    """What a generator yields on another thread. The generator never waits for its reader."""

    def __init__(self, spool: Spool, most_bytes: int) -> None:
        self._spool, self._most_bytes = spool, most_bytes
        self._changed = threading.Condition()
        self._waiting: deque[tuple[Result, int]] = deque()
        self._waiting_bytes = 0
        self._ended = False
        self._error: BaseException | None = None

    def run(self, results: Any, stopped: threading.Event) -> None:
        try:
            with closing(results), closing(self._spool):
                for result in results:
                    self._put(result, result.size_bytes)
                    if stopped.is_set():
                        raise InterruptedError
        except BaseException as error:
            self._error = error
        with self._changed:
            self._ended = True
            self._changed.notify()

    def _put(self, result: Result, size_bytes: int) -> None:
        if size_bytes and self._waiting_bytes + size_bytes > self._most_bytes:
            result = self._spool.park(result)
        with self._changed:
            self._waiting.append((result, size_bytes))
            self._waiting_bytes += size_bytes
            if self.is_ready():
                self._changed.notify()

    def is_ready(self) -> bool:
        """Whether `take` would not wait."""
        plenty = self._waiting_bytes >= _TAKE_BYTES or len(self._waiting) >= _TAKE_RESULTS
        return self._ended or plenty

    def take(self) -> list[Result]:
        """Waits for some more results; none means the end. Raises the task's error in its turn."""
        with self._changed:
            self._changed.wait_for(self.is_ready)
            taken, before = [], self._waiting_bytes
            while self._waiting and before - self._waiting_bytes < _TAKE_BYTES:
                result, size_bytes = self._waiting.popleft()
                taken.append(result)
                self._waiting_bytes -= size_bytes
        if not taken and self._error:
            raise self._error
        return taken
