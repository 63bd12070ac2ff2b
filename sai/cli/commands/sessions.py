"""List, show, export and delete saved conversations."""

import json
import time
from collections.abc import Iterator, Sequence
from typing import Annotated, Literal, get_args

from typer import Argument, Option

from sai.cli.options import ProjectOptions, Texts
from sai.core.errors import ConfigError
from sai.core.messages import Message
from sai.core.text import counted, head_and_tail, one_line, printable
from sai.sessions.catalog import delete_session, find_session, list_sessions, transcript
from sai.sessions.records import read_checked
from sai.sessions.store import FileStore

Action = Literal["list", "show", "export", "delete"]
SHOWN_TOOL_TEXT = 600


def run(
    options: ProjectOptions,
    action: Annotated[Action, Argument(metavar="[ACTION]", help=", ".join(get_args(Action)))] = "list",
    ids: Annotated[Texts, Argument(metavar="[ID]...", help="a session's id, or the start of it")] = None,
    everywhere: Annotated[bool, Option("--all", help="list the sessions of every folder")] = False,
    limit: Annotated[int, Option(metavar="N", min=0, help="list at most N; 0 for all")] = 20,
    as_json: Annotated[bool, Option("--json", help="list or export as JSON")] = False,
) -> int:
    """List the conversations, or do the action to each one that is named."""
    if bool(ids) == (action == "list"):
        raise ConfigError("show, export and delete need a session's id; list takes none, and shows the ids")
    store = FileStore()
    if action == "list":
        _list(store, None if everywhere else options.folder, limit, as_json)
    for name in [find_session(store, each) for each in ids or ()]:
        if action == "delete":
            delete_session(store, name)
            print(f"deleted {one_line(name)}")
        elif as_json:
            print(json.dumps(list(read_checked(store, name))))
        else:
            print(printable("\n\n".join(_markdown(transcript(store, name), whole=action == "export"))))
    return 0


def _list(store: FileStore, folder: str | None, limit: int, as_json: bool) -> None:
    everywhere = folder is None
    found = list_sessions(store, folder, limit=limit + 1 if limit else None)
    shown = found[: limit or None]
    if as_json:
        print(json.dumps([info._asdict() for info in shown]))
        return
    for info in shown:
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(info.updated))
        where = f"  ({one_line(info.folder)})" if everywhere and info.folder else ""
        print(f"{one_line(info.name):12}  {when}  {info.title}{where}")
    if not shown:
        print("no sessions" if everywhere else "no sessions in this folder; --all lists those of every folder")
    elif len(found) > len(shown):
        print("... and more; --limit 0 lists them all")


def _markdown(messages: Sequence[Message], whole: bool) -> Iterator[str]:
    """`whole` keeps long tool text, and what sai added to each request."""

    def block(label: str, text: str) -> str:
        lines = (text if whole else head_and_tail(text, SHOWN_TOOL_TEXT)).splitlines()
        return f"{label}:\n\n" + "\n".join(f"    {line}" for line in lines)

    speaker = ""
    for message in messages:
        if message.role == "tool":
            yield block("Error" if message.is_error else "Result", message.content)
        else:
            if message.role != speaker:
                speaker = message.role
                yield f"## {speaker.title()}"
            text = message.request if message.request and not whole else message.content
            if text:
                yield text
        if message.images:
            yield f"[{counted(len(message.images), 'image')}]"
        yield from (block(f"Call to {call.name}", call.arguments) for call in message.calls)
