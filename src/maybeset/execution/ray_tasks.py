"""Runs tasks on a Ray cluster. When a worker or a node dies, Ray runs its tasks again."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

import ray
from ray.exceptions import RayError, RayTaskError

import maybeset
from maybeset.errors import IncompatibleError, MaybesetError

_RETRIES = 8
_SETTLE_SECONDS = 30


def require_version(version: str) -> None:
    if version != maybeset.__version__:
        raise IncompatibleError(
            f"a node has maybeset {maybeset.__version__}, not {version}; install one on all"
        )


@ray.remote(max_retries=_RETRIES, num_returns=2)
def _call(version: str, function: Callable[..., Any], *arguments: Any) -> Any:
    require_version(version)
    return None, function(*arguments)


def fetched(references: Iterable[Any]) -> Iterator[Any]:
    """The results of `RayBackend.call`, in order, as they come."""
    return map(ray.get, references)


class RayBackend:
    """Starts tasks. When an error leaves its block, it waits a while for its tasks, and a task's
    own error is raised as if it had happened here."""

    def __init__(self, cores: int) -> None:
        self.slots = cores
        self._unsettled: set[Any] = set()
        """For each task that may be at work, an empty result by which to await it without holding
        its others. Ray keeps a task's arguments for as long as that is held."""

    def share(self, value: Any) -> Any:
        """Returns what to pass to tasks in place of an argument that many of them get."""
        return ray.put(value)

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Starts a task with one result. What this returns may be an argument of other tasks."""
        named = _call.options(name=f"maybeset.{function.__name__.lstrip('_')}")
        end, result = named.remote(maybeset.__version__, function, *arguments)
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
