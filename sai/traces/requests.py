"""Telling apart the requests whose events reach one observer."""

from collections.abc import Callable
from contextvars import ContextVar

from sai.core.events import Event, Result


class PerRequest[T]:
    """A value for each request, kept in the context that the request calls its observers in."""

    def __init__(self, begin: Callable[[], T]) -> None:
        self._begin = begin
        self._current: ContextVar[T | None] = ContextVar("request", default=None)

    def of(self, event: Event) -> T:
        """The value that belongs to this event's request. A `Result` ends that request."""
        value = self._current.get() or self._begin()
        self._current.set(None if isinstance(event, Result) else value)
        return value
