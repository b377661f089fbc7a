"""Makes a fork wait until no thread is halfway through a change, so the child gets whole sets."""

import os
import threading
import weakref
from contextlib import suppress
from typing import Protocol

from maybeset.core.lock import Hold


class Forkable(Protocol):
    def _exclusive(self) -> Hold[None]: ...
    def _leave_to_parent(self) -> None: ...


_sets: "weakref.WeakSet[Forkable]" = weakref.WeakSet()
# One thread at a time registers a set or forks.
_turn = threading.RLock()
_holds: list[Hold[None]] = []


def guard_forks(seen: Forkable) -> None:
    with _turn:
        _sets.add(seen)


def _hold_sets() -> None:
    _turn.acquire()
    for seen in list(_sets):
        # A signal handler may fork in the middle of its own thread's change.
        with suppress(RuntimeError):
            (hold := seen._exclusive()).__enter__()
            _holds.append(hold)


def _let_go() -> None:
    while _holds:
        _holds.pop().__exit__(None, None, None)
    _turn.release()


def _leave_sets_to_parent() -> None:
    _let_go()
    for seen in list(_sets):
        seen._leave_to_parent()


os.register_at_fork(
    before=_hold_sets, after_in_parent=_let_go, after_in_child=_leave_sets_to_parent
)
