"""Runs tasks on a Ray cluster. When a worker or a node dies, Ray runs its tasks again."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, Self

import ray
from ray.exceptions import RayError, RayTaskError

import maybeset
from maybeset.errors import IncompatibleError, MaybesetError
from maybeset.execution.backend import Result

_RETRIES = 8
_SETTLE_SECONDS = 30
# Results travel in lists of about this size, since each object costs Ray half a millisecond.
_LIST_BYTES, _LIST_RESULTS = 8 << 20, 1024


def _require_version(version: str) -> None:
    if version != maybeset.__version__:
        raise IncompatibleError(
            f"a node has maybeset {maybeset.__version__}, not {version}; install one on all"
        )


@ray.remote(max_retries=_RETRIES, num_returns="streaming")
def _generate(version: str, generator: Callable[..., Iterator[Any]], *arguments: Any) -> Any:
    _require_version(version)
    results, size_bytes = [], 0
    try:
        for result in generator(*arguments):
            results.append(result)
            size_bytes += result.size_bytes
            if size_bytes >= _LIST_BYTES or len(results) >= _LIST_RESULTS:
                yield results
                results, size_bytes = [], 0
    except Exception:
        if results:
            yield results
        raise
    if results:
        yield results


@ray.remote(max_retries=_RETRIES, num_returns=2)
def _call(version: str, function: Callable[..., Any], *arguments: Any) -> Any:
    _require_version(version)
    return None, function(*arguments)


def fetched(references: Iterable[Any]) -> Iterator[Any]:
    """The results of `RayBackend.call`, in order, as they come."""
    return map(ray.get, references)


class _RayTask(Generic[Result]):
    def __init__(self, lists: Any) -> None:
        self._lists, self._next = lists, None

    def take(self) -> list[Result]:
        self._next = self._next or next(self._lists, None)
        results = ray.get(self._next) if self._next else []
        self._next = None  # Only now, so that an error is raised by every later call too.
        return results

    def is_ready(self) -> bool:
        return bool(self._lists.next_ready())


class RayBackend:
    """A `Backend`. When an error leaves its block, it waits a while for its tasks, and a task's
    own error is raised as if it had happened here."""

    shares_memory = False

    def __init__(self, cores: int) -> None:
        self.slots = cores
        self._ends: list[Any] = []
        """For each task, an empty result by which to await it without holding its others."""

    def share(self, value: Any) -> Any:
        return ray.put(value)

    def start(
        self, generator: Callable[..., Iterator[Result]], *arguments: Any
    ) -> _RayTask[Result]:
        lists: Any = _submit(_generate, generator, arguments)
        self._ends.append(lists.completed())
        return _RayTask(lists)

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Starts a task with one result. What this returns may be an argument of other tasks."""
        end, result = _submit(_call, function, arguments)
        self._ends.append(end)
        return result

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        # No `ray.cancel`: racing with a task's end, it can abort this process (Ray 2.61).
        if isinstance(error, Exception) and self._ends:
            ray.wait(self._ends, num_returns=len(self._ends), timeout=_SETTLE_SECONDS)
        if isinstance(error, RayTaskError) and not isinstance(error.cause, RayError):
            raise error.cause from error
        if isinstance(error, RayError):
            cause = " ".join(str(getattr(error, "cause", error)).split())
            raise MaybesetError(f"Ray could not finish a task: {cause}") from error


def _submit(remote: Any, function: Callable[..., Any], arguments: Iterable[Any]) -> Any:
    name = f"maybeset.{function.__name__.lstrip('_')}"
    return remote.options(name=name).remote(maybeset.__version__, function, *arguments)
