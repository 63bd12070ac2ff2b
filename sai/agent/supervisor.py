"""Guiding the loop through work in a project: which way of working suits the model, and sai's own verdict."""

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING

from sai.agent.briefing import Briefing
from sai.agent.extensions import Extensions
from sai.agent.idleness import QUESTION, Idleness
from sai.agent.project import GIVE_UP, Desk
from sai.approval import Gate
from sai.checks.verdict import Verdict, undecided
from sai.checks.verifier import Verifier
from sai.code.test_files import is_test_path
from sai.core.events import Check, Emit, Notice
from sai.core.messages import Message, Prompt, Reply
from sai.core.text import paragraphs
from sai.intent.router import Route
from sai.intent.specialists import Specialist
from sai.intent.targets import aim_of, is_about_the_branch
from sai.llm.llm import LLM
from sai.loop import Guide, Next
from sai.tools.git_diff import working_diff
from sai.tools.text_calls import new_call
from sai.workspace.mark import Mark

if TYPE_CHECKING:
    from sai.agent.attempts import Attempts

ROUNDS = 3
"""How often a failing check goes back to the model."""
FUMBLES_TO_SWITCH = 3
_IN_CODE_BLOCKS = "To change or create a file, give its name, then only its new or changed functions in a code block."
_HONEST_WAY_OUT = f"If you cannot fix it, or the test is wrong, leave the tests alone and reply {GIVE_UP} and why."


class Supervisor(Guide):
    """`judges` is false for a subagent, whose parent gives the verdict on all the work."""

    def __init__(
        self, desk: Desk, verifier: Verifier | None, request: str, route: Route, gate: Gate, emit: Emit, judges: bool
    ) -> None:
        self.workspace = desk.project.workspace
        self.briefing = Briefing(desk, request, emit)
        self.verifier = verifier
        if verifier and judges:
            verifier.trials.gate = gate
        self.route = route
        self.gate = gate
        self.emit = emit
        self.judges = judges
        self.at_work = route.change and not route.read_only
        self._idleness = Idleness(route.wants)
        self.gave_up = False
        self.excuses_nothing = False
        """Old failures count too, since they may be an earlier part of the same work."""
        self._start = Mark(self.workspace)
        self._attempts: Attempts | None = None
        self._rounds = self._fumbles = 0
        self._took_code_blocks = False

    async def evidence(self, llm: LLM, extensions: Extensions) -> str:
        """What the first message should hold beside the request."""
        briefing, report = self.briefing, ""
        await briefing.size_up(llm)
        if self.route.specialist.wants_diff:
            report = await self._diff_to_review(llm)
        elif self._repairing and self.verifier and self.verifier.command:
            report = await briefing.first_run(self.verifier)
        if self.at_work and self.gate.may_edit:  # While the model thinks, and not before it has been asked.
            asyncio.get_running_loop().call_later(0.2, briefing.desk.project.sandbox.warm_up)
        if briefing.small:
            await self._switch_to_attempts()
        if not briefing.small or extensions.extends_reach:
            return paragraphs(report, await briefing.code() if briefing.failure else "")
        # A small model that has what it needs does better without tools, so it gets them only if that fails.
        if not self.at_work and extensions.has_documents:
            self.offers_tools = False
            return report
        shown = paragraphs(report, await briefing.code())
        self.offers_tools = not (self.at_work or (shown and self.route.specialist.read_only))
        return paragraphs(shown, _IN_CODE_BLOCKS if self.at_work else "")

    async def without_tools(self) -> str:
        briefing = self.briefing
        code = "" if briefing.paths else await briefing.code()
        briefing.small = True
        await self._switch_to_attempts()
        files = "\n".join(self.workspace.files()[:100])
        how = _IN_CODE_BLOCKS if self.at_work else ""
        return paragraphs("You have no tools. The project's files:", files, code, how, briefing.request)

    def hear(self, steering: str) -> None:
        self.briefing.request = paragraphs(self.briefing.request, steering)

    def aside(self) -> Prompt | None:
        return self._attempts.prompt() if self._attempts else None

    async def interpret(self, reply: Reply) -> Message:
        """Code counts as an edit where the model should have made a change, has not, and has not given up."""
        message, briefing = reply.message, self.briefing
        self.gave_up = not message.calls and message.content.lstrip("*# \n").startswith(GIVE_UP.rstrip(":"))
        self._took_code_blocks = False
        expected = self._attempts or (self._is_idle and (briefing.small or briefing.failure))
        if message.calls or self.gave_up or reply.finish == "length" or not expected:
            return message
        if self._attempts:
            found = self._attempts.edits_in(message.content)
        else:
            from sai.repair.code_blocks import edits_from

            found = edits_from(message.content, self.workspace, briefing.paths)
        edits = {path: text for path, text in found.items() if not (briefing.failure and is_test_path(path))}
        if edits:
            self._took_code_blocks = True
            await self._switch_to_attempts()
        if edits and self._attempts and self.gate.may_edit and not await self._attempts.is_worth_writing(edits):
            return message
        calls = (new_call("write", {"path": path, "content": text}) for path, text in edits.items())
        return message._replace(calls=tuple(calls))

    async def review(self, message: Message, results: Sequence[Message], stale: bool) -> Next:
        if self._attempts:
            if self.gave_up or self.gate.declined:
                answer: str | None = message.content if self.gave_up else "The change was refused, so I stopped."
            else:
                answer = await self._attempts.judge(message.content, any(not each.is_error for each in results))
            self._attempts = None if answer else self._attempts
            return Next(answer)
        self._idleness.note(message)
        if self.route.specialist.read_only and self.route.editor and self._start.changes():
            return await self._hand_over(self.route.editor)
        withheld, self.offers_tools = not self.offers_tools, True
        if withheld and self._is_idle and not (message.calls or self.gave_up):
            return Next(feedback="That changed no file. Make the change now, with your tools.")
        # A command that fails is ordinary debugging; any other failed call is a model that cannot work the tools.
        pairs = zip(message.calls, results, strict=True)
        fumbled = bool(results) and all(result.is_error and call.name != "bash" for call, result in pairs)
        if message.calls and (fumbled or not self._took_code_blocks):
            self._fumbles = self._fumbles + 1 if fumbled else 0
            if stale or self._fumbles >= FUMBLES_TO_SWITCH:
                await self._switch_to_attempts()
            return Next()
        return await self._conclude(message.content)

    async def verdict(self) -> Verdict | None:
        """None when there is nothing to check. The same files are never checked twice."""
        changed = bool(self.workspace.changes())
        if not self.judges or not (changed or self._repairing or self._idles_unseen):
            return None
        verdict = Verdict(Check(None, "unverified", "the check is turned off"))
        if self.verifier:
            aim = aim_of(self.briefing.request, self._repairing)
            if self.excuses_nothing:
                aim = aim._replace(targets=lambda failing: failing)
            verdict = await self.verifier.judge(aim, self.gate.reviewed, None if changed else self.briefing.patience)
        if self._idles_unseen and not verdict.blamed:
            why = "a change was asked for, and no file changed"
            return undecided(verdict.check.command, why).noting(verdict.check.detail if verdict.undecided else "")
        return verdict

    @property
    def _repairing(self) -> bool:
        return self.route.repair and self.at_work

    @property
    def _is_idle(self) -> bool:
        return self.at_work and not self.gate.declined and not self._start.changes()

    @property
    def _ends_unseen_and_unchanged(self) -> bool:
        """Edits are allowed and none was made, and only the exit code will tell anyone."""
        is_unattended = self.judges and self.gate.may_edit and not self.gate.rights.approve
        return is_unattended and not self.gate.declined and not self._start.changes()

    @property
    def _idles_unseen(self) -> bool:
        return self._ends_unseen_and_unchanged and self._idleness.counts and not self.gave_up

    async def _diff_to_review(self, llm: LLM) -> str:
        project = self.briefing.desk.project
        if not is_about_the_branch(self.briefing.request):
            return await working_diff(project.sandbox)
        from sai.agent.branch import evidence_on_branch

        return await evidence_on_branch(project, llm, self.emit)

    async def _hand_over(self, editor: Specialist) -> Next:
        """A reader who was only guessed at has made a change, and the gate has let it through."""
        self.route = self.route._replace(specialist=editor, wants="change")
        self.at_work = self.offers_tools = True
        await self.emit(Notice("agent", editor.name))
        return Next(feedback=f"From here on, act as the {editor.name}. {editor.guidance}")

    async def _conclude(self, reply: str) -> Next:
        """The model has finished."""
        if self._ends_unseen_and_unchanged and not self.gave_up:
            if self._idleness.should_ask(reply):
                return Next(feedback=QUESTION)
            reply = self._idleness.answer_after(reply)
        if again := await self._send_back():
            return again
        if self._is_idle and not self._repairing:
            await self.emit(Notice("warning", "No file was changed."))
        return Next(reply)

    async def _send_back(self) -> Next | None:
        # With no change made, a red suite is the model's business only in a repair.
        is_untouched = not self._start.changes() and (self.gate.declined or not self._repairing)
        blocked = self.gave_up or not self.gate.may_edit or is_untouched
        verdict = None if blocked or self._rounds == ROUNDS else await self.verdict()
        if not verdict or not verdict.blamed:
            return None
        self._rounds += 1
        await self.emit(Notice("check", f"{verdict.check}; back to the model ({self._rounds} of {ROUNDS})"))
        if self._rounds > 1:  # It was shown the failure twice, and may only be able to talk about it.
            await self._switch_to_attempts()
        return Next(feedback=f"{verdict.feedback}\n{_HONEST_WAY_OUT}")

    async def _switch_to_attempts(self) -> None:
        """Only for a failing check, and only while there is no work that an attempt could spoil."""
        if self._attempts or not (self.verifier and self.briefing.failure and self._is_idle):
            return
        from sai.agent.attempts import Attempts

        attempts = Attempts(self.briefing, self.verifier)
        if await attempts.aim_at(self.briefing.failure, self.briefing.heat):
            self._attempts = attempts
            await self.emit(Notice("check", "Working in short attempts, each tested before it is written."))
