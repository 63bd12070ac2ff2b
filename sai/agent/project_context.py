"""What the model is given in a project: the system prompt, the project's instructions, and the built-in tools."""

from sai.agent.project import Project
from sai.context.instructions import Instructions
from sai.core.messages import Json
from sai.core.text import paragraphs
from sai.loop import GIVE_UP
from sai.tools.base import Tool, ToolContext, ToolOutput
from sai.tools.bash import bash_tool
from sai.tools.blanked_values import refuse_to_write_marks
from sai.tools.files import file_tools
from sai.tools.search import search_tool
from sai.tools.skills import skill_tool

_SYSTEM_PROMPT = f"""\
You are sai, a coding agent in the user's project folder. Paths are relative to it. Commands run sandboxed.
Make independent calls together. Never weaken a test to make it pass; sai runs the tests after you finish.
If you cannot do the task, or a test is wrong, begin your reply with {GIVE_UP} and say why. Be brief."""


class ProjectContext:
    """A project as one conversation sees it. Its prompt and tools stay the same, as prompt caches need."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.instructions = Instructions(project.policy)
        self.rules = self.instructions.top()
        """The text of the instructions that hold in the whole project."""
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
