"""Background jobs, steered through the `bash` tool with the shell's own words: `jobs` and `kill %N`."""

from typing import TYPE_CHECKING

from sai.core.errors import ToolError
from sai.core.text import one_line
from sai.sandbox.sandbox import Access, Sandbox
from sai.tools.base import ToolOutput

if TYPE_CHECKING:
    from sai.sandbox.runner import Run

CONTROL = r"jobs(?: -l)?|kill(?: -\w+)? %(?P<stop>\d{1,9})"
_SHOWN = 2000
_START_SECONDS = 1


async def start(sandbox: Sandbox, command: str, access: Access) -> ToolOutput:
    """Waits a moment, so that a server is listening by the next command and a failure to start is seen."""
    number = await sandbox.start_job(command.rstrip().removesuffix("&"), access)
    job = sandbox.jobs[number]
    if await job.wait(_START_SECONDS):
        return ToolOutput(_report(number, job), is_error=bool(job.verdict()[0]))
    read_only = " It sees the project read-only, except for caches." if sandbox.enabled else ""
    usage = f"The command `jobs` shows its latest output, and `kill %{number}` stops it.{read_only}"
    return ToolOutput(f"{_report(number, job)}\n{usage}")


async def control(sandbox: Sandbox, stop: str | None) -> ToolOutput:
    if stop is None:
        return ToolOutput("\n".join(_report(*each) for each in sandbox.jobs.items()) or "No jobs.")
    job = sandbox.jobs.get(int(stop))
    if job is None:
        raise ToolError(f"There is no job {stop}; `jobs` lists them.")
    job.process.kill()
    await job.wait(2)
    return ToolOutput(_report(int(stop), job))


def _report(number: int, job: "Run") -> str:
    state, hint = "running", ""
    if job.process.ended.done():
        exit_code, hint = job.verdict()
        state = f"ended with {exit_code}"
    heading = f"[job {number}, {state}, log {job.log}] {one_line(job.command)}"
    return "\n".join(filter(None, (heading, job.output.latest(_SHOWN).rstrip(), hint)))
