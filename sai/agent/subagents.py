"""An agent working for another's request."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, count
from typing import TYPE_CHECKING

from sai.agent.request import Ask, Request, running
from sai.core.errors import ConfigError, SafetyStop, ToolError
from sai.core.events import Event, Nested, Result
from sai.core.messages import Json, ToolSpec
from sai.core.text import paragraphs
from sai.tools.base import Tool, ToolContext, ToolOutput, object_schema

if TYPE_CHECKING:
    from sai.agent.agent import Agent

MAX_DEPTH = 4


async def run_under(parent: Request, agent: "Agent", source: str, ask: Ask) -> Result:
    """Run a fork of an agent within `parent`'s rights and budget. Its events show nested under `source`."""
    if _depth(parent) >= MAX_DEPTH:
        raise ToolError(f"subagents nest at most {MAX_DEPTH} deep; do this yourself")
    _confine(agent, parent)

    async def emit(event: Event) -> None:
        await parent.emit(Nested(source, event))

    request = Request(agent, ask, emit, parent)
    try:
        result = await request.run()
    finally:
        parent.changed += request.changed
    if request.verdict and not parent.supervisor:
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


def subagent_tool(agent: "Agent", name: str, description: str) -> Tool:
    working: set[str] = set()

    async def run(arguments: Json, context: ToolContext) -> ToolOutput:
        with distinct(name, working) as source:
            return _output(await run_under(running.get(), agent.fork(), source, Ask(arguments["task"])))

    return Tool(ToolSpec(name, description, object_schema({"task": "string"})), run, parallel=agent.only_reads)


def delegation_tools(agent: "Agent") -> list[Tool]:
    """Two tools, because readers may run together and writers may not."""
    working: set[str] = set()

    def offer(name: str, purpose: str, read_only: bool) -> Tool:
        team = {key: each for key, each in agent.specialists.items() if each.read_only == read_only}

        async def run(arguments: Json, context: ToolContext) -> ToolOutput:
            if arguments["specialist"].lower() not in team:
                raise ToolError(f"`specialist` must be one of: {', '.join(team)}")
            fork = agent.fork(arguments["specialist"])
            fork.delegates = False
            with distinct(arguments["specialist"], working) as source:
                return _output(await run_under(running.get(), fork, source, Ask(arguments["task"])))

        who = "; ".join(f"{key}: {each.description}" for key, each in team.items())
        schema = object_schema({"specialist": {"type": "string", "enum": list(team)}, "task": "string"})
        return Tool(ToolSpec(name, f"{purpose}, who sees only `task`. {who}", schema), run, parallel=read_only)

    return [offer("consult", "Ask a read-only specialist", True), offer("delegate", "Hand work to a specialist", False)]


def _confine(agent: "Agent", parent: Request) -> None:
    """Under a parent with a project, a subagent gets that project: the same folder, secrets and sandbox."""
    holder = parent.project_holder
    if agent.desk and holder and holder.agent.desk:
        if agent.desk.project.root != holder.agent.desk.project.root:
            raise ConfigError("a subagent works in its parent's folder, or in none; give both the same folder")
        agent.move_to(holder.agent.desk.project)


def _depth(request: Request) -> int:
    return 1 + _depth(request.parent) if request.parent else 0


def _output(result: Result) -> ToolOutput:
    finished = result.stop_reason == "done"
    return ToolOutput(result.answer if finished else paragraphs(result.answer, str(result)), is_error=not finished)
