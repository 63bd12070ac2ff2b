"""A workspace and its tools, without an agent."""

import os
import stat

from sai.approval import Gate, Rights
from sai.core.budget import Budget
from sai.core.policy import Policy
from sai.sandbox.sandbox import Sandbox
from sai.tools.base import ToolContext
from sai.tools.bash import bash_tool
from sai.tools.files import file_tools
from sai.tools.search import search_tool
from sai.workspace.workspace import Workspace


class Desk:
    """A workspace in the middle of a request, with its tools and gate. Risky commands are allowed unasked."""

    def __init__(self, root, approve=None, allow_edits=None, way="overlay", limits=None, reports=()):
        self.root = root
        self.way = way
        self.workspace = Workspace(Policy(root), overlay=way == "overlay", reports=reports)
        self.sandbox = Sandbox(self.workspace.policy, way != "in place", limits)
        tools = (*file_tools(self.workspace), search_tool(self.workspace), bash_tool(self.workspace, self.sandbox))
        self.tools = {tool.spec.name: tool for tool in tools}
        self.asked, self.events = [], []

        async def ask(request):
            self.asked.append(request)
            return approve(request)

        async def emit(event):
            self.events.append(event)

        rights = Rights(ask if approve else None, not approve if allow_edits is None else allow_edits, ["*"])
        self.context = ToolContext("call", emit, Gate(rights), Budget(1))
        self.workspace.begin("the request")

    async def use(self, name, **arguments):
        return await self.tools[name].run(arguments, self.context)

    async def text(self, name, **arguments):
        return (await self.use(name, **arguments)).text

    async def shell(self, command, **options):
        return await self.use("bash", command=command, **options)

    async def install(self, command):
        """A script that is approved to change packages."""
        return await self.shell(command, network=True)

    def changed(self):
        return [change.path for change in self.workspace.changes()]

    def undo(self):
        """As `sai undo` would, from a new object."""
        self.workspace.end()
        return Workspace(Policy(self.root)).undo()

    def redo(self):
        return Workspace(Policy(self.root)).redo()

    def picture(self):
        """Everything in the folder: kinds, modes, bytes and link targets."""
        found = {}
        for folder, folders, files in os.walk(self.root):
            for path in (self.root / folder / name for name in folders + files):
                mode = path.lstat().st_mode
                content = os.readlink(path) if stat.S_ISLNK(mode) else stat.S_ISREG(mode) and path.read_bytes()
                found[str(path.relative_to(self.root))] = oct(mode), content
        return found
