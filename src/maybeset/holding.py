"""A native structure's lock, held across Python code."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Generic, Protocol, TypeVar

T = TypeVar("T")


class Guarded(Protocol):
    def _hold(self, write: bool, entered: Callable[[], T], /) -> T: ...
    def _let_go(self, write: bool, kind: object, error: object, traceback: object, /) -> None: ...


class Hold(Generic[T]):
    """`with` takes the lock, calls `entered` and gives its result.

    It is not re-entrant: a use of the structure that would wait for its own thread, as from a
    signal handler, raises RuntimeError.
    """

    # Both are C calls. Ctrl-C could stop a Python function with the lock taken and no block open.
    __slots__ = "__enter__", "__exit__"

    def __init__(self, owner: Guarded, entered: Callable[[], T], *, write: bool) -> None:
        self.__enter__ = partial(owner._hold, write, entered)  # type: ignore[method-assign]
        self.__exit__ = partial(owner._let_go, write)  # type: ignore[method-assign]

    if TYPE_CHECKING:

        def __enter__(self) -> T: ...
        def __exit__(self, *error: object) -> None: ...
