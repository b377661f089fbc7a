"""Threads that keep the order of their work, with a bounded amount of it in flight."""

import queue
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import FIRST_EXCEPTION, Executor, Future, ThreadPoolExecutor, wait
from contextlib import closing, suppress
from typing import Any, Self, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


# Fewer small items than this, such as digests, are not worth handing to another thread.
MANY_ITEMS = 1 << 14
_SIGNAL_SECONDS = 0.25


def _interruptibly(wait_for: Callable[..., Result]) -> Result:
    """For a wait that may never end. Python handles a signal that comes just as a wait begins only
    after that wait."""
    while True:
        with suppress(queue.Empty, TimeoutError):
            return wait_for(timeout=_SIGNAL_SECONDS)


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
    function: Callable[[Item], Result],
    items: Iterable[Item],
    pool: Executor,
    ahead: int,
    weigh: Callable[[Item], int] = lambda _: 1,
) -> Generator[list[Result], None, None]:
    """As `ordered_map`, but each result comes in a list with those after it that are ready too.
    An item counts towards `ahead` with its weight, so that fewer are held if they are large."""
    futures = queue.SimpleQueue[tuple[Future[Result], int] | None]()
    room, stopped = threading.Semaphore(ahead), threading.Event()
    taken: deque[tuple[Future[Result], int] | None] = deque()

    def feed() -> None:
        try:
            for item in items:
                weight = min(weigh(item), ahead)
                futures.put((pool.submit(function, item), weight))
                for _ in range(weight):
                    room.acquire()
                if stopped.is_set():
                    return
            futures.put(None)
        except BaseException as error:
            failed: Future[Result] = Future()
            failed.set_exception(error)
            futures.put((failed, 1))

    def take() -> tuple[Future[Result], int] | None:
        return taken.popleft() if taken else _interruptibly(futures.get)

    def next_has_succeeded() -> bool:
        if not taken and not futures.empty():
            taken.append(futures.get())
        return bool(taken and taken[0] and taken[0][0].done() and not taken[0][0].exception())

    # A daemon, since nothing can interrupt its read of a pipe.
    threading.Thread(target=feed, name="maybeset reader", daemon=True).start()
    group, group_weight = list[Result](), 0
    try:
        while pending := take():
            room.release(pending[1])
            group.append(pending[0].result())
            group_weight += pending[1]
            if group_weight >= ahead // 2 or not next_has_succeeded():
                del pending
                yield group
                group, group_weight = [], 0
    finally:
        stopped.set()
        room.release(ahead)
        while (taken or not futures.empty()) and (pending := take()):
            pending[0].cancel()


class Backlog:
    """Runs jobs in order on one thread. After a job fails, no later one runs."""

    def __init__(self, most: int, interrupt: Callable[[], None]) -> None:
        """On Ctrl-C, `interrupt` must end a job that might wait for ever."""
        self._most, self._interrupt = most, interrupt
        self._thread = ThreadPoolExecutor(1, "maybeset writer")
        self._waiting: deque[tuple[Future[None], int]] = deque()
        self._waiting_weight = 0
        self._error: BaseException | None = None

    def submit(self, job: Callable[[], object], weight: int = 1) -> None:
        """Waits until the unfinished jobs weigh `most` or less. Raises an earlier job's error."""
        self._waiting.append((self._thread.submit(self._run, job), min(weight, self._most)))
        self._waiting_weight += self._waiting[-1][1]
        self._wait(self._most)

    def _run(self, job: Callable[[], object]) -> None:
        try:
            if self._error is None:
                job()
        except BaseException as error:
            self._error = error

    def _wait(self, leaving: int) -> None:
        while self._waiting_weight > leaving:
            future, weight = self._waiting.popleft()
            self._waiting_weight -= weight
            _interruptibly(future.result)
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
