"""Guiding the loop through work in a project: evidence first, sai's own verdict last."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from sai.agent.project import GIVE_UP, Desk
from sai.agent.router import Route
from sai.approval import Gate
from sai.checks.run import CheckRun
from sai.checks.test_files import is_test_path
from sai.checks.verifier import Verdict, Verifier
from sai.core.events import Check, Emit, Notice
from sai.core.messages import Message, Prompt, Reply
from sai.core.text import paragraphs
from sai.llm.llm import LLM
from sai.loop import Guide, Next
from sai.tools.git_diff import working_diff
from sai.tools.text_calls import new_call
from sai.workspace.mark import Mark

if TYPE_CHECKING:
    from sai.agent.attempts import Attempts

ROUNDS = 3
"""How often a failing check goes back to the model."""
SMALL_MODEL = 9e9
"""Parameters. Below this, a model is poor at driving tools."""
FAILED_STEPS_TO_SWITCH = 3
EVIDENCE_LIMIT, SMALL_EVIDENCE_LIMIT = 12_000, 3000


class Supervisor(Guide):
    """`judges` is false for a subagent, whose parent gives the verdict on all the work."""

    def __init__(
        self,
        desk: Desk,
        verifier: Verifier | None,
        request: str,
        route: Route,
        gate: Gate,
        emit: Emit,
        judges: bool,
    ) -> None:
        self.desk = desk
        self.workspace = desk.project.workspace
        self.verifier = verifier
        self.request = request
        self.gate = gate
        self.emit = emit
        self.judges = judges
        self.at_work = route.change and not route.specialist.read_only
        self._repairing = route.repair and self.at_work
        self._wants_diff = route.specialist.wants_diff
        self.small = False
        self.gave_up = False
        self._start = Mark(self.workspace)
        self._failure: CheckRun | None = None
        self._suspects: list[str] = []
        self._attempts: Attempts | None = None
        self._rounds = self._failed_steps = 0
        self._wrote_code_blocks = False

    async def evidence(self, llm: LLM) -> str:
        """What the first message should hold beside the request."""
        parameters = (await llm.describe()).parameters
        self.small = parameters is not None and parameters < SMALL_MODEL
        report = await working_diff(self.desk.project.sandbox) if self._wants_diff else ""
        if self._repairing and self.verifier and self.verifier.command:
            await self.emit(Notice("check", f"Running {self.verifier.command}"))
            run = await self.verifier.run(self.verifier.timeout / (15 if self.small else 5))
            if run and run.is_broken:
                self._failure = run
                report = f"`{self.verifier.command}` fails:\n{run.summary(self._limit // 3)}"
                if self.small:
                    await self._start_attempts()
            elif run and run.passed:
                report = f"`{self.verifier.command}` passes now."
        return paragraphs(report, self._code() if self._failure or self.small else "")

    async def without_tools(self) -> str:
        shown, self.small = self.small or self._failure, True
        await self._start_attempts()
        listing = "\n".join(self.workspace.files()[:100])
        how = "To change a file, give its name, then its new functions in a code block." if self.at_work else ""
        parts = ("You have no tools. The project's files:", listing, "" if shown else self._code(), how, self.request)
        return paragraphs(*parts)

    def aside(self) -> Prompt | None:
        return self._attempts.prompt() if self._attempts else None

    def interpret(self, reply: Reply) -> Message:
        """Code blocks count as edits where the model should have made a change, has not, and has not given up."""
        message = reply.message
        self.gave_up = not message.calls and message.content.lstrip("*# \n").startswith(GIVE_UP.rstrip(":"))
        self._wrote_code_blocks = False
        if message.calls or self.gave_up or reply.finish == "length" or "```" not in message.content:
            return message
        idle = self.at_work and not self.gate.declined and not self._start.changes()
        if not (self._attempts or (idle and (self.small or self._failure))):
            return message
        from sai.tools.code_blocks import edits_from

        edits = edits_from(message.content, self.workspace, self._attempts.paths if self._attempts else self._suspects)
        edits = {path: text for path, text in edits.items() if not (self._failure and is_test_path(path))}
        for path in edits:
            self.workspace.mark_seen(path)
        self._wrote_code_blocks = bool(edits)
        return message._replace(calls=tuple(new_call("write", {"path": p, "content": t}) for p, t in edits.items()))

    async def review(self, message: Message, results: Sequence[Message], stale: bool) -> Next:
        failed = bool(results) and all(result.is_error for result in results)
        if self._wrote_code_blocks and not self._attempts and not failed:
            await self._start_attempts()
        if self._attempts:
            if self.gave_up or (failed and self.gate.declined):
                self._attempts = None
                return Next(message.content if self.gave_up else "The change was refused, so nothing more was tried.")
            answer = await self._attempts.judge(edited=bool(results) and not failed)
            self._attempts = None if answer else self._attempts
            return Next(answer)
        if message.calls and not (self._wrote_code_blocks and not failed):
            self._failed_steps = self._failed_steps + 1 if failed else 0
            if stale or self._failed_steps >= FAILED_STEPS_TO_SWITCH:
                await self._start_attempts(only_if_idle=True)
            return Next()
        may_go_on = self._rounds < ROUNDS and self.gate.may_edit and not (self.gave_up or self.gate.declined)
        if may_go_on and (verdict := await self.verdict()) and verdict.blamed:
            self._rounds += 1
            await self.emit(Notice("check", f"{verdict.check}; back to the model ({self._rounds} of {ROUNDS})"))
            return Next(feedback=verdict.feedback)
        return Next(message.content)

    async def verdict(self) -> Verdict | None:
        """None when there is nothing to check. The same files are never checked twice."""
        if not self.judges or not (self.workspace.changes() or self._repairing):
            return None
        if not self.verifier:
            return Verdict(Check(None, "unverified", "the check is turned off"))
        return await self.verifier.judge(self.request, self._repairing, self.gate.reviewed)

    def abandon(self) -> None:
        """Leave no unproven attempt behind."""
        if self._attempts:
            self._attempts.take_back()

    @property
    def _limit(self) -> int:
        return SMALL_EVIDENCE_LIMIT if self.small else EVIDENCE_LIMIT

    def _code(self) -> str:
        from sai.context.evidence import gather, render

        excerpts = gather(
            self.workspace, self._failure.output if self._failure else "", self.request, self._limit, is_test_path
        )
        self._suspects = list(dict.fromkeys(each.path for each in excerpts))
        for path in self._suspects:
            self.workspace.mark_seen(path)
        return paragraphs(render(excerpts), *map(self.desk.instructions.nested_for, self._suspects))

    async def _start_attempts(self, only_if_idle: bool = False) -> None:
        if not (self.verifier and self._failure) or self.gate.declined:
            return
        if only_if_idle and self._start.changes():
            return
        from sai.agent.attempts import Attempts

        attempts = Attempts(self.workspace, self.verifier, self.request, self.desk.rules, self._failure, self.emit)
        if attempts.suspects:
            self._attempts = attempts
            await self.emit(Notice("check", "Working in short attempts, each tested and taken back if it fails."))
