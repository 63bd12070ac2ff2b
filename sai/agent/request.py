"""One request, from the user's words to its Result."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from sai.agent.attachments import attached, attached_resources
from sai.agent.briefing import is_small
from sai.agent.orienting import orientation_for
from sai.agent.supervisor import Supervisor
from sai.approval import Gate
from sai.checks.verdict import Verdict
from sai.context.caller import Caller
from sai.core.budget import Budget
from sai.core.errors import LimitReached, ModelError, ModelFault, SaiError
from sai.core.events import Check, Emit, Notice, Result, StopReason
from sai.core.messages import Image, Message, Prompt
from sai.core.secrets.blanking import Secrets
from sai.core.text import paragraphs
from sai.core.threads import in_thread
from sai.intent.router import route
from sai.intent.specialists import Specialist
from sai.llm.llm import LLM
from sai.loop import Guide, Loop
from sai.sandbox.secrets import learn_nearby
from sai.tools.attended import attended_tools
from sai.tools.base import ToolContext
from sai.tools.toolbox import Toolbox

if TYPE_CHECKING:
    from sai.agent.agent import Agent
    from sai.tools.validation import OutputShape

DOCUMENTS_LIMIT = 16_000
_LOCKED = " You cannot change files."
_MAY_HAND_OVER = " Change no file, unless the request turns out to ask for that."

Ending = tuple[StopReason, str | None]
"""With the error, if there was one."""

running: ContextVar["Request"] = ContextVar("running")
"""The request that a tool or a step runs under."""


class Ask(NamedTuple):
    """`conduct`, if given, does the work in place of the loop, within the same rights, budget, undo and verdict."""

    text: str
    images: Sequence[Image] = ()
    output: "OutputShape | None" = None
    conduct: Callable[["Request"], Awaitable[str]] | None = None


class Request:
    """With a `parent`, it is a subagent's: held to the parent's rights and budget, and part of its changes."""

    def __init__(self, agent: "Agent", ask: Ask, emit: Emit, parent: "Request | None" = None) -> None:
        self.agent = agent
        self.ask = ask
        self.parent = parent
        self.secrets: Secrets = self._shared_secrets()
        self.emit: Emit = lambda event: emit(self.secrets.blanked(event))
        self.gate: Gate = Gate(agent.rights, parent=parent.gate if parent else None)
        self.budget: Budget = Budget(
            agent.settings.max_steps, agent.settings.max_cost, parent.budget if parent else None
        )
        self.context = ToolContext("", self.emit, self.gate, self.budget)
        self.specialist: Specialist | None = None
        self.supervisor: Supervisor | None = None
        self.answer = ""
        self.output: Any = None
        self.fault: ModelFault | Literal["cut_off"] | None = None
        self.verdict: Verdict | None = None
        """Without a project of its own, a request answers for its subagents' verdicts and changes."""
        self.changed: list[str] = []
        self._judges = bool(agent.desk) and not (parent and parent.project_holder)

    @property
    def project_holder(self) -> "Request | None":
        """This request or the nearest above it that works in a project."""
        return self if self.agent.desk else self.parent and self.parent.project_holder

    @property
    def _users_words(self) -> str:
        return self.parent._users_words if self.parent else self.ask.text

    async def run(self) -> Result:
        token = running.set(self)
        try:
            with ExitStack() as tidy:
                await self._learn_secrets()
                self._begin(tidy)
                ending = await self._work_in_time()
                if (hooks := self.agent.extensions.hooks) and not self.parent:
                    await hooks.at_end(self.answer, ending[0], self.emit)
        except asyncio.CancelledError:
            if self.parent:
                raise
            return self._result("stopped")
        except Exception as error:
            return self._result(*_ending_by(error))
        finally:
            running.reset(token)
            steering = self.agent.steering
            self.agent.unheard = [steering.popleft() for _ in range(len(steering))]
        return self._result(*ending)

    def _shared_secrets(self) -> Secrets:
        if self.agent.desk:
            return self.agent.desk.project.policy.secrets
        return self.parent.secrets if self.parent else self.agent.conversation.secrets

    async def _learn_secrets(self) -> None:
        """Before any text is sent or stored. The user's own words may hold one, from a pipe or a paste."""
        self.agent.conversation.secrets = self.secrets
        self.secrets.add_environment()
        if self._judges and self.agent.desk:
            await in_thread(learn_nearby, self.agent.desk.project.policy)
        self.ask = self.ask._replace(text=self.secrets.blank(self.ask.text))

    def _begin(self, tidy: ExitStack) -> None:
        conversation = self.agent.conversation
        conversation.open()
        tidy.callback(conversation.release)
        conversation.answer_open_calls()
        tidy.callback(self._close_history)
        if self._judges and self.agent.desk:
            workspace = self.agent.desk.project.workspace
            workspace.begin(self.ask.text)
            tidy.callback(workspace.end)
            tidy.callback(lambda: self.changed.extend(change.path for change in workspace.changes()))

    async def _work_in_time(self) -> Ending:
        seconds = self.agent.settings.timeout
        try:
            async with asyncio.timeout(seconds) as deadline:
                await self._work()
        except Exception as error:
            if isinstance(error, ModelError):
                self.fault = error.kind
            if isinstance(error, TimeoutError) and deadline.expired():
                return "limit", f"reached the time limit of {seconds:g} s; raise it with --timeout"
            return _ending_by(error)
        return self._ending()

    async def _work(self) -> None:
        await self._pass_on_notices()
        await self._assign()
        try:
            self.answer = await (self.ask.conduct(self) if self.ask.conduct else self._converse())
        except LimitReached:
            if self.supervisor:  # The work so far still deserves its verdict.
                self.verdict = await self.supervisor.verdict()
            raise
        if self.supervisor:
            self.specialist = self.supervisor.route.specialist
            self.verdict = await self.supervisor.verdict()

    async def _pass_on_notices(self) -> None:
        for notice in self.agent.take_notices(of_instructions=not self.parent):
            await self.emit(Notice("warning", notice))

    async def _assign(self) -> None:
        """Choose the specialist, and in a project the supervisor."""
        agent, desk = self.agent, self.agent.desk
        if not (desk or agent.pinned):
            return
        chosen = route(self.ask.text, agent.specialists, agent.current_specialist)
        if agent.pinned:
            chosen = chosen.given_to(agent.pinned)
        elif self.ask.conduct:
            chosen = chosen.given_to(agent.specialists["coder"])
        if self.ask.output and not chosen.change:  # A reply that must fit a schema cannot say that none was wanted.
            chosen = chosen._replace(wants="answer")
        if agent.rights.plan_only:
            chosen = chosen.given_to(chosen.specialist if chosen.specialist.read_only else agent.specialists["planner"])
        self.specialist = chosen.specialist
        self.gate.read_only = chosen.specialist.name if chosen.read_only else ""
        if not self.ask.conduct:
            await self.emit(Notice("agent", chosen.specialist.name))
        if desk:
            if self.parent and self.parent.supervisor:
                verifier = self.parent.supervisor.verifier
            else:
                verifier = None if self.gate.read_only else desk.project.verifier(agent.settings, self.gate.may_edit)
            self.supervisor = Supervisor(desk, verifier, self.ask.text, chosen, self.gate, self.emit, self._judges)

    async def _converse(self) -> str:
        agent, shape = self.agent, self.ask.output
        built_in = agent.desk.tools if agent.desk else []
        if agent.delegates:
            from sai.agent.subagents import delegation_tools

            built_in = [*built_in, *delegation_tools(agent)]
        models = agent.models.for_specialist(agent.llm, self.specialist)
        tools = await agent.extensions.added_to(built_in, self.emit)
        if agent.desk or agent.on_question:
            # A small model is only confused by more tools.
            answerer = agent.on_question if agent.on_question and not await is_small(models[0]) else None
            taken = {tool.spec.name for tool in tools}
            tools += [tool for tool in attended_tools(answerer) if tool.spec.name not in taken]
        toolbox = Toolbox(tools, self.context)
        frame = Prompt(agent.full_system_prompt, (), toolbox.specs, shape.schema if shape else None)
        caller = Caller(models, frame, agent.conversation, self.budget, self.emit)
        agent.conversation.add(await self._opening(models[0]))
        agent.notes_for_model = []
        loop = Loop(caller, toolbox, self.supervisor or Guide(), agent.steering, shape)
        try:
            answer = await loop.run()
        except ModelError as error:
            if error.kind in ("bad_request", "refusal"):
                agent.conversation.withdraw()
            raise
        finally:
            self.fault = "cut_off" if loop.cut_off else None
        self.output = loop.output
        await self._pass_on_notices()  # Those of a subfolder's instructions.
        return answer

    async def _opening(self, llm: LLM) -> Message:
        """Guidance and evidence go here, not in the system prompt, which must not change as specialists do."""
        agent, ask, desk, specialist = self.agent, self.ask, self.agent.desk, self.specialist
        parts = list(agent.notes_for_model)
        images, guidance = list(ask.images), self._new_guidance()
        parts.append(guidance)
        if desk and self.supervisor:
            desk.instructions.reset()
            agent.conversation.on_compaction = desk.instructions.reset
            for output in await attached(ask.text, desk, self.context):
                parts.append(output.text)
                images += output.images
            evidence = await self.supervisor.evidence(llm, agent.extensions)
            parts += [await orientation_for(agent, self.supervisor), evidence]
        if servers := agent.extensions.mcp:
            for output in await attached_resources(ask.text, self._users_words, servers, self.emit):
                parts.append(output.text)
                images += output.images
        if agent.extensions.has_documents:
            from sai.tools.documents import passages_for

            window = (await llm.describe()).window
            room = min(DOCUMENTS_LIMIT, (window or DOCUMENTS_LIMIT) - len(ask.text))
            parts.append(await passages_for(agent.documents, ask.text, room, self.emit))
        content = paragraphs(*parts, ask.text, ask.output.instruction if ask.output else None)
        name = specialist.name if specialist else ""
        message = Message("user", content, images=tuple(images), request=ask.text, agent=name, guidance=guidance)
        return message._replace(undo_id=desk.project.workspace.request.id if desk else "")

    def _new_guidance(self) -> str:
        """Empty if the model was last told the same. A reader's rights may differ from one request to the next."""
        specialist, messages = self.specialist, self.agent.conversation.messages
        if not specialist:
            return ""
        rights = _LOCKED if self.gate.read_only else _MAY_HAND_OVER if specialist.read_only else ""
        guidance = f"Act as the {specialist.name}.{rights} {specialist.guidance}".strip()
        last = next((each.guidance for each in reversed(messages) if each.guidance), guidance)
        is_known = specialist == self.agent.current_specialist and (last == guidance or not specialist.read_only)
        return "" if is_known else guidance

    def _close_history(self) -> None:
        """However the request ended, the next one finds a conversation that any provider accepts."""
        conversation = self.agent.conversation
        conversation.answer_open_calls()
        if conversation.messages and conversation.messages[-1].role != "assistant":
            conversation.add(Message("assistant", "[This request ended before I could finish.]"))

    def _ending(self) -> Ending:
        changed = self.changed or (self.supervisor and self.supervisor.workspace.changes())
        passed = self.verdict and self.verdict.check.status == "passed"
        if self.gate.declined and not (changed and passed):
            return "declined", None
        if self.verdict and self.verdict.blamed:
            return "check_failed", None
        if self.supervisor and self.supervisor.gave_up and not (changed and passed):
            return "error", "the model gave up; its answer says why"
        if self.verdict and self.verdict.undecided:
            return "unverified", None
        return "done", None

    def _result(self, stop_reason: StopReason, error: str | None = None) -> Result:
        cut_short = Check(None, "unverified", "the request ended before the check") if self.changed else None
        result = Result(
            answer=self.answer,
            stop_reason=stop_reason,
            output=self.output,
            agent=self.specialist.name if self.specialist else None,
            declined=list(self.gate.declined),
            models=list(self.budget.models),
            usage=self.budget.usage,
            cost=self.budget.cost,
            changed_files=sorted(set(self.changed)),
            check=self.verdict.check if self.verdict else cut_short,
            session=self.agent.conversation.name,
            error=error,
            fault=self.fault,
        )
        return self.secrets.blanked(result)


def _ending_by(error: Exception) -> Ending:
    if isinstance(error, LimitReached):
        return "limit", str(error)
    return "error", str(error) if isinstance(error, SaiError | OSError) else repr(error)
