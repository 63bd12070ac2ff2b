"""One request, carried out by a plan: approve it, run its steps, recover from failures, and repair the check."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

import pydantic

from sai.agent.ask import Ask
from sai.agent.request import Request
from sai.agent.subagents import Subagent
from sai.approval import ApprovalRequest, Refused
from sai.core.errors import SaiError, ToolError
from sai.core.events import AgentMessage, Notice, Step, Text
from sai.core.messages import Json, Message
from sai.core.text import counted, head_and_tail, one_line, paragraphs
from sai.intent.router import route
from sai.loop import gives_up
from sai.workflows.graph import PlanStep
from sai.workflows.planner import Planner
from sai.workflows.progress import Progress
from sai.workspace.changes import digest_of
from sai.workspace.mark import Mark

RETRIES, REPLANS, REPAIRS = 2, 2, 2
READERS_AT_ONCE = 4
NEEDED_FACTS, OTHER_FACTS = 6000, 400
"""Characters of a finished step's answer on the board, for a step that needs it and for any other."""


class _Failure(NamedTuple):
    step: PlanStep
    history: Sequence[Message]
    ending: str


class _Halt(SaiError):
    """The plan cannot go on."""


class Execution:
    """One run of a plan. `progress` holds what an earlier run has finished."""

    def __init__(self, request: Request, progress: Progress) -> None:
        self.request = request
        self.setup = request.setup
        self.workspace = request.setup.project.workspace if request.setup.project else None
        self.emit = request.emit
        self.progress = progress
        self.steps: list[PlanStep] = []
        recent = request.chat.conversation.messages[-20:]
        said = (each.request or each.content for each in recent if each.request or _is_answer(each))
        earlier = head_and_tail(paragraphs(*said, *request.chat.notes_for_model), 4000)
        self.planner = Planner(request, earlier and f"Earlier in the conversation:\n{earlier}")
        self._advice: dict[int, str] = {}
        self._retries: Counter[int] = Counter()
        self._replans = 0
        self._interrupted: PlanStep | None = None
        """The step whose work an earlier run may have done without saving that."""

    async def run(self) -> str:
        """Returns the reports of the steps. Raises SaiError if the plan could not be finished."""
        request, chat = self.request, self.request.chat
        opening, chat.notes_for_model = paragraphs(*chat.notes_for_model, request.ask.text), []
        message = Message("user", opening, images=tuple(request.ask.images), request=request.ask.text)
        chat.conversation.add(message._replace(undo_id=self.workspace.request.id if self.workspace else ""))
        halt = None
        try:
            with self.progress.held() as records:
                await self._begin(records)
                await self._carry_out()
                self.progress.discard()
        except _Halt as error:
            halt = error
        finally:
            # Also after a stop or an error, so that a follow-up knows how far the work got.
            request.answer = paragraphs(*(step.report(NEEDED_FACTS) for step in self.steps))
            if request.answer:
                chat.conversation.add(Message("assistant", request.answer))
        for step in self._remaining:
            if step.number not in self._advice:
                await self.emit(Step(str(step.number), "skipped", str(step)))
        await self.emit(Text(request.answer))
        await self.emit(AgentMessage(request.answer, final=True))
        if halt:
            verdict = await request.judge()
            # A refusal has its own stop reason, unless a passing check would make the request look done.
            if not request.gate.declined or (verdict and verdict.check.status == "passed"):
                raise SaiError(f"the plan stopped unfinished: {halt}")
        return request.answer

    @property
    def _finished(self) -> list[PlanStep]:
        return [step for step in self.steps if step.answer is not None]

    @property
    def _remaining(self) -> list[PlanStep]:
        return [step for step in self.steps if step.answer is None]

    @property
    def _ready(self) -> list[PlanStep]:
        finished = {step.number for step in self._finished}
        return [step for step in self._remaining if finished.issuperset(step.needs)]

    async def _begin(self, records: Sequence[Json]) -> None:
        try:
            saved = pydantic.TypeAdapter(list[PlanStep]).validate_python(records[-1].get("steps") if records else [])
        except pydantic.ValidationError:
            raise self.progress.unreadable("it is damaged") from None
        if not saved or self._was_undone(saved):
            await self._plan("")
        else:
            self.steps = saved
            self._interrupted = next((step for step in self._ready if not self._is_reader(step)), None)
            done = f"{len(self._finished)} of {counted(len(saved), 'step')}"
            await self.emit(Notice("progress", f"Going on with a saved plan: {done} finished."))
            for step in self._finished:
                await self.emit(Step(str(step.number), "done", str(step)))
            if self.request.assignment and not all(map(self._is_reader, saved)):
                self.request.assignment.answer_for_earlier_work()
        await self._agree()

    def _was_undone(self, saved: Sequence[PlanStep]) -> bool:
        """Whether a file that finished steps changed is back as it was."""
        before = {path: old for step in reversed(saved) for path, (old, _) in step.changes.items()}
        after = {path: new for step in saved for path, (_, new) in step.changes.items()}
        return any(after[path] != old and self._digest(path) == old for path, old in before.items())

    def _digest(self, path: str) -> str:
        try:
            return digest_of(self.workspace.read_bytes(path)) if self.workspace else ""
        except ToolError:
            return ""

    async def _plan(self, why: str) -> None:
        """Replace the steps that remain."""
        dropped = self._remaining
        new = await self.planner.plan(self._finished, why and paragraphs(f"The last plan:\n{_listed(dropped)}", why))
        for step in dropped:
            await self.emit(Step(str(step.number), "skipped", str(step)))
        self.steps = [*self._finished, *new]
        self._advice.clear()
        self._retries.clear()

    async def _agree(self) -> None:
        """Show the plan until the user approves or refuses it."""
        gate = self.request.gate
        while self._remaining:
            for step in self._remaining:
                await self.emit(Step(str(step.number), "pending", str(step)))
            try:
                await self._require_approval()
                break
            except Refused as refusal:
                answer = refusal.answer
            if answer is not None and not answer.feedback:
                self.progress.discard()
            if answer is None or not answer.feedback:
                raise _Halt("it was not approved")
            gate.declined.pop()  # A plan that is sent back is not a refused action.
            await self._plan(f"Change it; the user said: {answer.feedback}")
        self._save()

    async def _require_approval(self) -> None:
        gate = self.request.gate
        if gate.rights.approve:
            description = f"carry out this plan:\n{_listed(self._remaining)}"
            await gate.require(ApprovalRequest("tool", description, names=["plan"], harmless=True))
        elif self.workspace and not all(map(self._is_reader, self._remaining)):
            await gate.require(ApprovalRequest("edit", "carry out the plan"))

    def _is_reader(self, step: PlanStep) -> bool:
        specialist = self.setup.specialists.get(step.specialist)
        return bool(specialist and specialist.read_only)

    async def _carry_out(self) -> None:
        """Steering that arrives during the check or a repair makes more steps."""
        while True:
            await self._run_steps()
            await self._repair()
            if not self.request.chat.steering.pending:
                return

    async def _run_steps(self) -> None:
        steering = self.request.chat.steering
        while self._remaining or steering.pending:
            if steering.pending:
                await self._plan("The user adds: " + " ".join(steering.take_all()))
                await self._agree()
            ready = [(step, self._worker(step)) for step in self._ready]
            together = list(takewhile(lambda pair: pair[1].setup.only_reads, ready))[:READERS_AT_ONCE] or ready[:1]
            tasks = [asyncio.create_task(self._attempt(*pair)) for pair in together]
            try:
                await asyncio.wait(tasks)
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks)
            await self._recover([failure for task in tasks if (failure := task.result())])

    def _worker(self, step: PlanStep) -> Subagent:
        """The board goes beside the task, so that only the task's own words decide how it is worked on."""
        board = [each.report(NEEDED_FACTS if each.number in step.needs else OTHER_FACTS) for each in self._finished]
        notes = [
            f"You have one step of a plan for: {self.request.ask.text}",
            paragraphs("Finished steps:", *board) if board else "",
            self._advice.get(step.number, ""),
            "Do only the step below, and end with the facts that later steps need.",
        ]
        return Subagent(self.request, self.setup.given_to(step.specialist), notes)

    async def _attempt(self, step: PlanStep, worker: Subagent) -> _Failure | None:
        name = str(step.number)
        await self.emit(Step(name, "running", str(step)))
        mark = Mark(self.workspace) if self.workspace else None
        result = await worker.ask(name, Ask(step.task, self.request.ask.images))
        for change in mark.changes() if mark else ():
            old, new = (state.digest if state else "" for state in (change.before, change.after))
            step.changes[change.path] = (step.changes.get(change.path, (old,))[0], new)
        fault = str(result) if result.stop_reason != "done" else self._idleness(step)
        if fault or gives_up(result.answer):
            ending = paragraphs(result.answer, fault)
            self._advice[step.number] = f"An earlier try at this step failed: {head_and_tail(ending, 1000)}"
            await self.emit(Step(name, "failed", one_line(ending)))
            return _Failure(step, worker.chat.conversation.messages, ending)
        step.answer = result.answer
        self._save()
        await self.emit(Step(name, "done", one_line(result.answer)))
        return None

    def _idleness(self, step: PlanStep) -> str:
        """A model's word that it made a change is not the change."""
        if step.changes or not self.workspace or self._is_reader(step) or step is self._interrupted:
            return ""
        asks_for_change = route(step.task, self.setup.specialists, None).change
        return "The step asks for a change, but no file changed." if asks_for_change else ""

    async def _recover(self, failures: Sequence[_Failure]) -> None:
        for step, history, ending in failures:
            cause, choice = await self.planner.reflect(step, history, ending)
            if choice == "retry" and self._retries[step.number] == RETRIES:
                choice = "replan"
            if choice == "replan" and self._replans == REPLANS:
                choice = "stop"
            failed = f"step {step.number} failed: {one_line(cause, 500)}"
            await self.emit(Notice("progress", f"{failed} Next: {choice}."))
            if choice == "stop":
                raise _Halt(failed)
            if choice == "replan":
                self._replans += 1
                await self._plan(f"Its {failed}")
                await self._agree()
                return
            self._retries[step.number] += 1
            self._advice[step.number] += f"\nThe cause: {cause}"

    async def _repair(self) -> None:
        assignment, gate = self.request.assignment, self.request.gate
        if not assignment:
            return
        for _ in range(REPAIRS):
            verdict = await self.request.chat.steering.unless_steered(assignment.verdict, self.emit)
            may_repair = gate.may_edit and not gate.declined
            if not (verdict and verdict.blamed and may_repair):
                return
            number = max(step.number for step in self.steps) + 1
            step = PlanStep(
                number=number, specialist="debugger", task="Fix the failing tests, keeping the plan's work."
            )
            self.steps.append(step)
            self._advice[number] = verdict.feedback
            await self.emit(Notice("check", f"{verdict.check}; adding a step to repair it"))
            if await self._attempt(step, self._worker(step)):
                return

    def _save(self) -> None:
        self.progress.add({"steps": [step.model_dump() for step in self.steps]})


def _listed(steps: Sequence[PlanStep]) -> str:
    return "\n".join(f"{step.number}. {step}" for step in steps)


def _is_answer(message: Message) -> bool:
    return message.role == "assistant" and not message.calls
