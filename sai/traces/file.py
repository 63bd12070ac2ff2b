"""Every event, as a line of JSON in a private file."""

import json
import os
import stat
import time
from pathlib import Path

from sai.core.errors import ConfigError
from sai.core.events import Event, to_json
from sai.traces.requests import PerRequest

VERSION = 1


class FileTrace:
    """Appends, one write to a line, so that agents and processes can share a file."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser().absolute()
        self._requests = PerRequest(lambda: os.urandom(8).hex())
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._append(b"")
        except OSError as error:
            raise ConfigError(f"cannot write the trace to {self.path}: {error.strerror}; name another file") from error

    def __call__(self, event: Event) -> None:
        """Append the event, with its time and the id of its request."""
        record = {"version": VERSION, "time": time.time(), "request": self._requests.of(event), **to_json(event)}
        self._append(json.dumps(record, default=str).encode() + b"\n")

    def _append(self, line: bytes) -> None:
        with open(self.path, "ab", buffering=0, opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            mode = os.fstat(file.fileno()).st_mode
            if stat.S_ISREG(mode) and mode & 0o077:
                os.fchmod(file.fileno(), 0o600)
            file.write(line)
