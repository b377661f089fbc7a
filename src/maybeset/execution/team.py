"""How a driver calls its workers."""

from collections.abc import Callable, Sequence
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from maybeset.errors import MaybesetError

Worker = TypeVar("Worker")
Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")


class WorkerLostError(MaybesetError):
    """A worker or its node has died. The run can go on from its last checkpoint."""


class Team(Generic[Worker]):
    """The workers of a run. This class has one, in this process; `RayTeam` has one on each node.

    Attributes:
        size: The number of workers.
        owners: The number of workers that store anything. They have the lowest ranks.
        readers: The ranks of the workers that read and write files.
        is_usable: False once a call has failed in a way that may have left workers waiting.
    """

    size, owners, is_usable = 1, 1, True
    readers: Sequence[int] = (0,)

    def __init__(self, worker: Worker) -> None:
        self._worker = worker

    def call_each(
        self, method: Callable[..., Result], arguments: dict[int, tuple[Any, ...]]
    ) -> list[Result]:
        """Calls a method of the workers with those ranks at once, and returns their results."""
        return [method(self._worker, *own) for own in arguments.values()]

    def call_all(
        self,
        method: Callable[Concatenate[Worker, Arguments], Result],
        *arguments: Arguments.args,
        **_: Arguments.kwargs,
    ) -> list[Result]:
        """As `call_each`, for all workers and with the same arguments."""
        return self.call_each(method, dict.fromkeys(range(self.size), arguments))
