"""One writer at a time in a folder, among tasks, threads and processes."""

import asyncio
import fcntl
import os
import threading
import time
from contextvars import ContextVar
from pathlib import Path

from sai.core.errors import ToolError

POLL = 0.005
PATIENCE = 20.0
"""How long a blocking caller waits: it may be blocking the very loop on which the holder runs."""


class Busy(ToolError):
    """Someone else is writing to the folder."""


class _Hold:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self.users = 0


class FolderLock:
    """Use `with` or `async with`. The holding task may take it again, as may the threads it starts with `in_thread`.

    It is let go when the last of them is done, so a thread that outlives its cancelled task still has it.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._guard = threading.Lock()
        self._mine: ContextVar[tuple[_Hold, ...]] = ContextVar("holds", default=())

    def __enter__(self) -> None:
        deadline = time.monotonic() + PATIENCE
        while not self.try_acquire():
            if time.monotonic() > deadline:
                raise Busy("another request is running a command in this folder; try again when it has ended")
            time.sleep(POLL)

    async def __aenter__(self) -> None:
        while not self.try_acquire():
            await asyncio.sleep(POLL)

    def __exit__(self, *error: object) -> None:
        self.release()

    async def __aexit__(self, *error: object) -> None:
        self.release()

    @property
    def is_held(self) -> bool:
        """Whether this task has it."""
        mine = self._mine.get()
        return bool(mine and mine[-1].users)

    def try_acquire(self) -> bool:
        """Take the lock without waiting. A task that holds it may take it again."""
        mine = self._mine.get()
        with self._guard:
            hold = mine[-1] if mine and mine[-1].users else self._take()
            if hold:
                hold.users += 1
                self._mine.set((*mine, hold))
        return hold is not None

    def release(self) -> None:
        """Undo this task's latest acquire. The last one frees the folder."""
        *outer, hold = self._mine.get()
        self._mine.set(tuple(outer))
        with self._guard:
            hold.users -= 1
            if not hold.users:
                fcntl.flock(hold.descriptor, fcntl.LOCK_UN)  # a forked child may share the descriptor
                os.close(hold.descriptor)

    def _take(self) -> _Hold | None:
        descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            return None
        return _Hold(descriptor)
