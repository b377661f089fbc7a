"""Threads that keep the order of their work, with a bounded amount of it in flight."""

import queue
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import FIRST_EXCEPTION, Executor, Future, ThreadPoolExecutor, wait
from contextlib import closing, suppress
from typing import Any, Self, TypeVar, cast

Item = TypeVar("Item")
Result = TypeVar("Result")


# Fewer small items than this, such as digests, are not worth handing to another thread.
MANY_ITEMS = 1 << 14


class Crew:
    """Threads that share one caller's work while it waits. A crew of one is the caller itself."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._pool = ThreadPoolExecutor(size, "maybeset crew") if size > 1 else None

    def for_items(self, count: int) -> "Crew":
        """The crew to use for that many small items in all."""
        return self if count >= MANY_ITEMS else ALONE

    def map(self, function: Callable[..., Result], *columns: Iterable[Any]) -> list[Result]:
        """Like `map`. When it returns or raises, no call is at work any more."""
        waiting = deque(enumerate(zip(*columns, strict=True)))
        if not self._pool or len(waiting) < 2:
            return [function(*arguments) for _, arguments in waiting]
        results: list[Any] = [None] * len(waiting)

        def work() -> None:
            while True:
                try:
                    at, arguments = waiting.popleft()
                except IndexError:
                    return
                results[at] = function(*arguments)

        shifts: list[Future[None]] = []
        try:
            shifts += (self._pool.submit(work) for _ in range(min(self.size, len(waiting))))
            wait(shifts, return_when=FIRST_EXCEPTION)
        finally:
            waiting.clear()
            wait(shifts)
        for shift in shifts:
            shift.result()
        return results

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown()


ALONE = Crew(1)


def ordered_map(
    function: Callable[[Item], Result], items: Iterable[Item], pool: Executor, ahead: int
) -> Generator[Result, None, None]:
    """Like `map`, with up to `ahead` calls at work on `pool`. Close it to stop early.

    `items` is read on a thread of its own, so results come out while a pipe stalls. An error in
    `items` or `function` is raised in its turn.
    """
    with closing(ordered_groups(function, items, pool, ahead)) as groups:
        for group in groups:
            while group:
                yield group.pop(0)


def ordered_groups(
    function: Callable[[Item], Result], items: Iterable[Item], pool: Executor, ahead: int
) -> Generator[list[Result], None, None]:
    """As `ordered_map`, but each result comes in a list with those after it that are ready too."""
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
            group = [future.result()]
            while len(group) < ahead // 2 and futures.queue and _has_succeeded(futures.queue[0]):
                group.append(cast("Future[Result]", futures.get()).result())
            yield group
    finally:
        stopped.set()
        with suppress(queue.Empty):
            while future := futures.get_nowait():
                future.cancel()


def _has_succeeded(future: Future[Any] | None) -> bool:
    return future is not None and future.done() and not future.exception()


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
