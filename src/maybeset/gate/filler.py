"""Reads a store's keys into a gate's filter: at the start, and whenever it is incomplete again."""

import threading
from collections.abc import AsyncIterable, Callable
from time import monotonic
from typing import Any

from maybeset.errors import FilterFullError
from maybeset.gate import rows
from maybeset.gate.bridging import AsynchronousError, waited, with_running_loop
from maybeset.gate.screen import Screen, log

# A refill starts this long after the loss is noticed, so that writes under way, whose `add` was
# lost with the filter, are in the store by then. Tries are as far apart; after failures, further.
_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 1.0, 300.0


class Filler:
    """Decides when `keys()` is read, and has one thread of the process do it at a time."""

    def __init__(self, screen: Screen, keys: Callable[[], Any]) -> None:
        self._screen, self._keys = screen, keys
        self._due: float | None = None
        self._pause_seconds = _PAUSE_SECONDS
        self._busy = threading.Lock()

    def after_fork(self) -> None:
        self._busy = threading.Lock()

    def start(self) -> None:
        """The first fill. One that needs an event loop is left to the first look-up."""
        try:
            self.fill()
        except AsynchronousError:
            self._due = monotonic()
        except FilterFullError as error:
            self._failed(error)

    def fill(self, *, even_if_complete: bool = False) -> None:
        """Adds the store's keys now, unless the filter is complete or another is filling it."""
        with self._screen.filling() as needed:
            if needed or even_if_complete:
                keys = waited(self._keys(), "keys", "arefill")
                if isinstance(keys, AsyncIterable):
                    waited(self._add_as_they_come(keys), "keys", "arefill")
                else:
                    for chunk in rows.chunks(keys, skip_nulls=True):
                        self._screen.update(chunk)

    async def _add_as_they_come(self, keys: AsyncIterable[Any]) -> None:
        async for listed in rows.lists(keys):
            for chunk in rows.chunks(listed, skip_nulls=True):
                await self._screen.aupdate(chunk)

    def mend(self, *, in_background: bool) -> None:
        """Fills the filter if that is needed and due. A failure is logged, and tried again later.

        A blocking caller does the work itself, since `keys` may use a connection of its thread's.
        """
        if not self._screen.needs_fill:
            self._due = None
        elif self._due is None:
            self._due = monotonic() + _PAUSE_SECONDS
        elif monotonic() >= self._due and self._busy.acquire(blocking=False):
            if in_background:
                threading.Thread(target=with_running_loop(self._try_fill), daemon=True).start()
            else:
                self._try_fill()

    def _try_fill(self) -> None:
        try:
            self.fill()
            self._due, self._pause_seconds = None, _PAUSE_SECONDS
        except Exception as error:
            self._failed(error)
        finally:
            self._busy.release()

    def _failed(self, error: Exception) -> None:
        log.warning("the gate asks its store, since it could not fill its filter", exc_info=error)
        self._pause_seconds = min(2 * self._pause_seconds, _LONGEST_PAUSE_SECONDS)
        self._due = monotonic() + self._pause_seconds
