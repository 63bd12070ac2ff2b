"""One writer's hold on one session."""

from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, suppress

from sai.core.errors import ConfigError
from sai.core.messages import Json
from sai.sessions.records import header, read_checked
from sai.sessions.store import SessionStore


class Journal:
    """A full or read-only disk does not stop the work: records wait, in order, until they can be written."""

    def __init__(self, store: SessionStore, name: str, folder: str | None) -> None:
        if not isinstance(name, str) or not name:
            raise ConfigError(f"a session's name must be a string that is not empty, not {name!r}")
        self.store = store
        self.name = name
        self.folder = folder
        self.failure: OSError | None = None
        """Why records are waiting."""
        self._lock: ExitStack | None = None
        self._seen: tuple[float, int] | None = None
        self._caught_up = False
        self._has_header = False
        self._waiting: deque[Json] = deque()

    def acquire(self) -> None:
        """Take the session's lock. A disk error is kept in `failure`, so that the request can go on unsaved."""
        try:
            lock = ExitStack()
            lock.enter_context(self.store.lock(self.name))
            self._lock = lock
        except OSError as error:
            self.failure = error

    def release(self) -> None:
        """Write what is waiting, and let go of the lock."""
        if self._lock:
            with self._lock:
                self._lock = None
                if self._caught_up:
                    self._flush()
                    self._seen = self._stat()

    def reread(self) -> Iterator[Json] | None:
        """Every record, if someone else has changed the session since this writer last saw it."""
        now = self._stat()
        self._caught_up = now == self._seen
        return None if self._caught_up else self._read(now)

    def write(self, record: Json) -> None:
        """Append a record. Without the lock, it waits in memory."""
        if not self._has_header:
            self._waiting.append(header(self.name, self.folder))
            self._has_header = True
        self._waiting.append(record)
        if self._lock:
            self._flush()

    def _read(self, now: tuple[float, int] | None) -> Iterator[Json]:
        self._waiting.clear()
        self._has_header = False
        for record in read_checked(self.store, self.name):
            self._has_header = True
            yield record
        self._seen, self._caught_up = now, True

    def _stat(self) -> tuple[float, int] | None:
        with suppress(OSError):
            return self.store.stat(self.name)
        return self._seen

    def _flush(self) -> None:
        try:
            while self._waiting:
                self.store.append(self.name, self._waiting[0])
                self._waiting.popleft()
            self.failure = None
        except OSError as error:
            self.failure = error
