"""The stored format: a header, then one record for each message, compaction, withdrawal or clearing."""

import os
import time
from collections.abc import Iterator

from sai.core.messages import Call, Image, Json, Message, Thought
from sai.sessions.store import SessionError, SessionStore

FORMAT = 1


def header(name: str, folder: str | None, metadata: Json | None = None) -> Json:
    """The first record of a new session."""
    return {
        "type": "session",
        "format": FORMAT,
        "name": name,
        "folder": real_folder(folder),
        "created": time.time(),
        "metadata": metadata or {},
    }


def real_folder(folder: str | None) -> str | None:
    """With links and `~` resolved, so that each project has one name."""
    return None if folder is None else os.path.realpath(os.path.expanduser(folder))


def read_checked(store: SessionStore, name: str) -> Iterator[Json]:
    """A session's records, header first, if this version of sai understands them."""
    records = iter(store.read(name))
    first = next(records, None)
    if first is None:
        return
    if first.get("type") != "session" or not isinstance(first.get("format"), int):
        raise damaged(name)
    if first["format"] > FORMAT:
        raise SessionError(f"session {name!r} has format {first['format']} and this sai reads {FORMAT}; upgrade sai")
    yield first
    yield from records


def damaged(name: str) -> SessionError:
    """The error for a session whose records make no sense."""
    return SessionError(f"session {name!r} is damaged, or was not written by sai; delete it, or use another session")


def to_record(message: Message) -> Json:
    """Fields that have their default are left out."""
    defaults = Message._field_defaults
    record = {key: value for key, value in message._asdict().items() if key not in defaults or value != defaults[key]}
    for key in record.keys() & {"calls", "images"}:
        record[key] = [each._asdict() for each in record[key]]
    if message.thought:
        record["thought"] = message.thought._asdict()
    return {"type": "message", **record}


def to_message(record: Json, name: str) -> Message:
    """The reverse of `to_record`. `name` is the session's, for the error."""
    get = record.get
    try:
        message = Message(
            record["role"],
            record["content"],
            tuple(Call(**each) for each in record["calls"]) if "calls" in record else (),
            tuple(Image(**each) for each in record["images"]) if "images" in record else (),
            Thought(**record["thought"]) if "thought" in record else None,
            get("call_id", ""),
            get("is_error", False),
            get("replay"),
            get("request"),
            get("agent", ""),
            get("guidance", ""),
            get("steering", False),
            get("undo_id", ""),
        )
    except KeyError, TypeError:
        raise damaged(name) from None
    if message.role not in ("user", "assistant", "tool") or not isinstance(message.content, str):
        raise damaged(name)
    return message
