"""The user's own commands, run before and after each tool and at the end of a request."""

import asyncio
import json
import os
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress

from sai.approval import Refused
from sai.core.events import Declined, Emit, Notice
from sai.core.messages import Json
from sai.core.text import paragraphs
from sai.tools.base import Tool, ToolContext, ToolOutput
from sai.workspace.workspace import Workspace

SECONDS = 60
MAX_OUTPUT = 4000


class Hooks:
    """The user's hooks. They run outside the sandbox, in the project, with the event as JSON on standard input."""

    def __init__(self, commands: Mapping[str, Sequence[str]], workspace: Workspace) -> None:
        self.commands = commands
        self.workspace = workspace

    def around(self, tool: Tool) -> Tool:
        """The tool, with the hooks `before_tool` and `after_tool` around each call."""

        async def run(arguments: Json, context: ToolContext) -> ToolOutput:
            event = {"tool": tool.spec.name, "arguments": arguments}
            if objection := await self._run("before_tool", event):
                context.gate.declined.append(Declined("tool", tool.spec.name, f"a hook said: {objection}"))
                raise Refused(f"Refused by the user's hook: {objection}")
            output = await tool.run(arguments, context)
            remark = await self._run("after_tool", event | {"output": output.text, "is_error": output.is_error})
            return output._replace(text=paragraphs(output.text, remark and f"The user's hook failed: {remark}"))

        return Tool(tool.spec, run, tool.parallel)

    async def at_end(self, answer: str, stop_reason: str, emit: Emit) -> None:
        """Run the `end` hooks. A failure is only a warning."""
        changed = [change.path for change in self.workspace.changes()]
        if failure := await self._run("end", {"answer": answer, "stop_reason": stop_reason, "changed_files": changed}):
            await emit(Notice("warning", f"The end hook failed: {failure}"))

    async def _run(self, when: str, event: Json) -> str:
        """What the first hook to fail said. What a hook does to the request's files is undone with them."""
        for command in self.commands.get(when, ()):
            async with self.workspace.writer.following(self.workspace.request):
                if failure := await self._failure_of(command, {"hook": when, **event}):
                    return failure
        return ""

    async def _failure_of(self, command: str, event: Json) -> str:
        with tempfile.TemporaryFile() as output:
            process = await asyncio.create_subprocess_shell(
                command,
                cwd=self.workspace.root,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
            try:
                await asyncio.wait_for(process.communicate(json.dumps(event).encode()), SECONDS)
            except TimeoutError:
                return f"`{command}` did not finish in {SECONDS} s"
            finally:
                if process.returncode is None:
                    with suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)
                    await process.wait()
            said = os.pread(output.fileno(), MAX_OUTPUT, 0).decode(errors="replace").strip()
        return (said or f"`{command}` exited with {process.returncode}") if process.returncode else ""
