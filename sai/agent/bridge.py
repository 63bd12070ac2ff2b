"""The sync face of the async core: one daemon thread runs the event loop."""

import asyncio
import contextvars
import functools
import os
import queue
import threading
from collections.abc import AsyncGenerator, Awaitable, Generator

from sai.core.threads import Job, caller_thread

_starting = threading.Lock()


@functools.cache
def _loop_of(process: int) -> asyncio.AbstractEventLoop:
    """By process, because threads do not survive a fork."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="sai", daemon=True).start()
    return loop


class _Waiter:
    """Waits for coroutines on this thread, meanwhile running the callbacks that they hand over."""

    def __init__(self) -> None:
        with _starting:
            self.loop = _loop_of(os.getpid())
        if asyncio._get_running_loop() is self.loop:
            raise RuntimeError("inside an async tool or callback, use the async methods, such as aask")
        self.jobs: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
        self.context = contextvars.copy_context()
        self.context.run(caller_thread.set, self.jobs.put)

    def wait[T](self, awaitable: Awaitable[T]) -> T:
        ended = threading.Event()

        async def work() -> T:
            try:
                return await awaitable
            finally:
                ended.set()

        future = self.context.run(asyncio.run_coroutine_threadsafe, work(), self.loop)
        future.add_done_callback(lambda _: self.jobs.put(None))
        try:
            while not future.done():
                if job := self.jobs.get():
                    job()
        except BaseException:  # Ctrl-C: stop the work, and let it tidy up
            future.cancel()
            ended.wait(5)
            raise
        return future.result()


def wait_for[T](awaitable: Awaitable[T]) -> T:
    """Its value, for sync code. Ctrl-C cancels it."""
    return _Waiter().wait(awaitable)


def iterate[T](items: AsyncGenerator[T]) -> Generator[T]:
    """Its items, for sync code. Leaving the loop closes it."""
    waiter = _Waiter()
    try:
        while (item := waiter.wait(anext(items, None))) is not None:
            yield item
    finally:
        # The collector may close an abandoned generator on the loop's own thread, or when that thread is gone.
        if asyncio._get_running_loop() is not waiter.loop and threading.main_thread().is_alive():
            waiter.wait(items.aclose())
