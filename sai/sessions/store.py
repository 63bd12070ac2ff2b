"""Where sessions are kept: the protocol, and the store that writes one JSONL file for each."""

import fcntl
import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from io import FileIO
from pathlib import Path
from typing import Protocol

from sai.core.errors import SaiError
from sai.core.messages import Json
from sai.core.places import state_folder

_PLAIN_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,99}")


class SessionError(SaiError):
    """A session cannot be found or read."""


class SessionBusy(SessionError):
    """Another run holds the session's lock."""

    def __init__(self, name: str) -> None:
        super().__init__(f"session {name!r} is in use by another run; wait for it to end, or use another session")


class SessionStore(Protocol):
    """Named lists of JSON records. sai holds `lock` whenever it appends or deletes."""

    def append(self, name: str, record: Json) -> None:
        """Add a record, creating the session if need be. After an OSError, sai offers the record again later."""

    def read(self, name: str) -> Iterable[Json]:
        """The records, oldest first; none for an unknown name. A listing takes only the first few."""

    def stat(self, name: str) -> tuple[float, int] | None:
        """The Unix time of the last append, and a size in any unit. None for an unknown name."""

    def names(self) -> Iterable[str]:
        """Every session, the last one appended to first."""

    def delete(self, name: str) -> None:
        """Remove the session, if it exists."""

    def lock(self, name: str) -> AbstractContextManager[object]:
        """Keep other writers out, or raise SessionBusy at once."""


def new_session_name() -> str:
    """Twelve random hexadecimal digits."""
    return os.urandom(6).hex()


class FileStore:
    """Sessions as files in `folder`, by default under the user's state folder."""

    def __init__(self, folder: str | Path | None = None) -> None:
        self._given = None if folder is None else Path(folder).expanduser().absolute()
        self._made: str | None = None

    def append(self, name: str, record: Json) -> None:
        """Add one line to the session's file, also after a line that a kill has torn."""
        line = json.dumps(record, separators=(",", ":")).encode() + b"\n"
        with self._open(name) as file:
            size = file.seek(0, os.SEEK_END)
            if size and os.pread(file.fileno(), 1, size - 1) != b"\n":
                line = b"\n" + line  # The last writer was killed in mid-line.
            try:
                while line:
                    line = line[file.write(line) :]
            except OSError:
                file.truncate(size)
                raise

    def read(self, name: str) -> Iterator[Json]:
        """The session's records, in order."""
        return _records(self._path(name))

    def stat(self, name: str) -> tuple[float, int] | None:
        """The time and size of its file; None if that is missing or empty."""
        try:
            status = os.stat(self._path(name))
        except FileNotFoundError:
            return None
        return (status.st_mtime, status.st_size) if status.st_size else None

    def names(self) -> Iterator[str]:
        """The most recently used first."""
        files = []
        for entry in os.scandir(self._folder()):
            with suppress(FileNotFoundError):
                if entry.name.endswith(".jsonl") and entry.is_file():
                    files.append((entry.stat().st_mtime_ns, entry.name.removesuffix(".jsonl"), entry.path))
        for _, stem, path in sorted(files, reverse=True):
            if _PLAIN_NAME.fullmatch(stem):
                yield stem
                continue
            with suppress(SessionError):
                name = next(_records(path), {}).get("name")
                if isinstance(name, str) and self._path(name) == path:
                    yield name

    def delete(self, name: str) -> None:
        """Remove the session's file, if it exists."""
        Path(self._path(name)).unlink(missing_ok=True)

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        """Raises `SessionBusy` at once if another process holds it."""
        with self._open(name) as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise SessionBusy(name) from None
            if not os.fstat(file.fileno()).st_nlink:  # Its holder deleted it between our open and our flock.
                raise SessionBusy(name)
            try:
                yield
            finally:
                status = os.fstat(file.fileno())
                if status.st_nlink and not status.st_size:
                    self.delete(name)
                fcntl.flock(file, fcntl.LOCK_UN)  # Closing is not enough while a forked child has a copy.

    def _open(self, name: str) -> FileIO:
        return FileIO(self._path(name), "a+", opener=lambda path, flags: os.open(path, flags, 0o600))

    def _path(self, name: str) -> str:
        # Any other name could leave the folder, be too long, or collide where the file system folds case or accents.
        if not _PLAIN_NAME.fullmatch(name):
            name = "_" + hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:32]
        return f"{self._folder()}/{name}.jsonl"

    def _folder(self) -> str:
        if self._made is None:
            if self._given:
                self._given.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._made = str(self._given or state_folder("sessions"))
        return self._made


def _records(path: str) -> Iterator[Json]:
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            for line in file:
                try:
                    record = json.loads(line)
                except ValueError, RecursionError:  # A line torn by a crash.
                    continue
                if isinstance(record, dict):
                    yield record
    except FileNotFoundError:
        return
    except OSError as error:
        raise SessionError(f"cannot read {path}: {error.strerror}; fix that, or use another session") from None
