"""A plan's steps, and reading them from what Planner wrote."""

from collections.abc import Iterable, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import override

import pydantic

from sai.core.text import head_and_tail
from sai.tools.base import object_schema
from sai.tools.validation import OutputShape

MAX_STEPS = 12


class PlanStep(pydantic.BaseModel):
    """One task for one specialist. `needs` are the numbers of the steps that must finish first."""

    number: int
    specialist: str
    task: str
    needs: list[int] = []
    answer: str | None = None
    """Set once it is finished."""
    changes: dict[str, tuple[str, str]] = {}
    """The digests of each file before and after it; empty where there was no file."""

    def __str__(self) -> str:
        after = f" (after {', '.join(map(str, self.needs))})" if self.needs else ""
        return f"{self.specialist}{after}: {self.task}"

    def report(self, limit: int) -> str:
        """The task and its outcome, with at most `limit` characters of the answer."""
        changed = f" [changed: {', '.join(self.changes)}]" if self.changes else ""
        outcome = "Not finished." if self.answer is None else head_and_tail(self.answer, limit) + changed
        return f"{self.number}. {self.task}\n{outcome}"


class PlanShape(OutputShape):
    """Reads as a list of PlanStep, numbered on from those that are `finished`."""

    def __init__(self, team: Iterable[str], finished: Sequence[int]) -> None:
        specialist = {"type": "string", "enum": list(team)}
        needs = {"type": "array", "items": {"type": "integer"}}
        step = object_schema({"id": "integer", "task": "string", "specialist": specialist, "needs": needs})
        super().__init__(object_schema({"steps": {"type": "array", "items": step}}))
        self._finished = finished

    @property
    @override
    def instruction(self) -> str:
        """What Planner is told about the form of its reply."""
        # Given a schema, a small model tends to answer with the schema.
        form = '{"steps": [{"id": 1, "task": "...", "specialist": "coder", "needs": []}]}'
        return f"Reply with only the plan, as JSON in this form: {form}\n`needs` holds the ids of steps to do first."

    @override
    def read(self, answer: str) -> list[PlanStep]:
        """The steps. Raises ValueError, with words for Planner, if they make no plan."""
        given = super().read(answer)["steps"]
        if not 0 < len(given) <= MAX_STEPS:
            raise ValueError(f"a plan has 1 to {MAX_STEPS} steps")
        numbers = {each["id"]: at for at, each in enumerate(given, max(self._finished, default=0) + 1)}
        if len(numbers) < len(given):
            raise ValueError("two steps have the same id")
        for each in given:
            if not each["task"].strip(". \n"):
                raise ValueError(f"step {each['id']} has no task")
            if unknown := set(each["needs"]).difference(numbers, self._finished):
                raise ValueError(f"step {each['id']} needs step {min(unknown)}, which does not exist")
        try:
            TopologicalSorter({each["id"]: each["needs"] for each in given}).prepare()
        except CycleError as error:
            raise ValueError(f"these steps wait for each other in a cycle: {error.args[1]}") from None
        return [
            PlanStep(
                number=numbers[each["id"]],
                specialist=each["specialist"],
                task=each["task"].strip(),
                needs=sorted({numbers.get(need, need) for need in each["needs"]}),
            )
            for each in given
        ]
