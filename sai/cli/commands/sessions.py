"""List, show, export and delete saved conversations."""

import argparse
import json
import time
from collections.abc import Iterator, Sequence

from sai.core.errors import ConfigError
from sai.core.messages import Message
from sai.core.text import counted, head_and_tail, one_line, printable
from sai.sessions.catalog import delete_session, find_session, list_sessions, transcript
from sai.sessions.records import read_checked
from sai.sessions.store import FileStore

SHOWN_TOOL_TEXT = 600


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = ["list", "show", "export", "delete"]
    parser.add_argument("action", nargs="?", default="list", choices=actions, help="what to do (default: list)")
    parser.add_argument("ids", nargs="*", metavar="ID", help="a session's id, or the start of it")
    parser.add_argument("--all", action="store_true", help="list the sessions of every folder")
    parser.add_argument("--limit", type=int, default=20, metavar="N", help="list at most N (default 20; 0 for all)")
    parser.add_argument("--json", action="store_true", help="list or export as JSON")


def run(args: argparse.Namespace) -> int:
    if bool(args.ids) == (args.action == "list"):
        raise ConfigError("show, export and delete need a session's id; list takes none, and shows the ids")
    store = FileStore()
    if args.action == "list":
        _list(store, args)
    for name in [find_session(store, each) for each in args.ids]:
        if args.action == "delete":
            delete_session(store, name)
            print(f"deleted {one_line(name)}")
        elif args.json:
            print(json.dumps(list(read_checked(store, name))))
        else:
            print(printable("\n\n".join(_markdown(transcript(store, name), whole=args.action == "export"))))
    return 0


def _list(store: FileStore, args: argparse.Namespace) -> None:
    if args.limit < 0:
        raise ConfigError("--limit must be 0 or more")
    found = list_sessions(store, None if args.all else args.folder, limit=args.limit + 1 if args.limit else None)
    shown = found[: args.limit or None]
    if args.json:
        print(json.dumps([info._asdict() for info in shown]))
        return
    for info in shown:
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(info.updated))
        where = f"  ({one_line(info.folder)})" if args.all and info.folder else ""
        print(f"{one_line(info.name):12}  {when}  {info.title}{where}")
    if not shown:
        print("no sessions" if args.all else "no sessions in this folder; --all lists those of every folder")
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
            if text := message.content if whole else message.request or message.content:
                yield text
        if message.images:
            yield f"[{counted(len(message.images), 'image')}]"
        yield from (block(f"Call to {call.name}", call.arguments) for call in message.calls)
