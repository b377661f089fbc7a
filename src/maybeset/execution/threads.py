"""Threads that keep the order of their work, with a bounded amount of it in flight."""

import queue
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Self, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def ordered_map(
    function: Callable[[Item], Result], items: Iterable[Item], pool: Executor, ahead: int
) -> Generator[Result, None, None]:
    """Like `map`, with up to `ahead` calls at work on `pool`. Close it to stop early.

    `items` is read on a thread of its own, so results come out while a pipe stalls. An error in
    `items` or `function` is raised in its turn.
    """
    futures: queue.Queue[Future[Result] | None] = queue.Queue(ahead)
    stopped = threading.Event()

    def feed() -> None:
        try:
            for item in items:
                futures.put(pool.submit(function, item))
                if stopped.is_set():
                    return
            futures.put(None)
        except BaseException as error:
            failed: Future[Result] = Future()
            failed.set_exception(error)
            futures.put(failed)

    # A daemon, since nothing can interrupt its read of a pipe.
    threading.Thread(target=feed, name="maybeset reader", daemon=True).start()
    try:
        while future := futures.get():
            yield future.result()
    finally:
        stopped.set()
        with suppress(queue.Empty):
            while future := futures.get_nowait():
                future.cancel()


class Backlog:
    """Runs jobs in order on one thread. After a job fails, no later one runs."""

    def __init__(self, most: int, interrupt: Callable[[], None]) -> None:
        """On Ctrl-C, `interrupt` must end a job that might wait for ever."""
        self._most, self._interrupt = most, interrupt
        self._thread = ThreadPoolExecutor(1, "maybeset writer")
        self._waiting: deque[Future[None]] = deque()
        self._error: BaseException | None = None

    def submit(self, job: Callable[[], object]) -> None:
        """Raises the error of an earlier job, if there was one."""
        self._waiting.append(self._thread.submit(self._run, job))
        self._wait(self._most)

    def _run(self, job: Callable[[], object]) -> None:
        try:
            if self._error is None:
                job()
        except BaseException as error:
            self._error = error

    def _wait(self, leaving: int) -> None:
        while len(self._waiting) > leaving:
            self._waiting.popleft().result()
        if self._error is not None:
            raise self._error

    def drain(self) -> None:
        self._wait(0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        """Drops the jobs that have not begun."""
        try:
            self._thread.shutdown(not isinstance(error, KeyboardInterrupt), cancel_futures=True)
        finally:
            self._interrupt()
            self._thread.shutdown()
