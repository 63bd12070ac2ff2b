"""Creating, finding and deleting sessions, in any store."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from sai.core.messages import Json, Message
from sai.core.text import one_line
from sai.sessions.records import header, read_checked, real_folder, to_message
from sai.sessions.store import SessionError, SessionStore, new_session_name


class SessionInfo(NamedTuple):
    """`title` is the start of the first request. Times are Unix times."""

    name: str
    folder: str | None
    title: str
    updated: float
    created: float
    metadata: Json


def create_session(store: SessionStore, folder: str | None = None, metadata: Json | None = None) -> str:
    """Start an empty session, and return its name."""
    name = new_session_name()
    with store.lock(name):
        store.append(name, header(name, folder, metadata))
    return name


def session_info(store: SessionStore, name: str) -> SessionInfo | None:
    """None if there is no such session."""
    return next(_matching(store, name, None, {}), None)


def list_sessions(
    store: SessionStore,
    folder: str | None = None,
    metadata: Json | None = None,
    offset: int = 0,
    limit: int | None = None,
) -> list[SessionInfo]:
    """Newest first. Only those of `folder`, and whose metadata includes `metadata`, when these are given."""
    folder = real_folder(folder)
    found = (info for name in store.names() for info in _matching(store, name, folder, metadata or {}))
    return list(islice(islice(found, offset, None), limit))


def latest_session(store: SessionStore, folder: str) -> str:
    """The name of the folder's most recently used session."""
    for info in list_sessions(store, folder, limit=1):
        return info.name
    raise SessionError(f"{real_folder(folder)} has no session to continue; `sai sessions list --all` shows the others")


def find_session(store: SessionStore, prefix: str) -> str:
    """The session with this name, else the only one whose name starts with it."""
    if store.stat(prefix):
        return prefix
    names = [name for name in store.names() if prefix and name.startswith(prefix)]
    if not names:
        raise SessionError(f"there is no session {prefix!r}; `sai sessions list --all` shows them")
    if len(names) > 1:
        raise SessionError(f"{prefix!r} starts {len(names)} sessions, such as {names[0]!r} and {names[1]!r}; give more")
    return names[0]


def transcript(store: SessionStore, name: str) -> list[Message]:
    """Every message, including those that were compacted or cleared."""
    return [to_message(record, name) for record in read_checked(store, name) if record.get("type") == "message"]


def delete_session(store: SessionStore, name: str) -> None:
    """Raises SessionBusy while a request is running in it."""
    with store.lock(name):
        store.delete(name)


def _matching(store: SessionStore, name: str, folder: str | None, metadata: Json) -> Iterator[SessionInfo]:
    """One SessionInfo or none. A session that cannot be read must not hide the rest."""
    try:
        records = iter(store.read(name))
        first = next(records, {})
    except SessionError:
        return
    own = first.get("metadata", {})
    if first.get("type") != "session" or folder not in (None, first.get("folder")):
        return
    if metadata.items() <= own.items() and (status := store.stat(name)):
        opening = next((record for record in records if record.get("role") == "user"), {})
        title = one_line(str(opening.get("request") or opening.get("content", "")), 80)
        yield SessionInfo(name, first.get("folder"), title, status[0], first.get("created", status[0]), own)
