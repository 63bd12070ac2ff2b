"""One conversation in the editor: sai's events as its updates, and the gate's questions as its prompts."""

import os
from collections.abc import Callable, Sequence
from contextlib import aclosing, suppress
from typing import Any

import acp
from acp import schema

from sai.acp.content import diffs, plain, text_block
from sai.agent.agent import Agent
from sai.approval import ApprovalRequest, Approve, Decision
from sai.core.errors import ConfigError, ModelError, SaiError, ToolError
from sai.core.events import Event, Nested, Notice, Reasoning, Result, Step, Text, ToolCall, ToolProgress, ToolResult
from sai.core.messages import Image, Json
from sai.core.text import head_and_tail, one_line, printable
from sai.tools.arguments import parse
from sai.tools.mcp.prompts import PromptCommand
from sai.workflows.plan import Plan

MAX_OUTPUT = 20_000
_KINDS: dict[str, schema.ToolKind] = {
    "read": "read",
    "edit": "edit",
    "write": "edit",
    "search": "search",
    "bash": "execute",
}
_STATUSES: dict[str, schema.PlanEntryStatus] = {"running": "in_progress", "done": "completed"}
_STOP_REASONS: dict[str, schema.StopReason] = {"stopped": "cancelled", "limit": "max_turn_requests"}
_OPTIONS = [
    schema.PermissionOption(option_id="once", name="Allow", kind="allow_once"),
    schema.PermissionOption(option_id="always", name="Always allow in this session", kind="allow_always"),
    schema.PermissionOption(option_id="no", name="Reject", kind="reject_once"),
]
_COMMANDS = [
    {"name": "plan", "description": "Plan the work, then carry it out in steps", "input": {"hint": "what to do"}},
    {"name": "undo", "description": "Take back the last request's changes"},
]


class Session:
    """`agent_for` makes the session's agent, given the function that asks the editor for approval."""

    def __init__(self, editor: acp.Client, name: str, agent_for: Callable[[Approve], Agent]) -> None:
        self.editor = editor
        self.name = name
        self.agent = agent_for(self._approve)
        assert self.agent.project
        self.workspace = self.agent.project.workspace
        self._open_calls: dict[tuple[str, str], str] = {}
        """The editor's id for each, by source and sai's id, which is unique only within one agent's history."""
        self._plan: dict[str, schema.PlanEntry] = {}

    async def offer_commands(self) -> None:
        """sai's own at once, and then the prompts of the MCP servers, which have to start first."""
        await self._offer(_COMMANDS)
        prompts = [
            {"name": name, "description": each.description, "input": {"hint": each.usage} if each.usage else None}
            for name, each in (await self._prompts()).items()
        ]
        if prompts:
            await self._offer([*_COMMANDS, *prompts])

    async def _offer(self, commands: Sequence[Any]) -> None:
        await self._send(schema.AvailableCommandsUpdate.model_validate({"available_commands": commands}))

    async def _prompts(self) -> dict[str, PromptCommand]:
        servers = self.agent.extensions.mcp
        return await servers.prompts() if servers else {}

    async def answer(self, text: str, images: Sequence[Image]) -> schema.PromptResponse:
        """Do a request or a `/command`, and send its events to the editor as they come."""
        if self.agent.busy:
            raise ConfigError("a request is still running in this session; wait for it, or cancel it")
        command, *rest = text.split(maxsplit=1) or [""]
        if command == "/undo":
            await self._say(str(self.agent.undo()))
            return schema.PromptResponse(stop_reason="end_turn")
        if command.startswith("/") and ":" in command and (prompt := (await self._prompts()).get(command[1:].lower())):
            expanded = await prompt.expanded("".join(rest))
            text, images = expanded.text, [*expanded.images, *images]
        plan = Plan(self.agent)
        if command == "/plan" or plan.continued_by(text):
            events = plan.arun("".join(rest) if command == "/plan" else text, images=images)
        else:
            events = self.agent.arun(text, images=images)
        self._plan.clear()
        async with aclosing(events):
            async for event in events:
                await self._show(event)
        assert isinstance(event, Result)
        while self._open_calls:
            await self._send(schema.ToolCallProgress(tool_call_id=self._open_calls.popitem()[1], status="failed"))
        if str(event) not in ("done", "stopped"):
            await self._say("\n\n" + str(event).replace("\n", "  \n"))
        return schema.PromptResponse(stop_reason=_stop_reason(event))

    async def replay(self) -> None:
        """Send the saved history, so that the editor can show it."""
        for message in self.agent.history:
            if message.request:
                await self._send(schema.UserMessageChunk(content=text_block(message.request)))
            elif message.role == "tool":
                await self._show(ToolResult(message.call_id, "", message.content, message.is_error))
            elif message.role == "assistant":
                await self._say(message.content)
                for call in message.calls:
                    arguments: Json = {}
                    with suppress(ToolError):
                        arguments = parse(call.arguments)
                    await self._show(ToolCall(call.id, call.name, arguments))
        self._open_calls.clear()

    async def _show(self, event: Event, source: str = "") -> None:
        """Of a subagent or a step, the editor sees the calls; its words are for its parent."""
        match event:
            case Nested():
                await self._show(event.event, f"{source}[{event.source}] ")
            case Text() if not source:
                await self._say(event.text)
            case Reasoning() if not source:
                await self._send(schema.AgentThoughtChunk(content=text_block(event.text)))
            case Notice() if event.kind != "agent":
                await self._say(f"\n\n> {source}{event}\n\n")
            case Step() if not source:
                await self._show_step(event)
            case ToolCall():
                call_id = self._open_calls[source, event.id] = _new_id()
                await self._send(
                    schema.ToolCallStart(
                        tool_call_id=call_id,
                        title=f"{source}{event}",
                        kind=_KINDS.get(event.name, "other"),
                        status="in_progress",
                        locations=self._locations(event.arguments.get("path")),
                        raw_input=event.arguments,
                    )
                )
            case ToolProgress() if known := self._open_calls.get((source, event.id)):
                await self._send(schema.ToolCallProgress(tool_call_id=known, content=[plain(event.text)]))
            case ToolResult() if known := self._open_calls.pop((source, event.id), None):
                output = plain(head_and_tail(event.output, MAX_OUTPUT))
                await self._send(
                    schema.ToolCallProgress(
                        tool_call_id=known,
                        status="failed" if event.is_error else "completed",
                        content=[*diffs(event.diff, self.workspace, applied=True), output],
                    )
                )

    async def _show_step(self, step: Step) -> None:
        """The protocol has no failed or skipped entry: one goes back to pending, and the other goes."""
        if step.status == "skipped":
            self._plan.pop(step.name, None)
        else:
            entry = self._plan.get(step.name)
            content = entry.content if entry and step.status != "pending" else f"{step.name}. {step.detail}"
            status = _STATUSES.get(step.status, "pending")
            self._plan[step.name] = schema.PlanEntry(content=content, priority="medium", status=status)
        await self._send(schema.AgentPlanUpdate(entries=list(self._plan.values())))

    def _locations(self, path: object) -> list[schema.ToolCallLocation]:
        with suppress(ToolError):
            if isinstance(path, str):
                return [schema.ToolCallLocation(path=str(self.workspace.root / self.workspace.resolve(path)))]
        return []

    async def _approve(self, request: ApprovalRequest) -> Decision:
        """The question goes on the call that raised it where that is certain, else on an entry of its own."""
        alone = len(self._open_calls) == 1
        call_id = next(iter(self._open_calls.values())) if alone else _new_id()
        title = one_line(request.description)
        if not alone:
            await self._send(schema.ToolCallStart(tool_call_id=call_id, title=title, status="pending"))
        content = diffs(request.diff, self.workspace, request.applied) or [plain(printable(request.description))]
        call = schema.ToolCallUpdate(tool_call_id=call_id, title=title, content=content)
        outcome = (await self.editor.request_permission(session_id=self.name, tool_call=call, options=_OPTIONS)).outcome
        choice = outcome.option_id if isinstance(outcome, schema.AllowedOutcome) else "no"
        approved = choice in ("once", "always")
        status: schema.ToolCallStatus = "completed" if approved else "failed"
        if alone:  # The call's own result will end it.
            status = "in_progress"
        await self._send(schema.ToolCallProgress(tool_call_id=call_id, status=status))
        return Decision(approved, always=choice == "always")

    async def _say(self, text: str) -> None:
        if text:
            await self._send(schema.AgentMessageChunk(content=text_block(text)))

    async def _send(self, update: Any) -> None:
        await self.editor.session_update(session_id=self.name, update=update)


def _stop_reason(result: Result) -> schema.StopReason:
    """The protocol's word for how a request ended. An error that it has no word for is raised."""
    if result.fault == "refusal":
        return "refusal"
    if result.fault == "cut_off":
        return "max_tokens"
    if result.fault == "auth":
        raise ModelError(str(result.error), "auth")
    if result.stop_reason == "error":
        raise SaiError(result.error)
    return _STOP_REASONS.get(result.stop_reason, "end_turn")


def _new_id() -> str:
    return os.urandom(8).hex()
