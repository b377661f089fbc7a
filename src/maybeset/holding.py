"""A native structure's lock, held across Python code."""

from collections.abc import Callable
from functools import partial
from operator import call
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

    # `__exit__` is a C call: Ctrl-C could stop a Python function before it lets go.
    __slots__ = "__exit__", "_take"

    def __init__(self, owner: Guarded, entered: Callable[[], T], *, write: bool) -> None:
        self._take = partial(owner._hold, write, entered)
        self.__exit__ = partial(owner._let_go, write)  # type: ignore[method-assign]

    def __enter__(self) -> T:
        # This is no C call, since Python 3.14 looks for Ctrl-C after one, before the block opens.
        taken: list[T] = []
        try:
            # One call into C takes the lock and notes it, so nothing comes between the two.
            taken.extend(map(call, [self._take]))
        except BaseException:
            if taken:
                self.__exit__(None, None, None)
            raise
        return taken[0]

    if TYPE_CHECKING:

        def __exit__(self, *error: object) -> None: ...
