"""What the user adds to a request while it runs."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress

from sai.core.events import Emit, Notice


class Steering:
    """The loop takes `pending` at each step. In between, new words cut a check short."""

    def __init__(self) -> None:
        self.pending: deque[str] = deque()
        self._wake: Callable[[], object] = lambda: None

    def add(self, text: str) -> None:
        """Any thread may call this."""
        self.pending.append(text)
        with suppress(RuntimeError):  # The request's event loop has just closed.
            self._wake()

    def take_all(self) -> list[str]:
        """What is pending, which then no longer is."""
        return [self.pending.popleft() for _ in range(len(self.pending))]

    async def unless_steered[T](self, check: Callable[[], Awaitable[T]], emit: Emit) -> T | None:
        """The result of `check`, or None as soon as steering is pending: the work that it judges is about to change."""
        loop, is_running = asyncio.get_running_loop(), True
        # A timeout with no deadline yet cancels only this block, and is not taken for a stop.
        deadline = asyncio.timeout(None)

        def cut_short() -> None:
            if is_running and not deadline.expired():
                deadline.reschedule(loop.time())

        self._wake = lambda: loop.call_soon_threadsafe(cut_short)
        try:
            async with deadline:
                return None if self.pending else await check()
        except TimeoutError:
            if not deadline.expired():
                raise
        finally:
            is_running = False
        await emit(Notice("check", "Stopped the check to take up your message. The verdict will be on all the work."))
        return None
