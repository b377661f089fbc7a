"""How the workers of one run talk to each other.

A run has one worker on each machine. A *collective* method must be called by all workers, in the
same order, whether or not they have anything to send; it returns once all have called it.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
import numpy.typing as npt

Array: TypeAlias = npt.NDArray[Any]
Item = TypeVar("Item")
Answer = TypeVar("Answer")


class Peers:
    """One worker's link to the others. This class is for a worker that has none, and a subclass
    for Ray replaces its two ways to send: `exchange` and `start_call`.

    Attributes:
        rank: This worker's number, from 0. Worker 0 is on the driver's machine.
        size: The number of workers.
        owners: The number of workers that store anything. They have the lowest ranks.
        order: The ranks, sorted by where the documents that they now hold stand in the input.
    """

    def __init__(self, rank: int = 0, size: int = 1, owners: int = 1) -> None:
        self.rank, self.size, self.owners = rank, size, owners
        self.order: Sequence[int] = range(size)
        self._services: list[Callable[..., Any]] = []

    def exchange(self, outgoing: Sequence[Any]) -> list[Any]:
        """Collective: sends `outgoing[r]` to worker `r`, and returns what each has sent here."""
        return list(outgoing)

    def start_call(self, rank: int, service: int, *arguments: Any) -> Callable[[], Any]:
        """Calls a service of that worker, at any time and from any thread. The function that this
        returns waits for the result."""
        return lambda: self._services[service](*arguments)

    def register(self, function: Callable[..., Any]) -> int:
        """Collective: offers a function to the other workers, and returns its service number."""
        self._services.append(function)
        self.wait_for_all()
        return len(self._services) - 1

    def drop_services(self) -> None:
        """Their objects refer back to this one. Without this call they would hold their memory and
        their mapped files, deleted ones too, until the next garbage collection."""
        self._services.clear()

    def owns(self, shard: int) -> bool:
        return shard % self.owners == self.rank

    def wait_for_all(self) -> None:
        """Collective: returns once every worker has called it."""
        self.exchange([None] * self.size)

    def share(self, value: Item) -> list[Item]:
        """Collective: returns every worker's value, in `order`."""
        values = self.exchange([value] * self.size)
        return [values[rank] for rank in self.order]

    def count_before(self, count: int) -> tuple[int, int]:
        """Collective: returns the sum of the counts that come before this one, and that of all."""
        counts = self.share(count)
        return sum(counts[: self.order.index(self.rank)]), sum(counts)

    def turns(self, count: int, most: int) -> Iterator[slice]:
        """Collective: divides each worker's `count` items into turns of at most `most`.

        No item comes in an earlier turn than one that precedes it in `order`. So all workers act
        in one turn if none has too many, and otherwise some get an empty slice.
        """
        left, place, start = self.share(count), self.order.index(self.rank), 0
        while any(left):
            taken = [0] * self.size
            for at, own in enumerate(left):
                taken[at], left[at] = min(own, most), max(own - most, 0)
                if left[at]:
                    break
            yield slice(start, start := start + taken[place])

    def serve(
        self, requests: Sequence[Item], function: Callable[[list[Item]], Sequence[Answer]]
    ) -> list[Answer]:
        """Collective: sends `requests[r]` to worker `r`, and returns those workers' answers.

        There may be fewer requests than workers, but all must give equally many. Each worker that
        is asked calls `function` once, with all workers' requests in `order`.
        """
        incoming = self.exchange([*requests, *[None] * (self.size - len(requests))])
        outgoing: list[Any] = [None] * self.size
        if self.rank < len(requests):
            answers = function([incoming[rank] for rank in self.order])
            for rank, answer in zip(self.order, answers, strict=True):
                outgoing[rank] = answer
        return self.exchange(outgoing)[: len(requests)]

    def on_first(
        self, items: Sequence[Item], function: Callable[[list[Item]], Sequence[Answer]]
    ) -> Sequence[Answer]:
        """Collective: worker 0 calls `function` with all workers' items in `order`, and each gets
        the results for its own."""

        def for_all(groups: list[Sequence[Item]]) -> list[list[Answer]]:
            results = iter(function([item for group in groups for item in group]))
            return [[next(results) for _ in group] for group in groups]

        return self.serve([items], for_all)[0]

    def send_rows(
        self,
        shards: Array,
        columns: Sequence[Array],
        function: Callable[..., Sequence[Array] | None],
    ) -> Array:
        """Collective: sends each row of the columns to the owner of its shard, and returns the
        owners' answer for each row.

        An owner calls `function` with a list of arrays for each column, one array from each
        worker in `order`. It returns a like list of answers, or None if no answer is needed.
        """

        def answer(requests: list[list[Array]]) -> Sequence[Array | None]:
            return function(*map(list, zip(*requests, strict=True))) or [None] * len(requests)

        order, requests = self._by_owner(shards, columns)
        answers = self.serve(requests, answer)
        return np.empty(0) if answers[0] is None else _in_original_order(order, answers)

    def ask_rows(self, service: int, shards: Array, *columns: Array) -> Array:
        """As `send_rows`, but at any time and from any thread. The service takes one array for
        each column, and returns one."""
        order, requests = self._by_owner(shards, columns)
        asked = [rank for rank, request in enumerate(requests) if len(request[0])] or [0]
        calls = [self.start_call(rank, service, *requests[rank]) for rank in asked]
        return _in_original_order(order, [call() for call in calls])

    def _by_owner(
        self, shards: Array, columns: Sequence[Array]
    ) -> tuple[Array | None, list[list[Array]]]:
        if self.owners == 1:
            return None, [list(columns)]
        ranks = (shards % self.owners).astype(np.uint16)
        order = np.argsort(ranks, kind="stable")
        ends = np.bincount(ranks, minlength=self.owners).cumsum()[:-1]
        split = [np.split(column.take(order, axis=0), ends) for column in columns]
        return order, list(map(list, zip(*split, strict=True)))


def _in_original_order(order: Array | None, answers: Sequence[Any]) -> Array:
    joined: Array = answers[0] if order is None else np.concatenate(answers)
    if order is not None:
        joined[order] = joined.copy()
    return joined
