import asyncio
import os
import stat

import pytest

from sai.approval import Gate, Rights
from sai.core.budget import Budget
from sai.core.events import discard
from sai.core.policy import Policy
from sai.tools.base import ToolContext
from sai.tools.changing import review
from sai.tools.files import file_tools
from sai.tools.search import search_tool
from sai.workspace.workspace import Workspace


class Desk:
    """A workspace in the middle of a request, with its tools and gate."""

    def __init__(self, root, approve=None, allow_edits=None):
        self.root = root
        self.workspace = Workspace(Policy(root))
        self.tools = {tool.spec.name: tool for tool in (*file_tools(self.workspace), search_tool(self.workspace))}
        self.asked = []

        async def ask(request):
            self.asked.append(request)
            return approve(request)

        rights = Rights(ask if approve else None, allow_edits=not approve if allow_edits is None else allow_edits)
        self.context = ToolContext("call", discard, Gate(rights), Budget(1))
        self.workspace.begin("the request")

    async def use(self, name, **arguments):
        return await self.tools[name].run(arguments, self.context)

    async def text(self, name, **arguments):
        return (await self.use(name, **arguments)).text

    async def shell(self, command, **granted):
        async with self.workspace.watch(granted.get("packages", False)) as watched:
            process = await asyncio.create_subprocess_shell(command, cwd=self.root)
            assert await process.wait() == 0
        return await review(self.workspace, watched, command, self.context, **granted)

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


@pytest.fixture
def desk(project):
    return Desk(project)


@pytest.fixture
def desk_for():
    return Desk
