"""Background jobs, steered through the `bash` tool with the shell's own words: `jobs` and `kill %N`."""

import time

from sai.core.errors import ToolError
from sai.core.events import Notice
from sai.core.grants import Grant
from sai.core.text import one_line
from sai.sandbox.sandbox import Access, Sandbox
from sai.tools.base import ToolContext, ToolOutput
lazy from sai.sandbox.runner import Run

CONTROL = r"jobs(?: -l)?|kill(?: -\w+)? %(?P<stop>\d{1,9})"
_SHOWN = 2000
_START_SECONDS = 1
_SLOW_START_SECONDS = 5
_LOOK_SECONDS = 0.05
_MOST_PORTS = 4


async def start(sandbox: Sandbox, command: str, access: Access, context: ToolContext) -> ToolOutput:
    """Start a background job. It waits a moment, so that a server is up by the next command, or is seen to fail."""
    number = await sandbox.start_job(command.rstrip().removesuffix("&"), access)
    job, routes = sandbox.jobs[number], sandbox.routes
    # Where the user may want to open the server, it is worth waiting longer for its port.
    is_watched = routes and (context.gate.rights.approve or sandbox.policy.grants.of("ports"))
    deadline = time.monotonic() + (_SLOW_START_SECONDS if is_watched else _START_SECONDS)
    while time.monotonic() < deadline and not (routes and _new_ports(sandbox)):
        if await job.wait(_LOOK_SECONDS):
            return ToolOutput(_report(number, job), is_error=bool(job.verdict()[0]))
    usage = f"The command `jobs` shows its latest output, and `kill %{number}` stops it."
    if sandbox.enabled:
        usage += " What it writes in the project is its own, and goes when it ends."
    return ToolOutput("\n".join([_report(number, job), usage, *await publish(sandbox, context)]))


async def control(sandbox: Sandbox, stop: str | None, context: ToolContext) -> ToolOutput:
    """List the jobs, or stop one."""
    if stop is None:
        reports = [_report(*each) for each in sandbox.jobs.items()]
        return ToolOutput("\n".join([*reports, *await publish(sandbox, context)]) or "No jobs.")
    job = sandbox.jobs.get(int(stop))
    if job is None:
        raise ToolError(f"There is no job {stop}; `jobs` lists them.")
    job.process.kill()
    await job.wait(2)
    return ToolOutput("\n".join([_report(int(stop), job), *await publish(sandbox, context)]))


async def publish(sandbox: Sandbox, context: ToolContext) -> list[str]:
    """Offer the user each port that a job has begun to listen on. Returns a line for the model about each."""
    routes, policy = sandbox.routes, sandbox.policy
    if not (routes and sandbox.jobs):
        return []
    if all(job.process.ended.done() for job in sandbox.jobs.values()):
        routes.unpublish()
        return []
    lines = []
    for port in _new_ports(sandbox)[:_MOST_PORTS]:
        grant = Grant("ports", str(port))
        wish = f"open a background job's port {port} on this machine's localhost, for your browser"
        if grant.value in policy.grants.of("ports") or await context.gate.offer(policy, grant, wish):
            lines.append(f"The job's port {port} is open to the user at http://localhost:{routes.publish(port)}/")
        else:
            routes.kept_private.add(port)
            lines.append(f"Only commands can reach the job's port {port}. {grant} opens it to the user's browser.")
        await context.emit(Notice("warning" if port in routes.kept_private else "context", lines[-1]))
    return lines


def _new_ports(sandbox: Sandbox) -> list[int]:
    routes = sandbox.routes
    return [port for port in routes.unpublished() if port not in routes.kept_private] if routes else []


def _report(number: int, job: Run) -> str:
    state, hint = "running", ""
    if job.process.ended.done():
        exit_code, hint = job.verdict()
        state = f"ended with {exit_code}"
    heading = f"[job {number}, {state}, log {job.log}] {one_line(job.command)}"
    return "\n".join(filter(None, (heading, job.output.latest(_SHOWN).rstrip(), hint)))
