"""The conversation at the terminal: each line is a request, a `/command` or a `!command`."""

import asyncio
import re
import shlex
from collections.abc import AsyncGenerator, Sequence
from contextlib import suppress
from pathlib import Path

from prompt_toolkit.completion import ThreadedCompleter
from rich.text import Text

from sai.agent.agent import Agent
from sai.agent.project import Project
from sai.cli.output import explained
from sai.cli.terminal import modes, slash
from sai.cli.terminal.approvals import Approver
from sai.cli.terminal.checking import LastVerdict
from sai.cli.terminal.clipboard import Pictures
from sai.cli.terminal.completion import DraftCompleter
from sai.cli.terminal.own_commands import OwnCommand, load_commands
from sai.cli.terminal.printer import Printer, plain
from sai.cli.terminal.screen import PROMPT, Screen
from sai.cli.terminal.shell import run_own_command
from sai.cli.terminal.transcript import Transcript
from sai.config.settings import Settings
from sai.core.errors import ConfigError, SaiError
from sai.core.events import Event, Notice, Result
from sai.core.text import counted, head_and_tail, one_line
from sai.core.threads import in_thread
from sai.tools.mcp.prompts import PromptCommand
from sai.workflows.plan import Plan

LONGEST_ECHO = 3000


class Repl:
    """Building one touches nothing on the screen, so it can be done on a thread."""

    def __init__(self, screen: Screen, settings: Settings, folder: str, session: str) -> None:
        self.screen = screen
        self.printer = Printer(screen)
        self.transcript = Transcript(self.printer)
        self.approver = Approver(self.transcript)
        self.first_settings = settings
        self._first_folder = Path.cwd()
        self.agent = self._new_agent(settings, folder, session=session)
        self.transcript.attach(self.agent)
        self.verdict = LastVerdict(self.project.root)
        self.pictures = Pictures(self.project.root)
        self._pasting: asyncio.Task[None] | None = None
        self.results: list[Result] = []
        self.undone = False
        """Whether the last request's changes have been taken back."""
        self.window: int | None = None
        self.own_commands: dict[str, OwnCommand] = {}
        self.mcp_prompts: dict[str, PromptCommand] = {}
        self._mcp_resources: list[str] = []
        self._waiting: asyncio.Queue[str] = asyncio.Queue()
        self._job: asyncio.Task[None] | None = None
        self._looking: set[asyncio.Task[None]] = set()
        self._warned: set[str] = set()

    @property
    def project(self) -> Project:
        """The folder, workspace and sandbox of the current agent."""
        assert self.agent.project
        return self.agent.project

    @property
    def cost(self) -> str:
        """What the conversation has cost, as text. A `+` means that some calls had no known price."""
        known = [result.cost for result in self.results if result.cost is not None]
        partly = any(result.cost is None and result.models for result in self.results)
        return f"${sum(known):.{2 if sum(known) >= 0.1 else 4}f}" + "+" * partly if known else ""

    async def run(self, typed: Sequence[str]) -> None:
        """Until cancelled. `typed` is what was sent while this was loading."""
        keyboard = self.screen.keyboard
        keyboard.on_send, keyboard.on_interrupt, self.screen.status = self._receive, self._interrupt, self._status
        keyboard.on_mode, keyboard.on_rewind = lambda: modes.cycle(self.agent), lambda: self._receive("/rewind")
        keyboard.on_paste, keyboard.on_image = self.pictures.from_paste, self._paste_image
        for text in typed:
            self._waiting.put_nowait(text)
        listing = asyncio.create_task(self._list_mcp_offers())
        try:
            self._recap(self.agent)
            while True:
                self._prepare()
                measuring = asyncio.create_task(self._measure_window())
                self._job = asyncio.create_task(self._handle(await self._waiting.get()))
                await asyncio.wait([self._job])
                measuring.cancel()
                with suppress(asyncio.CancelledError):
                    self._job.result()
        finally:
            for task in (listing, *self._looking):
                task.cancel()
            await self.transcript.details.close()
            if self._job and self._job.cancel():
                await asyncio.wait([self._job])
            self.agent.close()
            if self.agent.history:
                self.printer.gap()
                root = self.project.root
                where = "" if root == self._first_folder else f" -C {shlex.quote(str(root))}"
                self.printer.print(plain(f"To go on: sai -r {self.agent.conversation.name}{where}", "dim"))

    async def request(self, events: AsyncGenerator[Event]) -> None:
        """Show a request to its end. What the user sent too late for it becomes the next one."""
        result = await self.transcript.follow(events)
        self.results.append(result)
        self.undone = False
        if result.check:
            await in_thread(self.verdict.note, result.check)
        unheard = "\n".join(self.agent.unheard)
        if result.stop_reason in ("stopped", "error", "limit"):
            self._give_back(unheard)
        elif unheard:
            await self.request(self.agent.arun(unheard))

    def switch_to(self, session: str) -> None:
        """Another conversation, with the same model and specialist."""
        old, pinned = self.agent, self.agent.pinned and self.agent.pinned.name
        agent = self._new_agent(old.settings, self.project.root, session=session, llm=old.llm, agent=pinned)
        agent.rights.allow_edits = old.rights.allow_edits
        if modes.mode_of(old) != "edit":  # An answer that is kept for the project must not undo Shift-Tab.
            modes.set_mode(agent, modes.mode_of(old))
        self._recap(agent)  # A session that cannot be read fails here, and the old one stays.
        self.agent, self.results = agent, []
        self.transcript.attach(agent)
        old.close()

    def _new_agent(self, settings: Settings, folder: str | Path, **more: object) -> Agent:
        approver = self.approver
        agent = Agent.from_settings(settings, folder, approve=approver.approve, on_question=approver.answer, **more)
        agent.recall_answers()
        return agent

    def _paste_image(self) -> None:
        async def paste() -> None:
            keyboard = self.screen.keyboard
            try:
                keyboard.draft.insert_text(await in_thread(self.pictures.from_clipboard))
            except ConfigError as error:
                keyboard.hint = str(error)
            self.screen.refresh()

        self._pasting = asyncio.create_task(paste())

    def _recap(self, agent: Agent) -> None:
        """Where a resumed conversation left off."""
        history = agent.history
        self.transcript.specialist = agent.current_specialist.name if agent.current_specialist else ""
        if history:
            self.printer.say(f"Resumed {agent.conversation.name}: {counted(len(history), 'message')}", "dim")
            self._echo(next((each.request for each in reversed(history) if each.request), ""))
            if history[-1].role == "assistant":
                self.transcript.print_markdown(history[-1].content)

    def _prepare(self) -> None:
        """Files may have changed since the last line."""
        self.own_commands = load_commands(self.project.policy, self._warn)
        for notice in self.agent.take_notices():
            self._warn(notice)
        purposes = {name: prompt.description for name, prompt in self.mcp_prompts.items()}
        purposes |= {name: command.description for name, command in self.own_commands.items()}
        purposes |= {name: command.purpose for name, command in slash.COMMANDS.items()}
        completer = DraftCompleter(purposes, lambda: [*self.project.workspace.files(), *self._mcp_resources])
        self.screen.keyboard.completer = ThreadedCompleter(completer)
        self.screen.refresh()

    async def _list_mcp_offers(self) -> None:
        """The servers start while the user types. The first request tells of any that fail."""
        if servers := self.agent.extensions.mcp:
            with suppress(SaiError):
                self.mcp_prompts, self._mcp_resources = await asyncio.gather(servers.prompts(), servers.resources())
                self._prepare()

    async def _mcp_prompt(self, name: str) -> PromptCommand | None:
        """Asked for afresh, since the servers are replaced along with the conversation."""
        servers = self.agent.extensions.mcp
        return (await servers.prompts()).get(name) if servers and ":" in name else None

    async def _measure_window(self) -> None:
        self.window = (await self.agent.llm.describe()).window
        self.screen.refresh()

    async def _handle(self, text: str) -> None:
        self._echo(text)
        try:
            if not self._is_command(text):
                plan = Plan(self.agent)
                worker = plan if plan.continued_by(text) else self.agent
                await self.request(worker.arun(text, images=self.pictures.in_text(text)))
            elif text.startswith("!"):
                await run_own_command(text[1:], self.project.root, self.screen, self.agent.notes_for_model.append)
            else:
                name, *arguments = text[1:].split(None, 1)
                await self._run_command(name.lower(), "".join(arguments))
        except Exception as error:  # Even a fault in sai must not close the conversation.
            self.printer.say(explained(error), lead=Text("✗ ", "red"))
        except asyncio.CancelledError:
            self._give_back("")
            raise
        finally:
            self.printer.gap()

    async def _run_command(self, name: str, arguments: str) -> None:
        if command := slash.COMMANDS.get(name):
            if arguments and not command.usage:
                raise ConfigError(f"/{name} takes no argument")
            await command.run(self, arguments)
        elif own := load_commands(self.project.policy, self._warn).get(name):
            await self.request(self.agent.arun(own.prompt(arguments), images=self.pictures.in_text(arguments)))
        elif prompt := await self._mcp_prompt(name):
            expanded = await prompt.expanded(arguments)
            await self.request(self.agent.arun(expanded.text, images=expanded.images))
        else:
            raise ConfigError(f"there is no /{name}; /help lists the commands, and a leading space sends it as text")

    def _is_command(self, text: str) -> bool:
        """A path is no command, and neither are pasted lines that happen to start like one."""
        named = re.match(r"/([\w.:-]+)(\s|\Z)", text)
        if "\n" in text:
            return bool(named and named[1].lower() in ("plan", *self.own_commands, *self.mcp_prompts))
        return bool(named) or (text.startswith("!") and len(text) > 1)

    def _receive(self, text: str) -> None:
        text = "/help" if text == "/" else text
        # Only a request can carry an image, so a message with one waits its turn.
        if self.agent.busy and not (self._is_command(text) or self.pictures.in_text(text)):
            self.agent.steer(text)
            self._echo(text)
        elif text == "/exit" and self._working:
            self.screen.keyboard.on_quit()
        elif self._can_look_now(text):
            task = asyncio.create_task(self._handle(text))
            self._looking.add(task)
            task.add_done_callback(self._looking.discard)
        else:
            self._waiting.put_nowait(text)

    def _can_look_now(self, text: str) -> bool:
        """A command that only looks runs beside long work. Behind a waiting line, it keeps its turn."""
        command = slash.COMMANDS.get(text.lower().removeprefix("/")) if text.startswith("/") else None
        is_held_up = self.transcript.is_working or self.screen.asking
        return bool(command and command.looks and is_held_up and self._waiting.empty())

    def _interrupt(self) -> bool:
        if self.agent.busy:
            self.agent.stop()
        elif self._job and not self._job.cancelling():
            self._job.cancel()
        return self._working

    def _give_back(self, unheard: str) -> None:
        """After a stop or a failure nothing more runs by itself, and nothing typed is lost."""
        waiting = [self._waiting.get_nowait() for _ in range(self._waiting.qsize())]
        self.screen.keyboard.give_back("\n".join(filter(None, (unheard, *waiting))))

    @property
    def _working(self) -> bool:
        return bool(self._job and not self._job.done())

    def _echo(self, text: str) -> None:
        self.printer.gap()
        self.printer.say(head_and_tail(text, LONGEST_ECHO), "bold", Text(PROMPT, "bold cyan"))
        self.printer.gap()

    def _warn(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            self.transcript.show(Notice("warning", text))

    def _status(self) -> str:
        agent, waiting = self.agent, self._waiting.qsize()
        tokens = agent.conversation.tokens
        context = f"{tokens / self.window:.0%} of {self.window / 1000:.0f}k" if self.window else f"{tokens:,} tokens"
        hint = "Esc stops" if self._working else "" if self.results else "/help"
        specialist = agent.pinned.name if agent.pinned else self.transcript.specialist
        mode, model = modes.LABELS[modes.mode_of(agent)], one_line(agent.llm.name, 28)
        parts = [
            part
            for part in (mode, specialist, model, context, self.cost, waiting and f"{waiting} queued", hint)
            if part
        ]
        for spare in (specialist, model, context):
            if spare in parts and len(" · ".join(parts)) > self.screen.width - 3:
                parts.remove(spare)
        return one_line(" · ".join(parts))
