"""The conversation at the terminal: each line is a request, a `/command` or a `!command`."""

import asyncio
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from prompt_toolkit.completion import ThreadedCompleter
from rich.text import Text

from sai.cli.output import explained
from sai.cli.terminal import modes, slash
from sai.cli.terminal.completion import DraftCompleter
from sai.cli.terminal.own_commands import load_commands
from sai.cli.terminal.printer import plain
from sai.cli.terminal.repl_state import ReplState
from sai.cli.terminal.screen import Screen
from sai.cli.terminal.shell import run_own_command
from sai.config.settings import Settings
from sai.core.errors import ConfigError, SaiError
from sai.core.events import Notice
from sai.core.text import one_line
from sai.core.threads import in_thread
from sai.tools.mcp.prompts import PromptCommand
from sai.workflows.plan import Plan


class Repl:
    """Takes each line that the user sends to a request or a command, one at a time."""

    def __init__(self, screen: Screen, settings: Settings, folder: str, session: str) -> None:
        self.state = ReplState(screen, settings, folder, session)
        self._first_folder = Path.cwd()
        self._pasting: asyncio.Task[None] | None = None
        self._mcp_resources: list[str] = []
        self._job: asyncio.Task[None] | None = None
        self._looking: set[asyncio.Task[None]] = set()
        self._warned: set[str] = set()

    async def run(self, typed: Sequence[str]) -> None:
        """Until cancelled. `typed` is what was sent while this was loading."""
        keyboard = self.state.screen.keyboard
        keyboard.on_send, keyboard.on_interrupt, self.state.screen.status = self._receive, self._interrupt, self._status
        keyboard.on_mode, keyboard.on_rewind = lambda: modes.cycle(self.state.agent), lambda: self._receive("/rewind")
        keyboard.on_paste, keyboard.on_image = self.state.pictures.from_paste, self._paste_image
        for text in typed:
            self.state.waiting.put_nowait(text)
        listing = asyncio.create_task(self._list_mcp_offers())
        try:
            self.state.recap(self.state.agent)
            while True:
                self._prepare()
                measuring = asyncio.create_task(self._measure_window())
                self._job = asyncio.create_task(self._handle(await self.state.waiting.get()))
                await asyncio.wait([self._job])
                measuring.cancel()
                with suppress(asyncio.CancelledError):
                    self._job.result()
        finally:
            for task in (listing, *self._looking):
                task.cancel()
            await self.state.transcript.details.close()
            if self._job and self._job.cancel():
                await asyncio.wait([self._job])
            self.state.agent.close()
            if self.state.agent.history:
                self.state.printer.gap()
                root = self.state.project.root
                where = "" if root == self._first_folder else f" -C {shlex.quote(str(root))}"
                self.state.printer.print(plain(f"To go on: sai -r {self.state.agent.conversation.name}{where}", "dim"))

    def _paste_image(self) -> None:
        async def paste() -> None:
            keyboard = self.state.screen.keyboard
            try:
                keyboard.draft.insert_text(await in_thread(self.state.pictures.from_clipboard))
            except ConfigError as error:
                keyboard.hint = str(error)
            self.state.screen.refresh()

        self._pasting = asyncio.create_task(paste())

    def _prepare(self) -> None:
        """Files may have changed since the last line."""
        self.state.own_commands = load_commands(self.state.project.policy, self._warn)
        for notice in self.state.agent.take_notices():
            self._warn(notice)
        purposes = {name: prompt.description for name, prompt in self.state.mcp_prompts.items()}
        purposes |= {name: command.description for name, command in self.state.own_commands.items()}
        purposes |= {name: command.purpose for name, command in slash.COMMANDS.items()}
        completer = DraftCompleter(purposes, lambda: [*self.state.project.workspace.files(), *self._mcp_resources])
        self.state.screen.keyboard.completer = ThreadedCompleter(completer)
        self.state.screen.refresh()

    async def _list_mcp_offers(self) -> None:
        """The servers start while the user types. The first request tells of any that fail."""
        if servers := self.state.agent.extensions.mcp:
            with suppress(SaiError):
                self.state.mcp_prompts, self._mcp_resources = await asyncio.gather(
                    servers.prompts(), servers.resources()
                )
                self._prepare()

    async def _mcp_prompt(self, name: str) -> PromptCommand | None:
        """Asked for afresh, since the servers are replaced along with the conversation."""
        servers = self.state.agent.extensions.mcp
        return (await servers.prompts()).get(name) if servers and ":" in name else None

    async def _measure_window(self) -> None:
        self.state.window = (await self.state.agent.llm.describe()).window
        self.state.screen.refresh()

    async def _handle(self, text: str) -> None:
        self.state.echo(text)
        try:
            if not self._is_command(text):
                plan = Plan(self.state.agent)
                worker = plan if plan.continued_by(text) else self.state.agent
                await self.state.request(worker.arun(text, images=self.state.pictures.in_text(text)))
            elif text.startswith("!"):
                await run_own_command(
                    text[1:], self.state.project.root, self.state.screen, self.state.agent.notes_for_model.append
                )
            else:
                name, *arguments = text[1:].split(None, 1)
                await self._run_command(name.lower(), "".join(arguments))
        except Exception as error:  # Even a fault in sai must not close the conversation.
            self.state.printer.say(explained(error), lead=Text("✗ ", "red"))
        except asyncio.CancelledError:
            self.state.give_back("")
            raise
        finally:
            self.state.printer.gap()

    async def _run_command(self, name: str, arguments: str) -> None:
        if command := slash.COMMANDS.get(name):
            if arguments and not command.usage:
                raise ConfigError(f"/{name} takes no argument")
            await command.run(self.state, arguments)
        elif own := load_commands(self.state.project.policy, self._warn).get(name):
            await self.state.request(
                self.state.agent.arun(own.prompt(arguments), images=self.state.pictures.in_text(arguments))
            )
        elif prompt := await self._mcp_prompt(name):
            expanded = await prompt.expanded(arguments)
            await self.state.request(self.state.agent.arun(expanded.text, images=expanded.images))
        else:
            raise ConfigError(f"there is no /{name}; /help lists the commands, and a leading space sends it as text")

    def _is_command(self, text: str) -> bool:
        """A path is no command, and neither are pasted lines that happen to start like one."""
        named = re.match(r"/([\w.:-]+)(\s|\Z)", text)
        if "\n" in text:
            return bool(named and named[1].lower() in ("plan", *self.state.own_commands, *self.state.mcp_prompts))
        return bool(named) or (text.startswith("!") and len(text) > 1)

    def _receive(self, text: str) -> None:
        text = "/help" if text == "/" else text
        # Only a request can carry an image, so a message with one waits its turn.
        if self.state.agent.busy and not (self._is_command(text) or self.state.pictures.in_text(text)):
            self.state.agent.steer(text)
            self.state.echo(text)
        elif text == "/exit" and self._working:
            self.state.screen.keyboard.on_quit()
        elif self._can_look_now(text):
            task = asyncio.create_task(self._handle(text))
            self._looking.add(task)
            task.add_done_callback(self._looking.discard)
        else:
            self.state.waiting.put_nowait(text)

    def _can_look_now(self, text: str) -> bool:
        """A command that only looks runs beside long work. Behind a waiting line, it keeps its turn."""
        command = slash.COMMANDS.get(text.lower().removeprefix("/")) if text.startswith("/") else None
        is_held_up = self.state.transcript.is_working or self.state.screen.asking
        return bool(command and command.looks and is_held_up and self.state.waiting.empty())

    def _interrupt(self) -> bool:
        if self.state.agent.busy:
            self.state.agent.stop()
        elif self._job and not self._job.cancelling():
            self._job.cancel()
        return self._working

    @property
    def _working(self) -> bool:
        return bool(self._job and not self._job.done())

    def _warn(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            self.state.transcript.show(Notice("warning", text))

    def _status(self) -> str:
        agent, waiting = self.state.agent, self.state.waiting.qsize()
        tokens = agent.conversation.tokens
        context = (
            f"{tokens / self.state.window:.0%} of {self.state.window / 1000:.0f}k"
            if self.state.window
            else f"{tokens:,} tokens"
        )
        hint = "" if self.state.results else "/help"
        if self._working:
            hint = "Esc stops"
        specialist = agent.pinned.name if agent.pinned else self.state.transcript.specialist
        mode, model = modes.LABELS[modes.mode_of(agent)], one_line(agent.llm.name, 28)
        queued = f"{waiting} queued" if waiting else ""
        parts = list(filter(None, (mode, specialist, model, context, self.state.cost, queued, hint)))
        for spare in (specialist, model, context):
            if spare in parts and len(" · ".join(parts)) > self.state.screen.width - 3:
                parts.remove(spare)
        return one_line(" · ".join(parts))
