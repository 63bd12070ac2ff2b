"""Calling one tool as the loop would."""

from sai.approval import Gate, Rights
from sai.core.budget import Budget
from sai.core.events import discard
from sai.tools.base import ToolContext


async def use(tool, arguments=None, gate=None):
    """Every tool is allowed, unless `gate` is given."""
    return await tool.run(arguments or {}, ToolContext("1", discard, gate or Gate(Rights(tools=["*"])), Budget(9)))
