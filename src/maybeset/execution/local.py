"""Runs tasks on this machine's threads. Results that outgrow their memory wait on disk."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any, Generic, Self

from maybeset.execution.backend import Result
from maybeset.execution.spool import Spool

# A reader is woken for this much at a time, since each turn costs it some work of its own.
_TAKE_BYTES, _TAKE_RESULTS = 16 << 20, 1024


class ThreadBackend:
    """A `Backend`. On leaving it, tasks stop at their next result, and are waited for."""

    shares_memory = True

    def __init__(self, workers: int, folder: Path, task_bytes: int) -> None:
        """Past `task_bytes`, the results of a task go to a nameless file in `folder`."""
        self.slots, self._folder, self._task_bytes = workers, folder, task_bytes
        self._pool = ThreadPoolExecutor(workers, "maybeset worker")
        self._stopped = threading.Event()

    def share(self, value: Any) -> Any:
        return value

    def start(
        self, generator: Callable[..., Iterator[Result]], *arguments: Any
    ) -> "_ThreadTask[Result]":
        task = _ThreadTask[Result](Spool(self._folder), self._task_bytes)
        self._pool.submit(task.run, generator(*arguments), self._stopped)
        return task

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._stopped.set()
        self._pool.shutdown(cancel_futures=True)


class _ThreadTask(Generic[Result]):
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
        plenty = self._waiting_bytes >= _TAKE_BYTES or len(self._waiting) >= _TAKE_RESULTS
        return self._ended or plenty

    def take(self) -> list[Result]:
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
