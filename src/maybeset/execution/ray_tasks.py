"""Runs tasks on a Ray cluster. When a worker or a node dies, Ray runs its tasks again."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, NamedTuple, Self

import ray
from ray.exceptions import RayError, RayTaskError

import maybeset
from maybeset.errors import IncompatibleError, MaybesetError
from maybeset.execution.backend import Result

_RETRIES = 8
_SETTLE_SECONDS = 30
# Results travel in parcels of about this size, since each object costs Ray half a millisecond.
_PARCEL_BYTES, _PARCEL_RESULTS = 8 << 20, 1024


def _require_version(version: str) -> None:
    if version != maybeset.__version__:
        raise IncompatibleError(
            f"a node has maybeset {maybeset.__version__}, not {version}; install one on all"
        )


class _Parcel(NamedTuple):
    """Some of a task's results. Ray takes each parcel from whichever attempt sends it first, so
    where one ends may depend only on the results' sizes, which must not vary between attempts."""

    first: int
    """How many results came before these."""
    results: list[Any]
    is_last: bool = False


@ray.remote(max_retries=_RETRIES, num_returns="streaming")
def _generate(version: str, generator: Callable[..., Iterator[Any]], *arguments: Any) -> Any:
    _require_version(version)
    first, results, size_bytes = 0, list[Any](), 0
    try:
        for result in generator(*arguments):
            results.append(result)
            size_bytes += result.size_bytes
            if size_bytes >= _PARCEL_BYTES or len(results) >= _PARCEL_RESULTS:
                yield _Parcel(first, results)
                first, results, size_bytes = first + len(results), [], 0
    except Exception:
        if results:
            yield _Parcel(first, results)
        raise
    yield _Parcel(first, results, is_last=True)


@ray.remote(max_retries=_RETRIES, num_returns=2)
def _call(version: str, function: Callable[..., Any], *arguments: Any) -> Any:
    _require_version(version)
    return None, function(*arguments)


def fetched(references: Iterable[Any]) -> Iterator[Any]:
    """The results of `RayBackend.call`, in order, as they come."""
    return map(ray.get, references)


class _RayTask(Generic[Result]):
    def __init__(self, parcels: Any, unsettled: set[Any]) -> None:
        self._parcels, self._unsettled = parcels, unsettled
        self._next, self._taken, self._has_ended = None, 0, False
        unsettled.add(parcels.completed())

    def take(self) -> list[Result]:
        if self._has_ended:
            return []
        self._next = self._next or next(self._parcels, None)
        parcel: _Parcel | None = ray.get(self._next) if self._next else None
        # Ray drops a retry's error if it comes in the place of a parcel that was sent before.
        if parcel is None or parcel.first != self._taken:
            raise MaybesetError(
                "Ray lost a task, and its retry failed or gave other results; run the command again"
            )
        self._next = None  # Only now, so that an error is raised by every later call too.
        self._taken, self._has_ended = self._taken + len(parcel.results), parcel.is_last
        if self._has_ended:
            self._unsettled.remove(self._parcels.completed())
        return parcel.results

    def is_ready(self) -> bool:
        if self._has_ended or self._next:
            return True
        return bool(self._parcels.next_ready() or self._parcels.is_finished())


class RayBackend:
    """A `Backend`. When an error leaves its block, it waits a while for its tasks, and a task's
    own error is raised as if it had happened here."""

    shares_memory = False

    def __init__(self, cores: int) -> None:
        self.slots = cores
        self._unsettled: set[Any] = set()
        """For each task that may be at work, an empty result by which to await it without holding
        its others. Ray keeps a task's arguments for as long as that is held."""

    def share(self, value: Any) -> Any:
        return ray.put(value)

    def start(
        self, generator: Callable[..., Iterator[Result]], *arguments: Any
    ) -> _RayTask[Result]:
        return _RayTask(_submit(_generate, generator, arguments), self._unsettled)

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Starts a task with one result. What this returns may be an argument of other tasks."""
        end, result = _submit(_call, function, arguments)
        self._unsettled.add(end)
        return result

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        # No `ray.cancel`: racing with a task's end, it can abort this process (Ray 2.61).
        if isinstance(error, Exception) and (ends := list(self._unsettled)):
            ray.wait(ends, num_returns=len(ends), timeout=_SETTLE_SECONDS)
        if isinstance(error, RayTaskError) and not isinstance(error.cause, RayError):
            raise error.cause from error
        if isinstance(error, RayError):
            cause = " ".join(str(getattr(error, "cause", error)).split())
            raise MaybesetError(f"Ray could not finish a task: {cause}") from error


def _submit(remote: Any, function: Callable[..., Any], arguments: Iterable[Any]) -> Any:
    name = f"maybeset.{function.__name__.lstrip('_')}"
    return remote.options(name=name).remote(maybeset.__version__, function, *arguments)
