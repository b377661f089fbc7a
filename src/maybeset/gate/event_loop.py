"""Lets blocking code serve asyncio too: it runs on a thread, and the event loop awaits for it."""

import inspect
import threading
from collections.abc import Callable
from contextvars import ContextVar, copy_context
from functools import partial
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

_loop: "ContextVar[AbstractEventLoop | None]" = ContextVar("loop", default=None)


class AsynchronousError(TypeError):
    """A blocking call was given something that must be awaited."""


def with_running_loop(work: Callable[[], object]) -> Callable[[], object]:
    """Wraps `work` for another thread, where `wait_for` will use this thread's event loop."""
    from asyncio import get_running_loop

    context = copy_context()
    context.run(_loop.set, get_running_loop())
    return partial(context.run, work)


async def run_on_thread(work: Callable[[], object]) -> None:
    """Runs `work` on another thread, where it may call `wait_for`, while the event loop goes on."""
    from asyncio import to_thread

    await to_thread(with_running_loop(work))


def start_thread(work: Callable[[], object]) -> None:
    """Starts `work` on a daemon thread, where `wait_for` uses the same event loop as here."""
    threading.Thread(
        target=copy_context().run, args=[work], name="maybeset gate", daemon=True
    ).start()


def refuse_awaitable(value: Any, source: str, async_method: str) -> Any:
    """Returns `value`. If it is awaitable, raises an error that names its source and the remedy."""
    if hasattr(type(value), "__await__"):
        if inspect.iscoroutine(value):
            value.close()
        raise AsynchronousError(f"{source} is asynchronous; use await gate.{async_method}(...)")
    return value


def wait_for(value: Any, source: str, async_method: str) -> Any:
    """Returns `value`, or its result if it is awaitable.

    Outside `with_running_loop` there is no loop to await it on, so it acts as `refuse_awaitable`.
    """
    if (loop := _loop.get()) is None or not inspect.isawaitable(value):
        return refuse_awaitable(value, source, async_method)
    from asyncio import run_coroutine_threadsafe

    # The loop's task must not inherit the setting: it would wait for its own loop.
    context = copy_context()
    context.run(_loop.set, None)
    return context.run(run_coroutine_threadsafe, await_if_needed(value), loop).result()


async def await_if_needed(value: Any) -> Any:
    """Returns `value`, or its result if it is awaitable."""
    return await value if inspect.isawaitable(value) else value
