"""Blocking work, off the event loop."""

import asyncio
import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

Job = Callable[[], None]

caller_thread: contextvars.ContextVar[Callable[[Job], None] | None] = contextvars.ContextVar("caller", default=None)
"""Set by the sync bridge: hands a job to the thread that is waiting in `run` or `ask`."""


async def in_thread[T](function: Callable[..., T], *arguments: Any) -> T:
    """Run on a daemon thread: unlike `asyncio.to_thread`, a stuck function delays neither a stop nor the exit."""
    return await _run(lambda job: threading.Thread(target=job, daemon=True).start(), function, arguments)


async def on_caller_thread[T](function: Callable[..., T], *arguments: Any) -> T:
    """Run where the user called sai from, so that a callback can use `input()` or a GUI."""
    hand_over = caller_thread.get()
    return await (_run(hand_over, function, arguments) if hand_over else in_thread(function, *arguments))


async def _run[T](start: Callable[[Job], None], function: Callable[..., T], arguments: tuple[Any, ...]) -> T:
    future: Future[T] = Future()
    context = contextvars.copy_context()

    def job() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(context.run(function, *arguments))
            except (Exception, SystemExit) as error:
                # Neither may travel through a future: one would end the loop, the other is refused by asyncio.
                unsafe = isinstance(error, SystemExit | StopIteration)
                future.set_exception(RuntimeError(repr(error)) if unsafe else error)

    start(job)
    return await asyncio.wrap_future(future)
