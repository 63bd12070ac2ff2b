"""What every tool looks like to the loop: built in, a user's function, an MCP tool or a subagent."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from sai.approval import Gate
from sai.core.budget import Budget
from sai.core.events import Emit
from sai.core.messages import Image, Json, ToolSpec
from sai.sandbox.sandbox import Access, Outcome

RunCommand = Callable[[str, Access, float, Callable[[str], Awaitable[None]], int], Awaitable[Outcome]]


class ToolContext(NamedTuple):
    """The request that a call belongs to."""

    call_id: str
    emit: Emit
    gate: Gate
    budget: Budget
    run_command: RunCommand | None = None
    """In place of the sandbox's own `run`, so that the verdict can make use of the model's test runs."""


class ToolOutput(NamedTuple):
    """`text` and `images` go to the model, `diff` to the user. `replay` stands in for `text` in later requests."""

    text: str
    is_error: bool = False
    diff: str = ""
    images: tuple[Image, ...] = ()
    replay: str | None = None


class Tool:
    """Something that the model can call.

    `run` gets arguments that fit `spec` at the top level, and raises ToolError to tell the model what is wrong.
    """

    def __init__(
        self,
        spec: ToolSpec,
        run: Callable[[Json, ToolContext], Awaitable[ToolOutput]],
        parallel: bool = False,
        listed: bool = True,
    ) -> None:
        self.spec = spec
        self.run = run
        self.parallel = parallel
        """It only reads, so it may run beside others that do."""
        self.listed = listed
        """The model is told of it with every request. It has to search for one that is not."""

    def __repr__(self) -> str:
        return f"Tool({self.spec.name!r})"


def object_schema(required: Json, optional: Json | None = None) -> Json:
    """A parameter schema. Each value is a property's schema, or just the name of its type."""
    given = required | (optional or {})
    properties = {name: {"type": each} if isinstance(each, str) else each for name, each in given.items()}
    return {"type": "object", "properties": properties, **({"required": list(required)} if required else {})}
