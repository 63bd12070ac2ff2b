"""`sai run` at a terminal: the REPL's renderer and approval prompt, on standard error."""

import sys
import termios
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager

from sai.agent.agent import Agent
from sai.approval import ApprovalRequest, Decision
from sai.cli.terminal.approvals import Approver
from sai.cli.terminal.printer import Printer
from sai.cli.terminal.screen import Screen
from sai.cli.terminal.transcript import Transcript
from sai.core.events import Event, Result
from sai.tools.attended import Question


class OneRequest:
    """The keyboard is read only during a question: at other times, what is typed is meant for the shell."""

    def __init__(self, agent: Agent, answers: bool) -> None:
        def interrupt() -> bool:
            agent.stop()
            return True

        self._screen = Screen(sys.stderr)
        self._screen.keyboard.on_interrupt = self._screen.keyboard.on_quit = interrupt
        self._screen.keyboard.on_send = agent.steer
        self._transcript = Transcript(Printer(self._screen), answers)
        self._transcript.attach(agent)
        self._following = False

    async def follow(self, events: AsyncGenerator[Event]) -> Result:
        """Show the events as they come, and return their Result."""
        self._following = True
        try:
            await self._screen.open(listen=False)
            return await self._transcript.follow(events)
        finally:
            self._following = False
            await self._screen.close()

    async def approve(self, request: ApprovalRequest) -> Decision:
        """Put the gate's question to the user."""
        async with self._listening() as approver:
            return await approver.approve(request)

    async def answer(self, question: Question) -> str | None:
        """Put the model's question to the user. None leaves it to the model."""
        async with self._listening() as approver:
            return await approver.answer(question)

    @asynccontextmanager
    async def _listening(self) -> AsyncIterator[Approver]:
        try:
            await self._screen.close()
            termios.tcflush(sys.stdin, termios.TCIFLUSH)  # What was typed ahead is no answer.
            await self._screen.open()
            yield Approver(self._transcript)
        finally:
            await self._transcript.details.close()
            await self._screen.close()
            if self._following:
                await self._screen.open(listen=False)
