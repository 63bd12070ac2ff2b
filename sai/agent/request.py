"""One request, from the user's words to its Result."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack
from contextvars import ContextVar
from typing import Any, Literal

from sai.agent.ask import Ask
from sai.agent.assignment import Assignment
from sai.agent.chat import Chat
from sai.agent.dialogue import Dialogue
from sai.agent.setup import Setup
from sai.approval import Gate
from sai.checks.verdict import Verdict
from sai.checks.verifier import Verifier
from sai.core.budget import Budget
from sai.core.errors import LimitReached, ModelError, ModelFault, SaiError
from sai.core.events import Attempt, Check, Emit, Notice, Result, StopReason
from sai.core.secrets.blanking import Secrets
from sai.core.threads import in_thread
from sai.intent.router import Route
from sai.intent.specialists import Specialist
from sai.llm.llm import LLM
from sai.loop import gives_up
from sai.repair.briefing import Briefing
from sai.tools.base import ToolContext
lazy from sai.agent.escalation import Escalation, Outcome

Ending = tuple[StopReason, str | None]
"""Why a request ended, and the error if there was one."""

Conduct = Callable[["Request"], Awaitable[str]]
"""Does a request's work in place of the loop, within the same rights, budget, undo and verdict. Returns the answer."""

running: ContextVar[Request] = ContextVar("running")
"""The request that a tool or a step runs under."""


class Request:
    """With a `parent`, it is a subagent's: held to the parent's rights and budget, and part of its changes."""

    def __init__(self, setup: Setup, chat: Chat, ask: Ask, emit: Emit, parent: Request | None = None) -> None:
        self.setup = setup
        self.chat = chat
        self.ask = ask
        self.parent = parent
        self.secrets: Secrets = self._shared_secrets()
        self.emit: Emit = lambda event: emit(self.secrets.blanked(event))
        self.gate: Gate = Gate(setup.rights, parent=parent.gate if parent else None)
        self.budget: Budget = Budget(
            setup.settings.max_steps, setup.settings.max_cost, parent.budget if parent else None
        )
        self.assignment: Assignment | None = None
        self.answer = ""
        self.verdict: Verdict | None = None
        """Without a project of its own, a request answers for its subagents' verdicts and changes."""
        self.changed: list[str] = []
        self._specialist: Specialist | None = None
        self._output: Any = None
        self._attempts: list[Attempt] = []
        self._fault: ModelFault | Literal["cut_off"] | None = None
        # Only the outermost request in a project has an entry in the undo history, and a verdict.
        self._own_project = None if parent and parent.project_holder else setup.project

    @property
    def project_holder(self) -> Request | None:
        """This request or the nearest above it that works in a project."""
        return self if self.setup.project else self.parent and self.parent.project_holder

    async def run(self, conduct: Conduct | None = None) -> Result:
        """Whatever goes wrong is reported in the Result. Cancelling it stops the work."""
        token = running.set(self)
        try:
            with ExitStack() as tidy:
                await self._learn_secrets()
                self._begin(tidy)
                ending = await self._work_in_time(conduct)
                if (hooks := self.setup.extensions.hooks) and not self.parent:
                    await hooks.at_end(self.answer, ending[0], self.emit)
        except asyncio.CancelledError:
            if self.parent:
                raise
            return self._result("stopped")
        except Exception as error:
            return self._result(*_ending_by(error))
        finally:
            running.reset(token)
            self.chat.unheard = self.chat.steering.take_all()
        return self._result(*ending)

    async def judge(self) -> Verdict | None:
        """Take the verdict on the work so far. It is the result's, unless another is taken later."""
        if self.assignment:
            self.verdict = await self.assignment.verdict(self.answer)
        return self.verdict if self.assignment else None

    @property
    def _users_words(self) -> str:
        return self.parent._users_words if self.parent else self.ask.text

    def _shared_secrets(self) -> Secrets:
        if self.setup.project:
            return self.setup.project.policy.secrets
        return self.parent.secrets if self.parent else self.chat.conversation.secrets

    async def _learn_secrets(self) -> None:
        """Before any text is sent or stored. The user's own words may hold one, from a pipe or a paste."""
        self.chat.conversation.secrets = self.secrets
        self.secrets.add_environment()
        if self._own_project:
            await in_thread(self._own_project.learn_secrets)
        self.ask = self.ask._replace(text=self.secrets.blank(self.ask.text))

    def _begin(self, tidy: ExitStack) -> None:
        conversation = self.chat.conversation
        conversation.open()
        tidy.callback(conversation.release)
        conversation.answer_open_calls()
        tidy.callback(self.chat.close_history)
        if self._own_project:
            workspace = self._own_project.workspace
            workspace.begin(self.ask.text)
            tidy.callback(workspace.end)
            tidy.callback(lambda: self.changed.extend(change.path for change in workspace.changes()))

    async def _work_in_time(self, conduct: Conduct | None) -> Ending:
        seconds = self.setup.settings.timeout
        try:
            async with asyncio.timeout(seconds) as deadline:
                await self._work(conduct)
        except Exception as error:
            if isinstance(error, ModelError):
                self._fault = error.kind
            if isinstance(error, TimeoutError) and deadline.expired():
                return "limit", f"reached the time limit of {seconds:g} s; raise it with --timeout"
            return _ending_by(error)
        return self._ending()

    async def _work(self, conduct: Conduct | None) -> None:
        await self._pass_on_notices()
        if self.setup.project or self.setup.pinned:
            route = self._route(is_conducted=bool(conduct))
            self._specialist = route.specialist
            self.gate.read_only = route.specialist.name if route.read_only else ""
            if not conduct:
                await self.emit(Notice("agent", route.specialist.name))
            self._assign(route, self._verifier())
        if conduct:
            await self._answer_with(conduct(self))
        elif self.assignment and (turns := await self._models_for_attempts(self.assignment)):
            await self._work_in_attempts(self.assignment, turns)
        else:
            await self._answer_with(self._converse(self.setup.models_for(self._specialist), self.chat, self.emit))

    async def _models_for_attempts(self, assignment: Assignment) -> list[list[LLM]]:
        """Empty unless several attempts are allowed, and a check could tell them apart."""
        may_change = assignment.is_judged and self.gate.may_edit and assignment.route.wants in ("change", "unclear")
        turns = self.setup.models_for_attempts(assignment.route.specialist) if may_change else []
        if len(turns) < 2:
            return []
        if not (assignment.verifier and assignment.verifier.command):
            await self.emit(Notice("warning", "There is no check to judge attempts by, so there will be only one."))
            return []
        return turns

    async def _work_in_attempts(self, first: Assignment, turns: list[list[LLM]]) -> None:
        route, verifier = first.route, first.verifier

        async def attempt(models: Sequence[LLM], chat: Chat, emit: Emit) -> None:
            self.answer, self.verdict, self._output, self._specialist = "", None, None, route.specialist
            self._assign(route, verifier)
            await self._answer_with(self._converse(models, chat, emit))

        def outcome() -> Outcome:
            return Outcome(self._ending()[0], self.verdict, self.answer)

        assert self._own_project
        context = ToolContext("", self.emit, self.gate, self.budget)
        escalation = Escalation(self._own_project, self.chat, context, attempt, outcome)
        self._attempts = escalation.attempts
        try:
            await escalation.run(turns)
        finally:
            if escalation.verdict_is_stale:
                self.verdict = None
        if escalation.verdict_is_stale:
            await self.judge()

    async def _answer_with(self, work: Awaitable[str]) -> None:
        try:
            self.answer = await work
        except LimitReached:
            await self.judge()  # The work so far still deserves its verdict.
            raise
        if self.assignment:
            self._specialist = self.assignment.route.specialist
        await self.judge()

    async def _pass_on_notices(self) -> None:
        for notice in self.chat.take_notices(of_instructions=not self.parent):
            await self.emit(Notice("warning", notice))

    def _route(self, is_conducted: bool) -> Route:
        setup = self.setup
        route = setup.route_for(self.ask.text, self.chat.last_specialist(setup.specialists))
        if is_conducted and not setup.pinned:
            route = route.given_to(setup.specialists["coder"])
        if self.ask.output and not route.change:  # A reply that must fit a schema cannot say that none was wanted.
            route = route._replace(wants="answer")
        if setup.rights.plan_only:
            route = route.given_to(route.specialist if route.specialist.read_only else setup.specialists["planner"])
        return route

    def _verifier(self) -> Verifier | None:
        """A subagent shares its parent's, and so the runs that were already made."""
        if self.parent and self.parent.assignment:
            return self.parent.assignment.verifier
        if self.gate.read_only or not self.setup.project:
            return None
        return self.setup.project.verifier(self.setup.settings, self.gate.may_edit)

    def _assign(self, route: Route, verifier: Verifier | None) -> None:
        if given := self.chat.project_context:
            briefing = Briefing(given.project.workspace, given.instructions, given.rules, self.ask.text, self.emit)
            self.assignment = Assignment(route, briefing, verifier, self.gate, is_judged=bool(self._own_project))

    async def _converse(self, models: Sequence[LLM], chat: Chat, emit: Emit) -> str:
        verifier = self.assignment.verifier if self.assignment else None
        context = ToolContext("", emit, self.gate, self.budget, verifier.run_command if verifier else None)
        dialogue = Dialogue(self.setup, chat, self.ask, context, self._users_words)
        try:
            answer = await dialogue.run(models, self._specialist, self.assignment)
        finally:
            self._fault = "cut_off" if dialogue.loop.cut_off else None
        self._output = dialogue.loop.output
        await self._pass_on_notices()  # Those of a subfolder's instructions.
        return answer

    def _ending(self) -> Ending:
        verdict = self.verdict
        changed = self.changed or (self.assignment and self.assignment.workspace.changes())
        has_passing_work = changed and verdict and verdict.check.status == "passed"
        if self.gate.declined and not has_passing_work:
            return "declined", None
        if verdict and verdict.blamed:
            return "check_failed", None
        if self.assignment and gives_up(self.answer) and not has_passing_work:
            return "error", "the model gave up; its answer says why"
        if verdict and verdict.undecided:
            return "unverified", None
        return "done", None

    def _result(self, stop_reason: StopReason, error: str | None = None) -> Result:
        cut_short = Check(None, "unverified", "the request ended before the check") if self.changed else None
        result = Result(
            answer=self.answer,
            stop_reason=stop_reason,
            output=self._output,
            agent=self._specialist.name if self._specialist else None,
            declined=list(self.gate.declined),
            models=list(self.budget.models),
            usage=self.budget.usage,
            cost=self.budget.cost,
            changed_files=sorted(set(self.changed)),
            check=self.verdict.check if self.verdict else cut_short,
            session=self.chat.conversation.name,
            error=error,
            fault=self._fault,
            attempts=[*self._attempts[:-1], *(last._replace(outcome=stop_reason) for last in self._attempts[-1:])],
        )
        return self.secrets.blanked(result)


def _ending_by(error: Exception) -> Ending:
    if isinstance(error, LimitReached):
        return "limit", str(error)
    return "error", str(error) if isinstance(error, SaiError | OSError) else repr(error)
