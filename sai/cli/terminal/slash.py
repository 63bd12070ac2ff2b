"""The built-in `/commands`."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable, Iterable
from typing import NamedTuple

from rich.text import Text

from sai.cli.terminal import checking, clipboard, committing, modes, permissions, pull_requests, rewinding
from sai.cli.terminal.diffs import folded, parse, print_diff
from sai.cli.terminal.printer import plain
from sai.cli.terminal.repl_state import ReplState
from sai.config.models import llm_from
from sai.core.errors import ConfigError
from sai.core.events import Event
from sai.core.messages import Usage
from sai.core.text import one_line, printable
from sai.core.threads import in_thread
from sai.sessions.catalog import find_session, list_sessions
from sai.sessions.store import FileStore, new_session_name
from sai.tools.git_diff import working_diff
from sai.workflows.plan import Plan

LISTED_SESSIONS = 15
DIFF_LINES = 5000
KEYS = {
    "Ctrl-J": "a new line",
    "Ctrl-G": "write in $EDITOR",
    "Ctrl-R": "search what you sent before",
    "Ctrl-O": "open the whole output, diff or reasoning",
    "Ctrl-V": "paste an image",
    "Shift-Tab": "ask first, allow edits, or plan only",
    "Esc, Ctrl-C": "stop the request",
    "Esc Esc": "go back to an earlier request",
    "@path": "attach a file or an MCP resource; Tab completes",
    "!command": "run it yourself; the model sees the output",
}
_INIT = (
    "Create AGENTS.md at the project's root, or update it if it exists. Look at the project first. In under 40 lines,"
    " give what a coding agent needs: the commands to build, test and lint, the layout, and conventions that the code"
    " does not make obvious. State only what you have seen."
)


class Command(NamedTuple):
    """A built-in command. `usage` shows its arguments, and is empty if it takes none."""

    run: Callable[[ReplState, str], Awaitable[object]]
    purpose: str
    usage: str = ""
    looks: bool = False
    """Without arguments it changes nothing in the conversation or the project, so it need not wait for a request."""


async def _help(repl: ReplState, _: str) -> None:
    own = [(f"/{name}", each.description) for name, each in repl.own_commands.items() if name not in COMMANDS]
    built_in = [(f"/{name} {each.usage}", each.purpose) for name, each in COMMANDS.items()]
    prompts = [(f"/{name} {each.usage}", each.description) for name, each in repl.mcp_prompts.items()]
    _table(repl, [*built_in, *own, *prompts, ("", ""), *KEYS.items()])


async def _agent(repl: ReplState, name: str) -> None:
    agent = repl.agent
    if name:
        agent.choose(None if name.lower() == "auto" else name)
    else:
        rows = [(key, each.description) for key, each in agent.specialists.items()]
        _table(repl, [*rows, ("auto", "let each request choose")])
    repl.printer.say(f"Requests go to {agent.pinned.name if agent.pinned else 'the specialist that suits them'}.")


async def _model(repl: ReplState, name: str) -> None:
    if name:
        old, repl.agent.llm = repl.agent.llm, await in_thread(llm_from, repl.agent.settings, name)
        repl.window = None
        await old.aclose()
    repl.printer.say(f"The model is {repl.agent.llm.name}.")


async def _plan(repl: ReplState, prompt: str) -> None:
    if not prompt:
        raise ConfigError("say what to plan, as in: /plan move the settings to TOML")
    await repl.request(Plan(repl.agent).arun(prompt, images=repl.pictures.in_text(prompt)))


async def _doc(repl: ReplState, words: str) -> None:
    documents, (verb, _, rest) = repl.agent.documents, words.partition(" ")
    change, path = (documents.remove, rest) if verb == "remove" and rest else (documents.add, words)
    if path:
        change(repl.project.root / os.path.expanduser(path.removeprefix("@").strip("\"' ")))
    repl.printer.say(str(documents.status()))


async def _diff(repl: ReplState, _: str) -> None:
    title, diff = "Not yet committed:", await working_diff(repl.project.sandbox)
    if not diff.strip() and not repl.undone:
        changes = repl.project.workspace.changes()
        title, diff = "The last request:", await in_thread(lambda: "".join(each.diff() for each in changes))
    repl.printer.say(title if diff.strip() else "No changes.")
    repl.transcript.keep_diff(title, diff)
    print_diff(repl.printer, folded(parse(diff), repl.project.root), DIFF_LINES)


async def _undo(repl: ReplState, _: str) -> None:
    report = await in_thread(repl.agent.undo)
    repl.undone = repl.undone or bool(report)
    repl.printer.say(str(report))


async def _redo(repl: ReplState, _: str) -> None:
    report = await in_thread(repl.agent.redo)
    repl.undone = repl.undone and not report
    repl.printer.say(str(report))


async def _compact(repl: ReplState, _: str) -> None:
    said = []

    async def show(event: Event) -> None:
        said.append(event)
        repl.transcript.show(event)

    try:
        with repl.transcript.working():
            await repl.agent.compact(show)
    except asyncio.CancelledError:
        repl.printer.say("Stopped.")
        raise
    if not said:
        repl.printer.say("There is nothing to compact.")


async def _clear(repl: ReplState, _: str) -> None:
    repl.switch_to(new_session_name())
    repl.printer.say("This is a new conversation; /resume lists the earlier ones.")


async def _resume(repl: ReplState, which: str) -> None:
    store = FileStore()
    found = await in_thread(lambda: list_sessions(store, str(repl.project.root), limit=LISTED_SESSIONS))
    numbered = {str(number): info for number, info in enumerate(found, 1)}
    if which:
        repl.switch_to(numbered[which].name if which in numbered else find_session(store, which))
        return
    for number, info in numbered.items():
        when = time.strftime("%m-%d %H:%M", time.localtime(info.updated))
        row = Text.assemble((f"{number:>3} ", "cyan"), (f"{one_line(info.name)}  {when}  ", "dim"), info.title)
        repl.printer.print(repl.printer.cropped(row))
    repl.printer.say("/resume NUMBER goes back to one." if found else "This folder has no saved conversation.")


async def _status(repl: ReplState, _: str) -> None:
    agent, sandbox = repl.agent, repl.project.sandbox
    usage = Usage(*map(sum, zip(*(result.usage for result in repl.results), strict=True)))
    window, check = (await agent.llm.describe()).window, agent.settings.check
    unnamed_check = "off" if check is False else "detected"
    edits = {"ask": "shown first", "edit": "applied without asking", "plan": "refused: plan only"}
    rows = {
        "folder": str(repl.project.root),
        "session": str(agent.conversation.name),
        "model": agent.llm.name,
        "specialist": agent.pinned.name if agent.pinned else "chosen for each request",
        "context": f"{agent.conversation.tokens:,} tokens" + (f" of {window:,}" if window else ""),
        "used": f"{usage.input_tokens:,} in ({usage.cached_tokens:,} cached), {usage.output_tokens:,} out",
        "cost": repl.cost or "unknown",
        "edits": edits[modes.mode_of(agent)],
        "sandbox": (await sandbox.problem() or "on") if sandbox.enabled else "off",
        "check": check if isinstance(check, str) else unnamed_check,
    }
    _table(repl, rows.items())


async def _init(repl: ReplState, _: str) -> None:
    agent, pinned = repl.agent, repl.agent.pinned
    agent.choose("coder")
    try:
        await repl.request(agent.arun(_INIT))
    finally:
        agent.pinned = pinned


async def _copy(repl: ReplState, _: str) -> None:
    replies = (each for each in reversed(repl.agent.history) if each.role == "assistant" and not each.calls)
    answer = next((each.content for each in replies if each.content.strip()), "")
    if not answer:
        raise ConfigError("there is no answer to copy yet")
    repl.printer.say(await clipboard.copy(printable(answer), repl.screen, repl.project.root))


async def _exit(repl: ReplState, _: str) -> None:
    repl.screen.keyboard.on_quit()


def _table(repl: ReplState, rows: Iterable[tuple[str, str]]) -> None:
    rows = list(rows)
    width = min(max(len(name) for name, _ in rows), 20)
    for name, text in rows:
        repl.printer.say(text, lead=plain(f"  {name:{width}}  ", "cyan"))


COMMANDS = {
    "help": Command(_help, "list commands and keys", looks=True),
    "agent": Command(_agent, "list the specialists, or choose one", "[NAME]", looks=True),
    "model": Command(_model, "show or change the model", "[NAME]", looks=True),
    "plan": Command(_plan, "plan first, then work step by step", "PROMPT"),
    "doc": Command(
        _doc, "list the documents to answer from, or add one; `remove` first drops it", "[PATH]", looks=True
    ),
    "diff": Command(_diff, "show what has changed", looks=True),
    "undo": Command(_undo, "take back the last request's changes"),
    "redo": Command(_redo, "bring back what was undone"),
    "rewind": Command(rewinding.rewind, "go back to before an earlier request", "[NUMBER]"),
    "fork": Command(rewinding.fork, "go on in a copy of this conversation"),
    "check": Command(checking.check, "show or change the check; or run, off, on, auto", "[COMMAND]", looks=True),
    "permissions": Command(permissions.permissions, "show or edit what is allowed", "[...]", looks=True),
    "commit": Command(committing.commit, "commit, with a message to agree to", "[HINT]"),
    "pr": Command(pull_requests.pull_request, "push, and open a pull request", "[HINT]"),
    "copy": Command(_copy, "copy the last answer", looks=True),
    "compact": Command(_compact, "shorten the conversation now"),
    "clear": Command(_clear, "start a new conversation"),
    "resume": Command(_resume, "list conversations, or go back to one", "[ID]", looks=True),
    "status": Command(_status, "show the model, context, cost and rights", looks=True),
    "init": Command(_init, "write an AGENTS.md for this project"),
    "exit": Command(_exit, "leave; Ctrl-D does too"),
}
