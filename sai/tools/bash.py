"""The `bash` tool: decides what a command gets, asks when that is risky, and has its changes reviewed."""

import re
from contextlib import closing

from sai.approval import ApprovalRequest, Refused
from sai.core.errors import ToolError
from sai.core.events import Notice, ToolProgress
from sai.core.messages import Json, ToolSpec
from sai.sandbox.sandbox import Access, Outcome, Sandbox, check_command
from sai.tools import jobs
from sai.tools.base import Tool, ToolContext, ToolOutput, object_schema
from sai.workspace.workspace import Workspace
lazy from sai.sandbox.hints import refused_writes
lazy from sai.tools.access import HostQuestions, Wishes, authorize
lazy from sai.tools.holding import refuse_what_cannot_be_held
lazy from sai.tools.reviewing import run_and_review

DEFAULT_SECONDS = 120
MAX_SECONDS = 3600
OUTPUT_LIMIT = 24_000

_SPEC = ToolSpec(
    "bash",
    "Run a command in a fresh sandboxed shell at the project root. timeout: seconds (120). background: for servers."
    " hosts: domains it needs. network: all of it. Both ask the user.",
    object_schema(
        {"command": "string"},
        {
            "timeout": "number",
            "background": "boolean",
            "hosts": {"type": "array", "items": {"type": "string"}},
            "network": "boolean",
        },
    ),
)


def bash_tool(workspace: Workspace, sandbox: Sandbox) -> Tool:
    """The tool for one conversation."""
    return Tool(_SPEC, _Bash(workspace, sandbox).run)


class _Bash:
    def __init__(self, workspace: Workspace, sandbox: Sandbox) -> None:
        self._workspace = workspace
        self._sandbox = sandbox
        self._told: set[str] = set()
        """The obstacles that the user has heard of."""

    async def run(self, arguments: Json, context: ToolContext) -> ToolOutput:
        command, sandbox = arguments["command"], self._sandbox
        timeout = min(arguments.get("timeout") or DEFAULT_SECONDS, MAX_SECONDS)
        if not command.strip() or not timeout > 0:
            raise ToolError("Give a command, and a timeout above 0 seconds or none.")
        check_command(command)
        if control := re.fullmatch(jobs.CONTROL, command.strip()):
            return await jobs.control(sandbox, control["stop"], context)
        wishes = Wishes(bool(arguments.get("background")), bool(arguments.get("network")), arguments.get("hosts") or ())
        if self._workspace.held:
            refuse_what_cannot_be_held(command, wishes.background)
        with closing(HostQuestions(context.gate, sandbox.policy)) as questions:
            access = await authorize(command, wishes, sandbox.enabled, sandbox.policy, context.gate, questions.ask)
            if wishes.background:
                return await jobs.start(sandbox, command, access, context)
            outcome, after = await self._in_the_foreground(command, access, timeout, context)
        notes = [*await self._explain(outcome, context), *await jobs.publish(sandbox, context)]
        parts = (outcome.output.rstrip(), _status(outcome, timeout), outcome.hint, *notes, after.text)
        text = "\n".join(filter(None, parts))
        return ToolOutput(text or "(no output)", bool(outcome.exit_code) or after.is_error, after.diff)

    async def _in_the_foreground(
        self, command: str, access: Access, timeout: float, context: ToolContext
    ) -> tuple[Outcome, ToolOutput]:
        async def progress(text: str) -> None:
            await context.emit(ToolProgress(context.call_id, text))

        async def start(granted: Access) -> Outcome:
            run = context.run_command or self._sandbox.run
            return await run(command, granted, timeout, progress, OUTPUT_LIMIT)

        held = self._workspace.held
        if access.write or (held and held.everything):
            return await run_and_review(self._workspace, command, access, self._sandbox.mounts_views, start, context)
        outcome = await start(access)
        if access.programs:
            return outcome, await _record_refused_write(command, outcome, self._workspace, context)
        return outcome, ToolOutput("")

    async def _explain(self, outcome: Outcome, context: ToolContext) -> list[str]:
        """Where the sandbox is why a command failed, the user hears of it once, and the model each time."""
        sure = [str(each) for each in await self._sandbox.obstacles(outcome) if each.decides]
        for text in sure:
            if text not in self._told:
                self._told.add(text)
                await context.emit(Notice("warning", f"A command was hindered, because {text}"))
        return [f"Only the user can mend this, and has been told: {text}." for text in sure]


async def _record_refused_write(
    command: str, outcome: Outcome, workspace: Workspace, context: ToolContext
) -> ToolOutput:
    """The read-only mount did the refusing; the gate must still hear of it."""
    if refused_writes(outcome.output, str(workspace.root)):
        try:
            await context.gate.require(ApprovalRequest("edit", f"change files with `{command}`"))
        except Refused as refusal:
            return ToolOutput(str(refusal), is_error=True)
    return ToolOutput("")


def _status(outcome: Outcome, timeout: float) -> str:
    if outcome.timed_out:
        return f"[timed out after {timeout:g} s and was killed; raise timeout, or use background=true for a server]"
    return f"[exit {outcome.exit_code}]" if outcome.exit_code else ""
