"""Tool use in a project: evidence first, a failing check sent back, and the switch to short attempts."""

import asyncio
from collections.abc import Sequence
from functools import partial
from typing import override

from sai.agent.assignment import Assignment
from sai.agent.extensions import Extensions
from sai.agent.first_run import FirstRun
from sai.agent.idleness import QUESTION
from sai.agent.project import Project
from sai.agent.proof import NO_PROOF, advice_on_proof, wants_proof
from sai.agent.steering import Steering
from sai.agent.tool_use import ToolUse
from sai.checks.verdict import Verdict
from sai.context.caller import Caller
from sai.core.events import Notice
from sai.core.messages import Message, Reply
from sai.core.text import paragraphs
from sai.intent.specialists import Specialist
from sai.intent.targets import is_about_the_branch, rests_on_tests
from sai.llm.llm import LLM
from sai.loop import GIVE_UP, Guide, Next, gives_up
from sai.repair.replies import may_hold_edits, with_writes, without_tests
from sai.tools.git_diff import working_diff
from sai.tools.toolbox import Toolbox
lazy from sai.agent.branch import evidence_on_branch
lazy from sai.repair.attempts import Attempts
lazy from sai.repair.code_blocks import edits_from
lazy from sai.tools.holding import about_clashes

ROUNDS = 3
"""How often a failing check goes back to the model."""
FUMBLES_TO_SWITCH = 3
FILES_SHOWN = 100
_IN_CODE_BLOCKS = "To change or create a file, give its name, then only its new or changed functions in a code block."
_HONEST_WAY_OUT = f"If you cannot fix it, or the test is wrong, leave the tests alone and reply {GIVE_UP} and why."


class Supervisor(ToolUse):
    """The guide of a request in a project. It gives way to `Attempts` if the model cannot repair with tools."""

    def __init__(
        self, caller: Caller, toolbox: Toolbox, project: Project, assignment: Assignment, steering: Steering
    ) -> None:
        super().__init__(caller, toolbox)
        self.project = project
        self.assignment = assignment
        self.briefing = assignment.briefing
        self.steering = steering
        self._first_run = FirstRun(self.briefing)
        self._attempts: Attempts | None = None
        self._rounds = 0
        self._fumbles = 0
        self._took_code_blocks = False
        self._asked_for_proof = False

    async def evidence(self, llm: LLM, extensions: Extensions) -> str:
        """What the first message should hold beside the request."""
        assignment, briefing = self.assignment, self.briefing
        report = await self._report(llm)
        if assignment.route.wants != "answer" and assignment.gate.may_edit:
            # The sandbox gets ready while the model thinks, or in a huge tree while git is still at work.
            asyncio.get_running_loop().call_later(0.2, self.project.sandbox.warm_up)
        if briefing.small:
            await self._begin_attempts()
        if not briefing.small or extensions.extends_reach:
            return paragraphs(report, await briefing.code() if briefing.failure else "")
        # A small model that has what it needs does better without tools, so it gets them only if that fails.
        if assignment.wants_change:
            self._offers_tools = False
            return paragraphs(report, await briefing.code(), _IN_CODE_BLOCKS)
        if extensions.has_documents:
            self._offers_tools = False
            return report
        shown = paragraphs(report, await briefing.code())
        self._offers_tools = not (shown and assignment.route.specialist.read_only)
        return shown

    @override
    def successor(self) -> Guide:
        """The attempts, if they have just begun."""
        attempts, self._attempts = self._attempts, None
        return attempts.successor() if attempts else self

    @override
    def hear(self, steering: str) -> None:
        """The verdict and any later attempt go by the whole request."""
        self.briefing.add_to_request(steering)

    @override
    async def ask(self) -> Reply | None:
        """A first run that is still going on lasts for as long as the model only reads."""
        if report := await self._first_run.late_report():
            self.caller.conversation.add(Message("user", report))
        reply = await super().ask()
        if not (reply and self._only_reads(reply.message)):
            await self._first_run.abandon()
        return reply and await self._with_code_as_edits(reply)

    @override
    async def close(self) -> None:
        """End the first run, if the request has ended before it."""
        await self._first_run.abandon()

    def _only_reads(self, message: Message) -> bool:
        tools = [self.toolbox.tools.get(call.name) for call in message.calls]
        return bool(tools) and all(tool and tool.parallel for tool in tools)

    async def _with_code_as_edits(self, reply: Reply) -> Reply:
        """Code counts as an edit where the model should have made a change, has not, and has not given up."""
        briefing = self.briefing
        self._took_code_blocks = False
        expects_code = self.assignment.is_idle and (briefing.small or briefing.failure)
        if not (expects_code and may_hold_edits(reply)):
            return reply
        edits = edits_from(reply.message.content, briefing.workspace, briefing.paths)
        if briefing.failure:
            edits = without_tests(edits)
        if not edits:
            return reply
        self._took_code_blocks = True
        await self._begin_attempts()
        return await self._attempts.try_out(reply, edits) if self._attempts else with_writes(reply, edits)

    @override
    async def _decide(self, message: Message, results: Sequence[Message]) -> Next:
        assignment, route = self.assignment, self.assignment.route
        if self._attempts:  # This reply's code was the first attempt.
            return await self._attempts.review(message, results)
        assignment.idleness.note(message)
        if route.specialist.read_only and route.editor and assignment.has_changes:
            return await self._hand_over(route.editor)
        had_tools, self._offers_tools = self._offers_tools, True
        only_talked = not (message.calls or gives_up(message.content))
        if only_talked and not had_tools and assignment.is_idle:
            return Next(feedback="That changed no file. Make the change now, with your tools.")
        fumbled = _is_fumble(message, results)
        if message.calls and (fumbled or not self._took_code_blocks):
            self._fumbles = self._fumbles + 1 if fumbled else 0
            if self._is_repeating or self._fumbles >= FUMBLES_TO_SWITCH:
                await self._begin_attempts()
            return Next()
        return await self._conclude(message.content)

    @override
    async def _without_tools(self) -> str:
        briefing = self.briefing
        code = "" if briefing.paths else await briefing.code()
        briefing.small = True
        await self._begin_attempts()
        files = "\n".join(briefing.workspace.files()[:FILES_SHOWN])
        how = _IN_CODE_BLOCKS if self.assignment.wants_change else ""
        return paragraphs("You have no tools. The project's files:", files, code, how, briefing.request)

    @property
    @override
    def _expects_action(self) -> bool:
        return self.assignment.wants_change

    async def _report(self, llm: LLM) -> str:
        """The diff for a review, or the check's first run for a repair, and what the work will have to prove."""
        assignment, verifier = self.assignment, self.assignment.verifier
        wants_diff = assignment.route.specialist.wants_diff
        if assignment.is_repair and verifier and verifier.command and not wants_diff:
            await self._first_run.start(verifier, llm)
            return paragraphs(await self._first_report(), advice_on_proof(assignment))
        await self.briefing.size_up(llm)
        return await self._diff_to_review(llm) if wants_diff else advice_on_proof(assignment)

    async def _first_report(self) -> str:
        if self.briefing.small:  # Its attempts are aimed by this run.
            return await self._first_run.report(must_finish=True)
        waiting = partial(self._first_run.report, must_finish=rests_on_tests(self.briefing.request))
        report = await self.steering.unless_steered(waiting, self.emit)
        if report is None:
            await self._first_run.abandon()
        return report or ""

    async def _diff_to_review(self, llm: LLM) -> str:
        if not is_about_the_branch(self.briefing.request):
            return await working_diff(self.project.sandbox)
        return await evidence_on_branch(self.project, llm, self.emit)

    async def _hand_over(self, editor: Specialist) -> Next:
        """A reader who was only guessed at has made a change, and the gate has let it through."""
        self.assignment.hand_over(editor)
        self._offers_tools = True
        await self.emit(Notice("agent", editor.name))
        return Next(feedback=f"From here on, act as the {editor.name}. {editor.guidance}")

    async def _conclude(self, answer: str) -> Next:
        """The model has finished."""
        assignment = self.assignment
        if assignment.is_unchanged_and_unwatched and not gives_up(answer):
            if assignment.idleness.should_ask(answer):
                return Next(feedback=QUESTION)
            answer = assignment.idleness.answer_after(answer)
        verdict = await self.steering.unless_steered(partial(self._verdict, answer), self.emit)
        if self.steering.pending:
            return Next()
        if clashes := await self._clashes():
            return Next(feedback=clashes)
        if verdict and self._may_go_back(answer) and (feedback := await self._objection(verdict)):
            return Next(feedback=feedback)
        if assignment.is_idle and not assignment.is_repair:
            await self.emit(Notice("warning", "No file was changed."))
        return Next(answer)

    async def _verdict(self, answer: str) -> Verdict | None:
        """While a failure can still go back to the model, the first one found will do."""
        if self._may_go_back(answer) and self._rounds < ROUNDS and (early := await self.assignment.early_verdict()):
            return early
        return await self.assignment.verdict(answer)

    async def _clashes(self) -> str:
        """In an attempt, what the user has saved meanwhile wins, and the model makes its change again on top of it."""
        held = self.assignment.workspace.held
        if not (held and self.assignment.is_judged):
            return ""
        if clashes := about_clashes(held.drop_clashes()):
            await self.emit(Notice("warning", clashes))
        return clashes

    async def _objection(self, verdict: Verdict) -> str:
        """Why the work goes back to the model. Empty if it does not."""
        if not self._asked_for_proof and wants_proof(self.assignment, verdict):
            self._asked_for_proof = True
            await self.emit(Notice("check", "No test fails without the change; back to the model for one"))
            return NO_PROOF
        if not verdict.blamed or self._rounds == ROUNDS:
            return ""
        self._rounds += 1
        await self.emit(Notice("check", f"{verdict.check}; back to the model ({self._rounds} of {ROUNDS})"))
        if self._rounds > 1:  # It was shown the failure twice, and may only be able to talk about it.
            await self._begin_attempts()
        return f"{verdict.feedback}\n{_HONEST_WAY_OUT}"

    def _may_go_back(self, answer: str) -> bool:
        assignment = self.assignment
        if gives_up(answer) or not assignment.gate.may_edit:
            return False
        # With no change made, a red suite is the model's business only in a repair.
        return assignment.has_changes or (assignment.is_repair and not assignment.gate.declined)

    async def _begin_attempts(self) -> None:
        """Only for a failing check, and only while there is no work that an attempt could spoil."""
        verifier, failure = self.assignment.verifier, self.briefing.failure
        if not (verifier and failure and self.assignment.is_idle):
            return
        attempts = Attempts(self.caller, self.briefing, verifier, self.assignment.gate, afterwards=self)
        if await attempts.aim_at(failure, self.briefing.heat):
            self._attempts = attempts
            await self.emit(Notice("check", "Working in short attempts, each tested before it is written."))


def _is_fumble(message: Message, results: Sequence[Message]) -> bool:
    """Whether every call failed as if the model could not work the tools. A failing command is only debugging."""
    pairs = zip(message.calls, results, strict=True)
    return bool(results) and all(result.is_error and call.name != "bash" for call, result in pairs)
