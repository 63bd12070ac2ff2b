"""What the REPL and its commands share: the agent, the screen, and the results so far."""

import asyncio
from collections.abc import AsyncGenerator
from pathlib import Path

from rich.text import Text

from sai.agent.agent import Agent
from sai.agent.project import Project
from sai.cli.terminal import modes
from sai.cli.terminal.approvals import Approver
from sai.cli.terminal.clipboard import Pictures
from sai.cli.terminal.last_verdict import LastVerdict
from sai.cli.terminal.own_commands import OwnCommand
from sai.cli.terminal.printer import Printer
from sai.cli.terminal.screen import PROMPT, Screen
from sai.cli.terminal.transcript import Transcript
from sai.config.settings import Settings
from sai.core.events import Event, Result
from sai.core.text import counted, head_and_tail
from sai.core.threads import in_thread
from sai.tools.mcp.prompts import PromptCommand

LONGEST_ECHO = 3000


class ReplState:
    """Building one touches nothing on the screen, so it can be done on a thread."""

    def __init__(self, screen: Screen, settings: Settings, folder: str, session: str) -> None:
        self.screen = screen
        self.printer = Printer(screen)
        self.transcript = Transcript(self.printer)
        self.approver = Approver(self.transcript)
        self.first_settings = settings
        self.agent = self._new_agent(settings, folder, session=session)
        self.transcript.attach(self.agent)
        self.verdict = LastVerdict(self.project.root)
        self.pictures = Pictures(self.project.root)
        self.results: list[Result] = []
        self.undone = False
        """Whether the last request's changes have been taken back."""
        self.window: int | None = None
        self.own_commands: dict[str, OwnCommand] = {}
        self.mcp_prompts: dict[str, PromptCommand] = {}
        self.waiting: asyncio.Queue[str] = asyncio.Queue()
        """The lines that were sent and not yet handled."""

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
        if not known:
            return ""
        decimals = 2 if sum(known) >= 0.1 else 4
        return f"${sum(known):.{decimals}f}" + ("+" if partly else "")

    async def request(self, events: AsyncGenerator[Event]) -> None:
        """Show a request to its end. What the user sent too late for it becomes the next one."""
        result = await self.transcript.follow(events)
        self.results.append(result)
        self.undone = False
        if result.check:
            await in_thread(self.verdict.note, result.check)
        unheard = "\n".join(self.agent.unheard)
        if result.stop_reason in ("stopped", "error", "limit"):
            self.give_back(unheard)
        elif unheard:
            await self.request(self.agent.arun(unheard))

    def switch_to(self, session: str) -> None:
        """Another conversation, with the same model and specialist."""
        old, pinned = self.agent, self.agent.pinned and self.agent.pinned.name
        agent = self._new_agent(old.settings, self.project.root, session=session, llm=old.llm, agent=pinned)
        agent.rights.allow_edits = old.rights.allow_edits
        if modes.mode_of(old) != "edit":  # An answer that is kept for the project must not undo Shift-Tab.
            modes.set_mode(agent, modes.mode_of(old))
        self.recap(agent)  # A session that cannot be read fails here, and the old one stays.
        self.agent, self.results = agent, []
        self.transcript.attach(agent)
        old.close()

    def recap(self, agent: Agent) -> None:
        """Where a resumed conversation left off."""
        history = agent.history
        self.transcript.specialist = agent.current_specialist.name if agent.current_specialist else ""
        if history:
            self.printer.say(f"Resumed {agent.conversation.name}: {counted(len(history), 'message')}", "dim")
            self.echo(next((each.request for each in reversed(history) if each.request), ""))
            if history[-1].role == "assistant":
                self.transcript.print_markdown(history[-1].content)

    def give_back(self, unheard: str) -> None:
        """After a stop or a failure nothing more runs by itself, and nothing typed is lost."""
        waiting = [self.waiting.get_nowait() for _ in range(self.waiting.qsize())]
        self.screen.keyboard.give_back("\n".join(filter(None, (unheard, *waiting))))

    def echo(self, text: str) -> None:
        """Show a line of the user's in the transcript."""
        self.printer.gap()
        self.printer.say(head_and_tail(text, LONGEST_ECHO), "bold", Text(PROMPT, "bold cyan"))
        self.printer.gap()

    def _new_agent(self, settings: Settings, folder: str | Path, **more: object) -> Agent:
        approver = self.approver
        agent = Agent.from_settings(settings, folder, approve=approver.approve, on_question=approver.answer, **more)
        agent.recall_answers()
        return agent
