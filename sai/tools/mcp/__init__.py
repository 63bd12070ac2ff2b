"""MCP servers: their tools, instructions, resources and prompts. The SDK is loaded only when a server starts."""

from sai.tools.mcp.content import MAX_OUTPUT
from sai.tools.mcp.servers import McpServers

__all__ = ["MAX_OUTPUT", "McpServers"]
