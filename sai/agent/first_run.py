"""The check's first run in a repair, which the model need not wait for if the request says what is wrong."""

import asyncio

from sai.checks.verifier import Verifier
from sai.core.events import Notice
from sai.core.text import paragraphs
from sai.llm.llm import LLM
from sai.repair.briefing import Briefing

WAIT_SECONDS = 5.0
"""How long the model is kept waiting for evidence that it may not need."""
HEAD_START_SECONDS = 0.08
"""About what the check needs to get going. The first word to a server loads the HTTP stack, which would hold it up."""


class FirstRun:
    """It is a run on the old code, so it has to end before any file changes."""

    def __init__(self, briefing: Briefing) -> None:
        self.briefing = briefing
        self._task: asyncio.Task[str] | None = None

    async def start(self, verifier: Verifier, llm: LLM) -> None:
        """Start the check, and size the model up while it runs."""
        briefing = self.briefing
        await briefing.emit(Notice("check", f"Running {verifier.command}"))
        if verifier.trials.sandbox.leaves_nothing_behind:
            self._task = asyncio.create_task(briefing.first_run(verifier))
            await asyncio.sleep(HEAD_START_SECONDS)
        await briefing.size_up(llm)
        if briefing.small:  # Its check gets less time.
            await self.abandon()
        self._task = self._task or asyncio.create_task(briefing.first_run(verifier))

    async def report(self, must_finish: bool) -> str:
        """How the check went. Unless it `must_finish`, a slow one goes on in the background, and this is empty."""
        task = self._task
        assert task
        await asyncio.wait([task], timeout=None if must_finish else WAIT_SECONDS)
        if not task.done():
            await self.briefing.emit(Notice("check", "The model starts while the check goes on."))
            return ""
        self._task = None
        return task.result()

    async def late_report(self) -> str:
        """Once, after a run in the background has ended: how it went, and the code that a failure points to."""
        if not (self._task and self._task.done()):
            return ""
        task, self._task = self._task, None
        report = task.result()
        code = await self.briefing.code() if self.briefing.failure else ""
        return report and paragraphs("sai has meanwhile run the check on the unchanged code.", report, code)

    async def abandon(self) -> None:
        """End the run, if it is still going on."""
        if self._task and not self._task.done():
            task, self._task = self._task, None
            task.cancel()
            await asyncio.wait([task])
