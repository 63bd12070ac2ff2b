"""What a run has finished, kept so that it outlives the process."""

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from sai.core.errors import SaiError
from sai.core.messages import Json
from sai.sessions.store import FileStore, SessionBusy

VERSION = 1


class Progress:
    """The records of the run that `key` names, in one JSON Lines file in `folder`."""

    def __init__(self, folder: str | Path, key: str) -> None:
        self._folder = folder
        self._store = FileStore(folder)
        self._name = digest(key)

    @property
    def exists(self) -> bool:
        """Whether an earlier run has left any."""
        return self._store.stat(self._name) is not None

    @contextmanager
    def held(self) -> Iterator[list[Json]]:
        """Keep other runs out. Gives what is saved."""
        with ExitStack() as stack:
            try:
                stack.enter_context(self._store.lock(self._name))
            except SessionBusy:
                raise SaiError("the same work is already running; wait for it to end") from None
            records = list(self._store.read(self._name))
            if any(record.get("version") != VERSION for record in records):
                raise self.unreadable("it is from another version of sai")
            yield records

    def add(self, record: Json) -> None:
        """Save one more record."""
        self._store.append(self._name, {"version": VERSION, **record})

    def discard(self) -> None:
        """Delete the records, so that the next run starts afresh."""
        self._store.delete(self._name)

    def unreadable(self, why: str) -> SaiError:
        """The error for records that cannot be used."""
        path = Path(self._folder, f"{self._name}.jsonl")
        return SaiError(f"cannot go on from the progress in {path}: {why}; delete that file to start again")


def digest(text: str) -> str:
    """A short name for the text, which is safe in a path."""
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]
