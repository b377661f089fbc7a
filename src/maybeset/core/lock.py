"""A context manager that holds a native structure's lock while Python code runs."""

from collections.abc import Callable
from functools import partial
from operator import call
from typing import TYPE_CHECKING, Generic, Protocol, TypeVar

T = TypeVar("T")


class Guarded(Protocol):
    """A native object with a reader-writer lock; see native/binding/guard.hpp."""

    def _hold(self, write: bool, entered: Callable[[], T], /) -> T: ...
    def _let_go(self, write: bool, kind: object, error: object, traceback: object, /) -> None: ...


class Hold(Generic[T]):
    """Takes the owner's lock for a `with` block, whose value is the result of `entered()`.

    The lock is not re-entrant. A use of the structure that would wait for its own thread, as from a
    signal handler, raises RuntimeError.
    """

    # `__exit__` is a C call, because Ctrl-C could stop a Python function before it unlocks.
    __slots__ = "__exit__", "_take"

    def __init__(self, owner: Guarded, entered: Callable[[], T], *, write: bool) -> None:
        self._take = partial(owner._hold, write, entered)
        self.__exit__ = partial(owner._let_go, write)  # type: ignore[method-assign]

    def __enter__(self) -> T:
        # `__enter__` cannot be a C call too: Python 3.14 checks for Ctrl-C after such a call and
        # before the block begins, which would leave the lock held.
        taken: list[T] = []
        try:
            # One C call takes the lock and fills `taken`, so Ctrl-C cannot come between the two.
            taken.extend(map(call, [self._take]))
        except BaseException:
            if taken:
                self.__exit__(None, None, None)
            raise
        return taken[0]

    if TYPE_CHECKING:

        def __exit__(self, *error: object) -> None: ...
