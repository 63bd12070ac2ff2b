"""A request in several attempts. Each starts afresh, and only one that does not fail its check is written."""

import copy
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from sai.agent.chat import Chat
from sai.agent.project import Project
from sai.agent.tool_use import Stuck
from sai.checks.verdict import Verdict
from sai.core.errors import LimitReached
from sai.core.events import AgentMessage, Attempt, Emit, Event, Notice, StopReason
from sai.core.messages import Message
from sai.core.text import head_and_tail, one_line, paragraphs
from sai.llm.llm import LLM
from sai.tools.base import ToolContext
from sai.tools.reviewing import apply_held
from sai.workspace.held import Held

FAILURE_LIMIT = 1500
"""Characters about one failed attempt that the later ones are told."""
_HELD = "It is written only if it passes."
_PUT_ASIDE = "The changes were put aside, so the folder is as it was. `sai redo` applies them."


class Outcome(NamedTuple):
    """How an attempt would have ended, had it been the whole request."""

    stop_reason: StopReason
    verdict: Verdict | None
    answer: str


Work = Callable[[Sequence[LLM], Chat, Emit], Awaitable[None]]
"""Makes one attempt with these models, in this chat, and takes the verdict on it."""


class Escalation:
    """`work` makes an attempt, and `outcome` tells how the latest one went."""

    def __init__(
        self, project: Project, chat: Chat, context: ToolContext, work: Work, outcome: Callable[[], Outcome]
    ) -> None:
        self.project = project
        self.workspace = project.workspace
        self.chat = chat
        self.context = context
        self.attempts: list[Attempt] = []
        self.verdict_is_stale = False
        """An attempt passed, but the project did not get just what was checked, as when the user kept only a part."""
        self._work = work
        self._outcome = outcome
        self._failures: list[str] = []
        self._latest_chat: Chat | None = None
        self._final_message: AgentMessage | None = None
        self._unwritten: Held | None = None
        """The latest changes that have not reached the project."""
        self._was_written = False

    async def run(self, turns: Sequence[Sequence[LLM]]) -> None:
        """Make attempts until one does not fail. `turns` has the model of each, followed by its fallbacks."""
        emit = self.context.emit
        try:
            for number, models in enumerate(turns, 1):
                await emit(Notice("progress", f"Attempt {number} of {len(turns)}, with {models[0].name}. {_HELD}"))
                is_last = number == len(turns)
                failure = await self._attempt(models, is_last)
                if not failure or is_last or self._user_refused:
                    break
                if self._final_message:
                    await emit(replace(self._final_message, final=False))
                self._failures.append(head_and_tail(failure, FAILURE_LIMIT))
                await emit(Notice("progress", f"Attempt {number} is put aside: {one_line(self.attempts[-1].detail)}"))
            if self._final_message:
                await emit(self._final_message)
        finally:
            # This does not wait for anything, so that it is also done after a stop.
            was_put_aside = bool(self._unwritten and self.workspace.put_aside(self._unwritten))
            self._keep_history(was_put_aside)
            if was_put_aside:
                await emit(Notice("warning", _PUT_ASIDE))

    @property
    def _user_refused(self) -> bool:
        """Another attempt would not know what a person has said no to."""
        gate = self.context.gate
        return bool(gate.declined and gate.rights.approve)

    async def _attempt(self, models: Sequence[LLM], is_last: bool) -> str:
        """What failed, or nothing if the work is over. The attempt is recorded however it ends."""
        budget, seen = self.context.budget, copy.deepcopy(self.workspace.seen)
        before, failure = copy.copy(budget), ""
        stop_reason: StopReason = "stopped"
        try:
            stop_reason, failure = await self._work_and_write(models, is_last)
            return failure
        finally:
            if not self._was_written:
                self.workspace.seen = seen
            detail = one_line(failure.partition("\n")[0], FAILURE_LIMIT)
            self.attempts.append(Attempt(models[0].name, stop_reason, budget.cost_since(before), detail))

    async def _work_and_write(self, models: Sequence[LLM], is_last: bool) -> tuple[StopReason, str]:
        limit: LimitReached | None = None
        with self.workspace.holding() as held:
            try:
                await self._work(models, self._fresh_chat(), self._emit_all_but_the_answer)
            except LimitReached as error:
                limit = error
            finally:
                self._unwritten = held if held.files else self._unwritten
            outcome = self._outcome()
            failure = _failure_of(outcome, has_changes=bool(held.files))
            checked = self.workspace.fingerprint()
        achieved_nothing = failure or not held.files
        if isinstance(limit, Stuck) and achieved_nothing and not is_last:
            return "limit", f"the model kept repeating the same calls\n{failure}"
        if not failure:
            try:
                await self._write(held)
            finally:
                self.verdict_is_stale = self.workspace.fingerprint() != checked
        if limit:
            raise limit
        return outcome.stop_reason, failure

    async def _write(self, held: Held) -> None:
        if not held.everything:
            self._unwritten = None
            return
        self._was_written = await apply_held(self.workspace, held, self.project.sandbox.mounts_views, self.context)
        if self._was_written:
            self._unwritten = None

    def _fresh_chat(self) -> Chat:
        """The conversation as it was before the request, with what failed and what the user has added since."""
        if self._latest_chat:
            heard = [message.content for message in self._new_messages() if message.steering]
            self.chat.steering.pending.extendleft(reversed(heard))
        chat = self._latest_chat = copy.copy(self.chat)
        chat.conversation = self.chat.conversation.unsaved_copy()
        chat.notes_for_model = [*self.chat.notes_for_model, _about_failures(self._failures)]
        self._final_message = None
        return chat

    async def _emit_all_but_the_answer(self, event: Event) -> None:
        """Only the last attempt's answer is the request's."""
        if isinstance(event, AgentMessage) and event.final:
            self._final_message = event
        else:
            await self.context.emit(event)

    def _new_messages(self) -> list[Message]:
        assert self._latest_chat
        return self._latest_chat.conversation.messages[len(self.chat.conversation.messages) :]

    def _keep_history(self, was_put_aside: bool) -> None:
        """The conversation gets the last attempt, and is told if its changes are not in the folder."""
        messages, conversation = self._new_messages() if self._latest_chat else [], self.chat.conversation
        for message in messages:
            conversation.add(message)
        if messages:
            self.chat.notes_for_model = []
        if messages and was_put_aside:
            conversation.answer_open_calls()
            conversation.add(Message("user", paragraphs(f"[{_PUT_ASIDE}]", *map(str, self.context.gate.declined))))


def _failure_of(outcome: Outcome, has_changes: bool) -> str:
    """Why an attempt does not count, with the gist on the first line. Empty if another would do no better."""
    verdict = outcome.verdict
    did_nothing = verdict and verdict.undecided and not has_changes
    if verdict and (verdict.blamed or verdict.lacks_proof or did_nothing):
        gist = verdict.check._replace(command=None)
        return f"{gist}\n{verdict.check.failure}".rstrip()
    return f"the model gave up\n{outcome.answer}" if outcome.stop_reason == "error" else ""


def _about_failures(failures: Sequence[str]) -> str:
    if not failures:
        return ""
    heading = "Earlier attempts at this request failed, and none of their changes are in the project. They ended so:"
    return paragraphs(heading, *dict.fromkeys(failures))
