"""Turning work that emits events into a stream of them that ends with its Result."""

import asyncio
import contextvars
import inspect
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import suppress

from sai.core.events import Emit, Event, Nested, Notice, Result, ToolCall

Observer = Callable[[Event], object]
Work = Callable[[Emit], Awaitable[Result]]


class Runner:
    """Runs one piece of work at a time. Work is stopped by cancelling it, and still returns its Result."""

    def __init__(self, observers: Sequence[Observer] = ()) -> None:
        if any(map(inspect.iscoroutinefunction, observers)):
            raise TypeError("an observer cannot be async; make it a plain function, or loop over `arun`")
        self.observers = list(observers)
        self._task: asyncio.Task[Result] | None = None
        self._cancelled = False
        self._stops = 0

    @property
    def busy(self) -> bool:
        """Whether work is running."""
        return self._task is not None and not self._task.done()

    def stop(self) -> None:
        """Cancel the work, from any thread."""
        self._stops += 1
        if task := self._task:
            with suppress(RuntimeError):  # Its loop has closed.
                task.get_loop().call_soon_threadsafe(self._cancel_once, task)

    def events(self, work: Work) -> AsyncGenerator[Event]:
        """A `stop` counts from now on, although the work starts only when the first event is asked for."""
        return self._events(work, self._stops)

    async def _events(self, work: Work, earlier_stops: int) -> AsyncGenerator[Event]:
        await self._await_turn()
        pending: asyncio.Queue[tuple[Event, asyncio.Event] | None] = asyncio.Queue()
        broken: list[Observer] = []
        # Events come from many tasks. Observers get them in one context, so their ContextVars are per request.
        context = contextvars.copy_context()

        async def emit(event: Event) -> None:
            passed = asyncio.Event()
            pending.put_nowait((event, passed))
            for problem in context.run(self._observe, event, broken):
                pending.put_nowait((problem, passed))
            if _is_call(event):
                await passed.wait()

        async def observed() -> Result:
            result = await work(emit)
            for problem in context.run(self._observe, result, broken):
                pending.put_nowait((problem, asyncio.Event()))
            return result

        task = self._task = asyncio.create_task(observed())
        self._cancelled = False
        if self._stops != earlier_stops:
            self._cancel_once(task)
        task.add_done_callback(lambda _: pending.put_nowait(None))
        try:
            while item := await pending.get():
                yield item[0]
                item[1].set()
        finally:
            self._cancel_once(task)
            await asyncio.wait([task])
        yield Result(stop_reason="stopped") if task.cancelled() else task.result()

    def _cancel_once(self, task: asyncio.Task[Result]) -> None:
        """A second cancellation would interrupt the tidying up after the first."""
        if task.done() or self._cancelled:
            return
        if task.cancelling():  # One of its own timeouts has just fired, and it may well go on afterwards.
            task.get_loop().call_later(0.01, self._cancel_once, task)
        else:
            self._cancelled = task.cancel()

    async def _await_turn(self) -> None:
        # After `break` in an `async for`, the event loop takes a few turns to close the stream that was left.
        for _ in range(3 if self.busy else 0):
            await asyncio.sleep(0)
        if self._task and self._task.cancelling() and self._task.get_loop() is asyncio.get_running_loop():
            await asyncio.wait([self._task])
        if self.busy:
            raise RuntimeError("a request is still running; wait for it, stop() it, or use another Agent")

    def _observe(self, event: Event, broken: list[Observer]) -> list[Notice]:
        """Tell the observers. Each that fails is reported once in a request."""
        problems = []
        for observer in self.observers:
            try:
                observer(event)
            except Exception as error:
                if observer not in broken:
                    broken.append(observer)
                    problems.append(Notice("warning", f"An observer failed: {error!r}"))
        return problems


async def last_of(events: AsyncGenerator[Event]) -> Result:
    """Read the events to their end, and return the Result."""
    async for event in events:
        last = event
    assert isinstance(last, Result)
    return last


def _is_call(event: Event) -> bool:
    return _is_call(event.event) if isinstance(event, Nested) else isinstance(event, ToolCall)
