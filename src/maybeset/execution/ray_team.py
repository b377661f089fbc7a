"""Runs a worker on each node of a Ray cluster, as an actor."""

import gc
import math
import os
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

import maybeset
from maybeset.execution.peers import Peers
from maybeset.execution.ray_tasks import require_version
from maybeset.execution.team import Result, Team, Worker, WorkerLostError
from maybeset.storage import system

# One thread of an actor takes the driver's calls, and the others serve its peers.
_ACTOR_THREADS = 16
_CLOSING_SECONDS = 30
# An actor takes a second or two to start, so those of a finished run wait here for the next. The
# key is the ids of the Ray job and of the node.
_idle_actors: dict[tuple[str, str], list[Any]] = defaultdict(list)


class Node(NamedTuple):
    id: str
    threads: int
    """0 for a node that offers no CPUs, as a cluster's head often does."""


def usable_nodes(cores: int | None) -> list[Node]:
    """Returns this program's node, and then the other live ones that have CPUs. `cores` is the
    number of threads for all of them together; by default each uses its own CPUs."""
    here = ray.get_runtime_context().get_node_id()
    nodes = ray.nodes()  # type: ignore[no-untyped-call]
    cpus = {n["NodeID"]: int(n["Resources"].get("CPU", 0)) for n in nodes if n["Alive"]}
    ids = [here, *sorted(id for id in cpus if id != here and cpus[id])]
    total = sum(cpus[id] for id in ids)
    if not total:
        return [Node(here, cores or 1)]
    return [Node(id, math.ceil(cpus[id] * (cores or total) / total)) for id in ids]


class _RayPeers(Peers):
    def __init__(self, rank: int, owners: int, actors: Sequence[Any]) -> None:
        super().__init__(rank, len(actors), owners)
        self._actors, self._exchanges = actors, 0
        self._inbox: dict[int, dict[int, Any]] = defaultdict(dict)
        self._arrived, self._is_stopped = threading.Condition(), False

    def exchange(self, outgoing: Sequence[Any]) -> list[Any]:
        number = self._exchanges = self._exchanges + 1
        sent = [
            actor.deliver.remote(number, self.rank, message)
            for rank, (actor, message) in enumerate(zip(self._actors, outgoing, strict=True))
            if rank != self.rank
        ]
        self.deliver(number, self.rank, outgoing[self.rank])
        ray.get(sent)
        with self._arrived:
            self._arrived.wait_for(
                lambda: self._is_stopped or len(self._inbox[number]) == self.size
            )
            if self._is_stopped:
                raise InterruptedError
            received = self._inbox.pop(number)
        return [received[rank] for rank in range(self.size)]

    def deliver(self, number: int, sender: int, message: Any) -> None:
        with self._arrived:
            self._inbox[number][sender] = message
            self._arrived.notify()

    def stop(self) -> None:
        """Ends a wait for a peer that has failed."""
        with self._arrived:
            self._is_stopped = True
            self._arrived.notify()

    def start_call(self, rank: int, service: int, *arguments: Any) -> Callable[[], Any]:
        if rank == self.rank:
            return super().start_call(rank, service, *arguments)
        return partial(ray.get, self._actors[rank].serve.remote(service, *arguments))


@ray.remote
class _Actor:
    def __init__(self) -> None:
        # Ray would make each call on another thread, and each thread's heap keeps what it frees.
        self._stack, self._thread = ExitStack(), ThreadPoolExecutor(1, "maybeset main")
        self._peers, self._worker = _RayPeers(0, 1, ()), None

    def sees(self, version: str, paths: Sequence[str]) -> list[bool]:
        require_version(version)
        return list(map(os.path.exists, paths))

    def start(self, make: Callable[..., Any], rank: int, owners: int, actors: list[Any]) -> None:
        self._peers = _RayPeers(rank, owners, actors)
        self._worker = make(self._peers, self._stack)

    def call(self, method: Callable[..., Any], *arguments: Any) -> Any:
        return self._thread.submit(method, self._worker, *arguments).result()

    def deliver(self, number: int, sender: int, message: Any) -> None:
        self._peers.deliver(number, sender, message)

    def serve(self, service: int, *arguments: Any) -> Any:
        return self._peers.start_call(self._peers.rank, service, *arguments)()

    def close(self, has_failed: bool) -> None:
        self._peers.stop()
        self._thread.submit(self._close, has_failed).result()

    def _close(self, has_failed: bool) -> None:
        with suppress(InterruptedError), self._stack:
            if has_failed:
                raise InterruptedError
        self._peers, self._worker = _RayPeers(0, 1, ()), None
        gc.collect()  # A worker's parts refer to each other, and may hold gigabytes.
        system.release_freed_memory()


class RayTeam(Team[Worker]):
    """An actor on each node. They give up all that they hold when `stack` is closed."""

    def __init__(self, nodes: Sequence[Node], stack: ExitStack) -> None:
        self._nodes, self.size = list(nodes), len(nodes)
        job = ray.get_runtime_context().get_job_id()
        self._actors = [_actor_on(node.id, _idle_actors[job, node.id]) for node in nodes]
        self._homes = [
            (a, _idle_actors[job, n.id]) for a, n in zip(self._actors, nodes, strict=True)
        ]
        stack.push(self._close)

    def visibility(self, folders: Sequence[Path]) -> list[list[bool]]:
        """Tells for each node which of these folders of the driver's it sees too."""
        with ExitStack() as stack:
            marks = [folder / f".{os.urandom(8).hex()}.seen" for folder in folders]
            for mark in marks:
                mark.touch()
                stack.callback(mark.unlink)
            asked = maybeset.__version__, list(map(str, marks))
            return _results([actor.sees.remote(*asked) for actor in self._actors])

    def start(self, makers: Sequence[Callable[..., Worker]], are_owners: Sequence[bool]) -> None:
        """Each node makes its worker by calling its maker with its `Peers`, an `ExitStack`, and
        its number of threads. The first node must be an owner."""
        places = sorted(range(self.size), key=lambda at: not are_owners[at])
        self._actors, self.owners = [self._actors[at] for at in places], sum(are_owners)
        threads = [self._nodes[at].threads for at in places]
        self.readers = [rank for rank, count in enumerate(threads) if count]
        _results(
            [
                actor.start.remote(
                    partial(makers[at], threads=max(threads[rank], 1)),
                    rank,
                    self.owners,
                    self._actors,
                )
                for rank, (at, actor) in enumerate(zip(places, self._actors, strict=True))
            ]
        )

    def call_each(
        self, method: Callable[..., Result], arguments: dict[int, tuple[Any, ...]]
    ) -> list[Result]:
        calls = [self._actors[rank].call.remote(method, *own) for rank, own in arguments.items()]
        self.is_usable = False
        results = _results(calls)
        self.is_usable = True
        return results

    def _close(self, kind: object, error: BaseException | None, traceback: object) -> None:
        closing = [actor.close.remote(error is not None) for actor in self._actors]
        is_reusable = False
        try:
            with suppress(RayError):
                ray.get(
                    closing, timeout=1 if isinstance(error, KeyboardInterrupt) else _CLOSING_SECONDS
                )
                is_reusable = self.is_usable
        finally:
            for actor, idle in self._homes:
                (idle.append if is_reusable else ray.kill)(actor)


def _actor_on(node: str, idle: list[Any]) -> Any:
    with suppress(IndexError):
        return idle.pop()
    return _Actor.options(  # type: ignore[attr-defined]
        num_cpus=0,
        max_concurrency=_ACTOR_THREADS,
        scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=False),
    ).remote()


def _results(references: list[Any]) -> list[Any]:
    """Raises the first error as soon as it comes, since the others may wait for that worker."""
    results, waiting = {}, references
    with _own_errors():
        while waiting:
            (done,), waiting = ray.wait(waiting)
            results[done] = ray.get(done)
    return [results[reference] for reference in references]


@contextmanager
def _own_errors() -> Iterator[None]:
    """Raises a worker's error as if it had happened here."""
    try:
        yield
    except RayError as error:
        cause: BaseException = error
        while isinstance(cause, RayTaskError):
            cause = cause.cause
        if not isinstance(cause, RayError):
            raise cause from error
        raise WorkerLostError(f"Ray lost a worker: {' '.join(str(cause).split())}") from error
