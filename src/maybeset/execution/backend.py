"""The contract between the sharded engine and whatever runs its tasks."""

from collections.abc import Callable, Iterator
from typing import Any, Literal, Protocol, TypeAlias, TypeVar

from maybeset.arguments import one_of

EngineName: TypeAlias = Literal["local", "ray"]


def uses_ray(engine: EngineName, ray_address: str | None) -> bool:
    """Checks the two options that every command which can run on Ray has."""
    one_of("engine", engine, EngineName)
    if ray_address is not None and engine != "ray":
        raise ValueError("--ray-address is for --engine ray; give both")
    return engine == "ray"


class Weighed(Protocol):
    """What a task yields. It can be pickled."""

    @property
    def size_bytes(self) -> int:
        """The memory that it holds, roughly."""


Result = TypeVar("Result", bound=Weighed)


class Task(Protocol[Result]):
    """What a generator yields elsewhere, in order. The generator never waits for its reader."""

    def take(self) -> list[Result]:
        """Waits for some more results; none means the end. Raises the task's error in its turn."""

    def is_ready(self) -> bool:
        """Whether `take` would not wait."""


class Backend(Protocol):
    slots: int
    """How many tasks run at once."""
    shares_memory: bool
    """Tasks run in this process, each just once, and nothing needs to be pickled."""

    def share(self, value: Any) -> Any:
        """What to pass to tasks in place of an argument that many of them get."""

    def start(self, generator: Callable[..., Iterator[Result]], *arguments: Any) -> Task[Result]:
        """Tasks begin in the order in which they were started."""
