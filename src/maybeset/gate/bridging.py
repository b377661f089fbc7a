"""Lets one blocking fill serve asyncio too: its thread hands awaitables to the caller's loop."""

import inspect
from collections.abc import Callable
from contextvars import ContextVar, copy_context
from functools import partial
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

_loop: "ContextVar[AbstractEventLoop | None]" = ContextVar("loop", default=None)


class AsynchronousError(TypeError):
    """A blocking call met something that must be awaited."""


def with_running_loop(work: Callable[[], object]) -> Callable[[], object]:
    """`work` for another thread, where `waited` will use this thread's event loop."""
    from asyncio import get_running_loop

    context = copy_context()
    context.run(_loop.set, get_running_loop())
    return partial(context.run, work)


def plain(value: Any, what: str, instead: str) -> Any:
    """Refuses an awaitable, which came from `what`, and names the method to use `instead`."""
    if hasattr(type(value), "__await__"):
        if inspect.iscoroutine(value):
            value.close()
        raise AsynchronousError(f"{what} is asynchronous; use await gate.{instead}(...)")
    return value


def waited(value: Any, what: str, instead: str) -> Any:
    """As `plain`, but inside `with_running_loop` it waits for an awaitable's result."""
    if (loop := _loop.get()) is None or not inspect.isawaitable(value):
        return plain(value, what, instead)
    from asyncio import run_coroutine_threadsafe

    # The loop's task must not inherit the setting: it would wait for its own loop.
    context = copy_context()
    context.run(_loop.set, None)
    return context.run(run_coroutine_threadsafe, awaited(value), loop).result()


async def awaited(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value
