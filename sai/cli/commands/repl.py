"""Plain `sai`: a conversation at the terminal. The prompt appears first, and the agent loads behind it."""

import os
import signal
import sys
from typing import Annotated
lazy import asyncio

from typer import Argument, Option
lazy from prompt_toolkit.history import FileHistory, History, ThreadedHistory

from sai import __version__
from sai.cli.options import AgentOptions, SessionOptions, Texts, session_from, settings_from
from sai.cli.worktree import enter_worktree
from sai.core.errors import ConfigError
lazy from sai.cli.terminal.repl import Repl
lazy from sai.cli.terminal.screen import Screen
lazy from sai.config.settings import Settings
lazy from sai.core.places import state_folder
lazy from sai.core.threads import in_thread

HISTORY_FILE = "history-v1"


def run(
    options: AgentOptions,
    session: SessionOptions,
    prompt: Annotated[Texts, Argument(metavar="[PROMPT]", help="a first request")] = None,
    version: Annotated[bool, Option("--version", help="print sai's version")] = False,
) -> int:
    """Talk until the user leaves."""
    if version:
        print(f"sai {__version__}")
        return 0
    if not (os.isatty(0) and os.isatty(1)):
        raise ConfigError('a conversation needs a terminal; in a pipe or a script, use: sai run "PROMPT"')
    return asyncio.run(_converse(options, session, " ".join(prompt or ())))


async def _converse(options: AgentOptions, session: SessionOptions, prompt: str) -> int:
    screen, loop, status = Screen(sys.stdout, _history()), asyncio.get_running_loop(), 0
    typed = [prompt] if prompt.strip() else []

    farewell = ""

    async def converse() -> None:
        nonlocal farewell
        await screen.open()
        settings = await in_thread(settings_from, options)
        farewell = await in_thread(enter_worktree, options, session, lambda text: screen.write(f"{text}\n"))
        repl = await in_thread(_load, screen, settings, session, options.folder)
        await repl.run(typed)

    def leave(code: int = 0) -> None:
        nonlocal status
        if not conversation.cancelling():
            status = code
            conversation.cancel()

    def withdraw() -> bool:
        """An interrupt while loading: what was sent goes back to the draft."""
        text = "\n".join(typed)
        typed.clear()
        screen.keyboard.give_back(text)
        return bool(text)

    keyboard = screen.keyboard
    keyboard.on_send, keyboard.on_interrupt, keyboard.on_quit = typed.append, withdraw, leave
    loop.add_signal_handler(signal.SIGINT, lambda: keyboard.on_interrupt())
    for number in (signal.SIGTERM, signal.SIGHUP):
        loop.add_signal_handler(number, leave, 128 + number)
    conversation = asyncio.create_task(converse())
    await asyncio.wait([conversation])
    await screen.close()
    screen.write(farewell and f"{farewell}\n")
    if not conversation.cancelled():
        conversation.result()
    return status if os.isatty(0) else 128 + signal.SIGHUP


def _load(screen: Screen, settings: Settings, session: SessionOptions, folder: str) -> Repl:
    name = session_from(session, folder)
    return Repl(screen, settings, folder, name)


def _history() -> History:
    path = state_folder() / HISTORY_FILE
    path.touch(0o600)
    return ThreadedHistory(FileHistory(path))
