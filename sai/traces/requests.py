"""Telling apart the requests whose events reach one observer."""

import asyncio
from collections.abc import Callable
from contextvars import ContextVar
from typing import Generic, TypeVar

from sai.core.events import Event, Notice, Result

T = TypeVar("T")


class PerRequest(Generic[T]):
    """A value for each request. It lives in the request's task, and the tasks of its tool calls inherit it."""

    def __init__(self, begin: Callable[[], T]) -> None:
        self._begin = begin
        self._current: ContextVar[tuple[object, T] | None] = ContextVar("request", default=None)

    def of(self, event: Event) -> T:
        task, current = asyncio.current_task(), self._current.get()
        # An agent run from inside a tool inherits its caller's value, until it announces itself.
        announces = isinstance(event, Notice) and event.kind == "agent"
        if current is None or (current[0] is not task and (announces or isinstance(event, Result))):
            current = (task, self._begin())
        self._current.set(None if isinstance(event, Result) else current)
        return current[1]
