"""The `bash` tool: decides what a command gets, asks when that is risky, and has its changes reviewed."""

import re

from sai.approval import ApprovalRequest, Refused
from sai.core.errors import ToolError
from sai.core.events import ToolProgress
from sai.core.messages import Json, ToolSpec
from sai.sandbox.sandbox import Access, Outcome, Sandbox, check_command
from sai.tools import jobs
from sai.tools.base import Tool, ToolContext, ToolOutput, object_schema
from sai.workspace.workspace import Workspace

DEFAULT_SECONDS = 120
MAX_SECONDS = 3600
OUTPUT_LIMIT = 24_000

_UNCOPIED = "; undo does not cover .git, installed packages, or ignored data over 200 MB"

_SPEC = ToolSpec(
    "bash",
    "Run a command in a fresh sandboxed shell at the project root. timeout: seconds (120). background: for servers."
    " network: asks the user.",
    object_schema({"command": "string"}, {"timeout": "number", "background": "boolean", "network": "boolean"}),
)


def bash_tool(workspace: Workspace, sandbox: Sandbox) -> Tool:
    async def run(arguments: Json, context: ToolContext) -> ToolOutput:
        command, background = arguments["command"], bool(arguments.get("background"))
        timeout = min(arguments.get("timeout") or DEFAULT_SECONDS, MAX_SECONDS)
        if not command.strip() or not timeout > 0:
            raise ToolError("Give a command, and a timeout above 0 seconds or none.")
        check_command(command)
        if control := re.fullmatch(jobs.CONTROL, command.strip()):
            return await jobs.control(sandbox, control["stop"])
        access, writes = await _authorize(command, bool(arguments.get("network")), background, sandbox.enabled, context)
        if background:
            return await jobs.start(sandbox, command, access)

        async def progress(text: str) -> None:
            await context.emit(ToolProgress(context.call_id, text))

        async def start(granted: Access) -> Outcome:
            return await sandbox.run(command, granted, timeout, progress, OUTPUT_LIMIT)

        if access.write:
            from sai.tools.reviewing import run_and_review

            outcome, after = await run_and_review(workspace, command, access, sandbox.mounts_views, start, context)
        else:
            outcome = await start(access)
            after = await _record_refused_write(command, outcome, workspace, context) if writes else ToolOutput("")
        text = "\n".join(filter(None, (outcome.output.rstrip(), _status(outcome, timeout), outcome.hint, after.text)))
        return ToolOutput(text or "(no output)", bool(outcome.exit_code) or after.is_error, after.diff)

    return Tool(_SPEC, run)


async def _authorize(
    command: str, network: bool, background: bool, confined: bool, context: ToolContext
) -> tuple[Access, bool]:
    """The access that the command gets, and whether it may try to write. Raises Refused."""
    from sai.sandbox.risks import assess

    found = assess(command)
    if background and (found.git or found.destroys or found.packages):
        raise ToolError("A background job cannot change the project or .git; run this in the foreground.")
    # A script that installs, such as `make setup`, can be told only by the model's asking for the network.
    packages = not background and (found.packages or (network and not found.network))
    network = network or found.network
    write = context.gate.may_edit and not background and (bool(found.acting) or not confined)
    reasons = ["can destroy work"] if found.destroys else []
    if not confined:
        unseen = ", and what it changes cannot be reviewed or undone" if background else _UNCOPIED
        reasons.append(f"runs with no sandbox, so it can do all that you can{unseen}")
    if confined and network:
        reasons.append("gets the network, this machine's own services included")
    if confined and packages:
        reasons.append("may change installed packages")
    if confined and found.git:
        reasons.append("gets to read the whole repository and write to .git, except hooks and config")
    if reasons:
        names = (found.acting if confined else found.parts) or found.parts or [command]
        if confined and network and not found.network:
            # A rule or an "always" that was given for another risk must not come to cover the network.
            form = "network: {}" if found.git or found.destroys or found.packages else "{} (network)"
            names = [form.format(name) for name in names]
        description = f"run `{command}`, which {'; '.join(reasons)}"
        await context.gate.require(ApprovalRequest("command", description, names=names, destroys=found.destroys))
    # No review follows a job, so it cannot write.
    return Access(write, network, found.git, packages, caches=background and context.gate.may_edit), bool(found.acting)


async def _record_refused_write(
    command: str, outcome: Outcome, workspace: Workspace, context: ToolContext
) -> ToolOutput:
    """The read-only mount did the refusing; the gate must still hear of it."""
    from sai.sandbox.hints import refused_writes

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
