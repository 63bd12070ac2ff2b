"""The tools that need a person at the screen: a question for them, and the steps of long work."""

from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple

from sai.core.errors import ToolError
from sai.core.messages import Json, ToolSpec
from sai.tools.base import Tool, ToolContext, ToolOutput, object_schema

MAX_OPTIONS = 9
MAX_STEPS = 30
DECIDE = "Nobody can answer questions: decide yourself, and say what you assumed."

_TEXTS = {"type": "array", "items": {"type": "string"}}
_QUESTION = ToolSpec(
    "ask_user",
    "Ask what only they can decide.",
    object_schema({"question": "string"}, {"options": _TEXTS}),
)
_STEPS = ToolSpec(
    "steps",
    "Show long work's progress; send beside other calls.",
    object_schema({}, {"steps": _TEXTS, "done": "integer"}),
)


class Question(NamedTuple):
    """What the model wants to know. The answer need not be one of the `options`."""

    text: str
    options: Sequence[str] = ()


Answerer = Callable[[Question], Awaitable[str | None]]
"""Returns the user's answer, or None if they gave none."""


def attended_tools(answer: Answerer | None) -> list[Tool]:
    """With nobody to `answer`, the model is told of neither; if it asks all the same, it is told to decide."""

    async def ask(arguments: Json, context: ToolContext) -> ToolOutput:
        if not answer:
            return ToolOutput(DECIDE)
        options = _texts(arguments.get("options") or [], MAX_OPTIONS, "options")
        said = await answer(Question(arguments["question"], options))
        if said:
            return ToolOutput(f"The user answered: {said}")
        return ToolOutput("The user gave no answer. Go by any message of theirs that follows; else decide yourself.")

    async def show(arguments: Json, context: ToolContext) -> ToolOutput:
        _texts(arguments.get("steps") or [], MAX_STEPS, "steps")  # The front end shows them, from the call itself.
        return ToolOutput("Shown.")

    return [Tool(_QUESTION, ask, listed=bool(answer)), *([Tool(_STEPS, show, parallel=True)] if answer else [])]


def _texts(given: list[object], most: int, name: str) -> list[str]:
    texts = [each for each in given if isinstance(each, str) and each.strip()]
    if len(texts) < len(given) or len(texts) > most:
        raise ToolError(f"`{name}` must be a list of at most {most} short texts")
    return texts
