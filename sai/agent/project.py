"""A project folder, and all that an agent uses to work in it."""

from pathlib import Path

from sai.checks.files import join
from sai.checks.runners.base import Suite
from sai.checks.verifier import Rules, Verifier
from sai.config.settings import Settings, policy_from
from sai.context.instructions import Instructions
from sai.core.errors import ConfigError
from sai.core.messages import Json
from sai.core.text import paragraphs
from sai.sandbox.sandbox import Limits, Sandbox
from sai.tools.base import Tool, ToolContext, ToolOutput
from sai.tools.bash import bash_tool
from sai.tools.blanked_values import refuse_to_write_marks
from sai.tools.files import file_tools
from sai.tools.search import search_tool
from sai.tools.skills import skill_tool
from sai.workspace.workspace import Workspace

GIVE_UP = "BLOCKED:"
_SYSTEM_PROMPT = f"""\
You are sai, a coding agent in the user's project folder. Paths are relative to it. Commands run sandboxed.
Make independent calls together. Never weaken a test to make it pass; sai runs the tests after you finish.
If you cannot do the task, or a test is wrong, begin your reply with {GIVE_UP} and say why. Be brief."""


class Project:
    def __init__(self, folder: str | Path, settings: Settings) -> None:
        self.settings = settings
        self.policy = policy_from(folder, settings)
        self.root = self.policy.root
        self.workspace = Workspace(self.policy, settings.overlay, settings.keep)
        limits = Limits(settings.max_disk, settings.max_memory, settings.max_processes)
        self.sandbox = Sandbox(self.policy, settings.sandbox, limits, settings.overlay)

    def close(self) -> None:
        self.sandbox.close()
        self.workspace.close()

    def verifier(self, settings: Settings, writable: bool) -> Verifier | None:
        """For one request. None if the check is switched off, or nothing would hold it to being read-only."""
        if settings.check is False or not (writable or self.sandbox.enabled):
            return None
        rules = Rules(_listed(settings), settings.check_timeout, settings.allow_test_changes, settings.require_proof)
        return Verifier(self.workspace, self.sandbox, rules, writable)


def _listed(settings: Settings) -> list[Suite]:
    """The checks that the user named. One command outranks a list."""
    if isinstance(settings.check, str):
        return [Suite(settings.check, junit=settings.junit or "")]
    if settings.junit:
        raise ConfigError("`junit` is the report of the command in `check`; name that too, with --check")
    return [
        Suite(each["command"], join(each.get("folder", "")), None, tuple(each.get("paths", ())), each.get("junit", ""))
        for each in settings.checks
    ]


class Desk:
    """A project as one conversation sees it. Its prompt and tools stay the same, as prompt caches need."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.instructions = Instructions(project.policy)
        self.rules = self.instructions.top()
        self.system_prompt = paragraphs(_SYSTEM_PROMPT, self.rules)
        workspace = project.workspace
        self.tools = [*map(self._with_instructions, file_tools(workspace)), search_tool(workspace)]
        self.tools += filter(None, (bash_tool(workspace, project.sandbox), skill_tool(project.policy)))

    def _with_instructions(self, tool: Tool) -> Tool:
        """The first touch of a folder brings its AGENTS.md."""

        async def run(arguments: Json, context: ToolContext) -> ToolOutput:
            refuse_to_write_marks(self.project.workspace, arguments)
            output = await tool.run(arguments, context)
            nested = self.instructions.nested_for(arguments["path"])
            return output._replace(text=f"{output.text}\n\n{nested}") if nested else output

        return Tool(tool.spec, run, tool.parallel)
