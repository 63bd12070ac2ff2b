"""One review: the verdict on the work, and then Reviewer on each part of its diff."""

from collections.abc import AsyncGenerator

from sai.agent.agent import Agent
from sai.agent.ask import Ask
from sai.agent.branch import Branch, shown_to_reviewer
from sai.agent.request import Request
from sai.agent.subagents import Subagent
from sai.checks.verdict import Verdict
from sai.core.errors import LimitReached, SaiError, ToolError
from sai.core.events import Event, Notice
from sai.core.text import paragraphs
from sai.review.findings import SCHEMA, Finding, placed, worst_first
from sai.tools.validation import OutputShape

_TASK = "Review this diff. Report only faults that it brings or exposes. If there are none, the list is empty."


class Review:
    """Its fields are filled as its events are read. All the parts are one request, with one budget."""

    def __init__(self, agent: Agent, base: str | None, check_is_named: bool) -> None:
        assert agent.project
        self._agent = agent
        self._workspace = agent.project.workspace
        self._check_is_named = check_is_named
        # The diff that Reviewer usually gets is only the uncommitted one.
        agent.pinned = (agent.pinned or agent.specialists["reviewer"])._replace(wants_diff=False, read_only=True)
        self.branch = Branch(agent.project, base)
        self.verdict: Verdict | None = None
        self.findings: list[Finding] = []
        self.unplaced: list[Finding] = []
        """Those that point at no real line, even after Reviewer was told so."""

    def events(self) -> AsyncGenerator[Event]:
        """Run the review."""
        return self._agent.events(Ask("review the work"), self._conduct)

    async def _conduct(self, request: Request) -> str:
        parts = await self.branch.parts_for(request.setup.models_for(request.setup.pinned)[0])
        if not parts:
            return "Nothing has changed. To review a branch, pass --base."
        self.verdict = request.secrets.blanked(await self.branch.verdict(self._check_is_named))
        everything = ", ".join(change.path for change in self.branch.changes[:100])
        for number, part in enumerate(parts, 1):
            name = f"part {number} of {len(parts)}"
            await request.emit(Notice("progress", f"Reviewing {name}"))
            context = f"This is {name} of a change to: {everything}" if len(parts) > 1 else ""
            await self._review(request, name, paragraphs(context, shown_to_reviewer(part, self.verdict)))
        return ""

    async def _review(self, request: Request, name: str, shown: str) -> None:
        reviewer = Subagent(request, request.setup, [shown])
        wrong = self._take(await self._ask(reviewer, name, _TASK))
        if wrong:
            faults = "\n".join(f"- {why}: {finding.message}" for finding, why in wrong.items())
            task = f"These findings point at no real line:\n{faults}\nList only these again, rightly placed."
            # One that it drops in silence has still been reported once.
            corrected = await self._ask(reviewer, name, task)
            self.unplaced = worst_first([*self.unplaced, *(self._take(corrected) if corrected else wrong)])

    async def _ask(self, reviewer: Subagent, name: str, task: str) -> list[Finding]:
        result = await reviewer.ask(name, Ask(task, output=OutputShape(SCHEMA)))
        if result.output is None:
            failure = LimitReached if result.stop_reason == "limit" else SaiError
            raise failure(f"{name} was not reviewed: {result.error or result.answer}")
        return [reviewer.parent.secrets.blanked(Finding(**each)) for each in result.output["findings"]]

    def _take(self, findings: list[Finding]) -> dict[Finding, str]:
        """Keep those that point at a real line. Returns the others, each with what is wrong."""
        wrong = {}
        for finding in findings:
            try:
                self.findings.append(placed(finding, self._workspace, self.branch.changes))
            except ToolError as error:
                wrong[finding] = str(error)
        self.findings = worst_first(self.findings)
        return wrong
