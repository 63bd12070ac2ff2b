"""What a plan asks of Planner: its steps, and what to do when one fails."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, override

from sai.agent.agent import Agent
from sai.agent.ask import Ask
from sai.agent.request import Request
from sai.agent.setup import Setup
from sai.agent.subagents import Subagent
from sai.config.settings import Settings
from sai.core.errors import LimitReached, SaiError
from sai.core.messages import Message
from sai.core.text import head_and_tail, one_line, paragraphs
from sai.repair.briefing import is_small
from sai.tools.base import object_schema
from sai.tools.validation import OutputShape
from sai.workflows.graph import PlanShape, PlanStep

FILES_SHOWN = 100
LAST_ACTIONS = 12
_SMALL_TEAM = ("coder", "debugger", "writer", "researcher")
_HOW = (
    "Split the request below into the fewest steps. Each is one sentence: an order to make one whole change or "
    "answer one question, naming its files. Add no step to open, save, check or test: sai runs the tests itself."
)
_LOOK = "Look at the project only briefly, if you must. Plan the request below; each step goes to one specialist."


class Reflection(NamedTuple):
    """Planner's word on a failed step."""

    cause: str
    next: Literal["retry", "replan", "stop"]


class _ReflectionShape(OutputShape):
    def __init__(self) -> None:
        choice = {"type": "string", "enum": ["retry", "replan", "stop"]}
        super().__init__(object_schema({"cause": "string", "next": choice}))

    @property
    @override
    def instruction(self) -> str:
        return (
            'Reply with only JSON: {"cause": "why it failed, in one sentence", "next": "..."}. `next` is "retry" if '
            'the step can work when done differently, "replan" if other steps are needed, or "stop" if only the '
            "user can help or has refused."
        )

    @override
    def read(self, answer: str) -> Reflection:
        given = super().read(answer)
        return Reflection(given["cause"], given["next"])


class Planner:
    """`background` is what was said before the request."""

    def __init__(self, request: Request, background: str) -> None:
        self.request = request
        self.setup = request.setup
        self.background = background
        self.models = self.setup.models_for(self.setup.specialists["planner"])

    async def plan(self, finished: Sequence[PlanStep], notes: str) -> list[PlanStep]:
        """The steps that remain."""
        small = await is_small(self.models[0])
        everyone, project = self.setup.specialists, self.setup.project
        team = _SMALL_TEAM if small else [name for name in everyone if name != "planner"]
        reports = [step.report(500) for step in finished]
        briefing = [
            self.background,
            "Files: " + ", ".join(project.workspace.files()[:FILES_SHOWN]) if project else "",
            "Specialists:\n" + "\n".join(f"{name}: {everyone[name].description}" for name in team),
            paragraphs("Finished; plan only what remains:", *reports) if reports else "",
            notes,
            _HOW if small else _LOOK,
        ]
        setup = self._without_tools() if small else self.setup.given_to("planner")
        shape = PlanShape(team, [step.number for step in finished])
        steps: list[PlanStep] = await self._ask(setup, self.request.ask._replace(output=shape), briefing)
        return steps

    async def reflect(self, step: PlanStep, history: Sequence[Message], ending: str) -> Reflection:
        """Why a step failed, and what to do next."""
        actions = [line for message in history for line in _actions(message)][-LAST_ACTIONS:]
        text = paragraphs(
            f"A step of a plan failed. The goal: {head_and_tail(self.request.ask.text, 1000)}",
            f"The step: {step.task}",
            "\n".join(actions),
            f"It ended: {head_and_tail(ending, 1500)}",
        )
        reflection: Reflection = await self._ask(self._without_tools(), Ask(text, output=_ReflectionShape()))
        return reflection

    def _without_tools(self) -> Setup:
        return Agent(self.models[0], fallbacks=self.models[1:], settings=Settings()).setup()

    async def _ask(self, setup: Setup, ask: Ask, notes: Sequence[str] = ()) -> Any:
        result = await Subagent(self.request, setup, notes).ask("planner", ask)
        if result.stop_reason == "limit":
            raise LimitReached(result.error)
        if result.output is None:
            raise SaiError(f"Planner failed: {result.error or result}")
        return result.output


def _actions(message: Message) -> list[str]:
    if message.role == "tool":
        return [f"  {'failed' if message.is_error else 'gave'}: {one_line(head_and_tail(message.content, 300), 400)}"]
    return [f"It called {call.name} {one_line(call.arguments, 200)}" for call in message.calls]
