"""An agent working for another's request."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, count

from sai.agent.ask import Ask
from sai.agent.chat import Chat
from sai.agent.request import Request, running
from sai.agent.setup import Setup
from sai.context.conversation import Conversation
from sai.core.errors import ConfigError, SafetyStop, ToolError
from sai.core.events import Event, Nested, Result
from sai.core.messages import Json, ToolSpec
from sai.core.text import paragraphs
from sai.tools.base import Tool, ToolContext, ToolOutput, object_schema

MAX_DEPTH = 4


class Subagent:
    """A new and unsaved conversation, within `parent`'s rights and budget. `notes` go before its first request."""

    def __init__(self, parent: Request, setup: Setup, notes: Sequence[str] = ()) -> None:
        if _depth(parent) >= MAX_DEPTH:
            raise ToolError(f"subagents nest at most {MAX_DEPTH} deep; do this yourself")
        self.parent = parent
        self.setup = _confined(setup, parent)._replace(on_question=None)
        self.chat = Chat(Conversation(), self.setup.project, notes)

    async def ask(self, source: str, ask: Ask) -> Result:
        """Run one request. Its events show among the parent's, nested under `source`."""
        parent = self.parent

        async def emit(event: Event) -> None:
            await parent.emit(Nested(source, event))

        request = Request(self.setup, self.chat, ask, emit, parent)
        try:
            result = await request.run()
        finally:
            parent.changed += request.changed
        if request.verdict and not parent.assignment:
            parent.verdict = request.verdict
        if result.fault == "refusal":  # Else the parent would try the same task again, perhaps with another model.
            raise SafetyStop(str(result.error))
        return result


@contextmanager
def distinct(name: str, in_use: set[str]) -> Iterator[str]:
    """`name`, or `name 2` and so on while that is in use: events are told apart only by their source."""
    source = next(each for each in chain([name], (f"{name} {number}" for number in count(2))) if each not in in_use)
    in_use.add(source)
    try:
        yield source
    finally:
        in_use.discard(source)


def subagent_tool(current_setup: Callable[[], Setup], name: str, description: str) -> Tool:
    """A tool that gives its task to a subagent. The setup is fetched for each call, since the model may be switched."""
    working: set[str] = set()

    async def run(arguments: Json, context: ToolContext) -> ToolOutput:
        with distinct(name, working) as source:
            return await _hand_over(arguments["task"], current_setup(), source)

    spec = ToolSpec(name, description, object_schema({"task": "string"}))
    return Tool(spec, run, parallel=current_setup().only_reads)


def delegation_tools(setup: Setup) -> list[Tool]:
    """Two tools, because readers may run together and writers may not."""
    working: set[str] = set()

    def offer(name: str, purpose: str, read_only: bool) -> Tool:
        team = {key: each for key, each in setup.specialists.items() if each.read_only == read_only}

        async def run(arguments: Json, context: ToolContext) -> ToolOutput:
            if arguments["specialist"].lower() not in team:
                raise ToolError(f"`specialist` must be one of: {', '.join(team)}")
            with distinct(arguments["specialist"], working) as source:
                return await _hand_over(arguments["task"], setup.given_to(arguments["specialist"]), source)

        who = "; ".join(f"{key}: {each.description}" for key, each in team.items())
        schema = object_schema({"specialist": {"type": "string", "enum": list(team)}, "task": "string"})
        return Tool(ToolSpec(name, f"{purpose}, who sees only `task`. {who}", schema), run, parallel=read_only)

    return [offer("consult", "Ask a read-only specialist", True), offer("delegate", "Hand work to a specialist", False)]


async def _hand_over(task: str, setup: Setup, source: str) -> ToolOutput:
    result = await Subagent(running.get(), setup).ask(source, Ask(task))
    if result.stop_reason == "done":
        return ToolOutput(result.answer)
    return ToolOutput(paragraphs(result.answer, str(result)), is_error=True)


def _confined(setup: Setup, parent: Request) -> Setup:
    """Under a parent with a project, a subagent gets that project: the same folder, secrets and sandbox."""
    holder = parent.project_holder
    project = holder.setup.project if holder else None
    if not (setup.project and project):
        return setup
    if setup.project.root != project.root:
        raise ConfigError("a subagent works in its parent's folder, or in none; give both the same folder")
    return setup._replace(project=project)


def _depth(request: Request) -> int:
    return 1 + _depth(request.parent) if request.parent else 0
