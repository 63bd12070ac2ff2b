"""The tools of MCP servers, as sai tools."""

import asyncio
import hashlib
import importlib
import json
import re
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from sai.approval import ApprovalRequest
from sai.core.errors import ConfigError, ToolError
from sai.core.events import Emit, Notice
from sai.core.messages import Image, Json, ToolSpec
from sai.core.text import head_and_tail
from sai.core.threads import in_thread
from sai.llm.wires.schemas import object_at_root
from sai.tools.base import Tool, ToolContext, ToolOutput

if TYPE_CHECKING:
    import mcp_types

    from sai.tools.mcp_server import Server

MAX_OUTPUT = 30_000
MAX_DESCRIPTION = 4000
MAX_IMAGES = 8
MAX_IMAGE_BASE64 = 5_000_000
IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


class McpServers:
    """`config` maps names to servers, as under `mcpServers` in .mcp.json. Commands start in `folder`."""

    def __init__(self, config: Mapping[str, Json], folder: Path | None = None) -> None:
        self.config = config.get("mcpServers", config)
        self.folder = folder
        self._servers: dict[str, Server] = {}
        self._tools: list[Tool] | None = None
        weakref.finalize(self, _stop, self._servers)

    async def tools(self, emit: Emit) -> list[Tool]:
        """The first call starts the servers. Later ones give the same list, because prompt caches depend on that."""
        if self._tools is None:
            try:
                sdk = await in_thread(importlib.import_module, "sai.tools.mcp_server")
            except ImportError as error:
                raise ConfigError('MCP servers need mcp 2; in the sai checkout, run pip install ".[mcp]"') from error
            for name in sorted(self.config):
                self._servers.setdefault(name, sdk.Server(name, self.config[name], self.folder))
            tools: dict[str, Tool] = {}
            servers = list(self._servers.values())
            listings = await asyncio.gather(*(server.tools() for server in servers), return_exceptions=True)
            for server, listing in zip(servers, listings, strict=True):
                if isinstance(listing, BaseException):
                    await emit(Notice("warning", f"{listing}. Going on without its tools."))
                    continue
                for remote in sorted(listing, key=lambda each: each.name):
                    name = _name(server.name, remote.name, tools)
                    tools[name] = self._tool(name, server, remote)
            self._tools = list(tools.values())
        return list(self._tools)

    def close(self) -> None:
        """End the servers, and wait for that. A later call of a tool starts its server again."""
        _stop(self._servers)
        for server in self._servers.values():
            server.wait()

    def _tool(self, name: str, server: "Server", remote: "mcp_types.Tool") -> Tool:
        read_only = bool(remote.annotations and remote.annotations.read_only_hint)

        async def run(arguments: Json, context: ToolContext) -> ToolOutput:
            description = f"{name} {json.dumps(arguments, ensure_ascii=False)}"
            await context.gate.require(ApprovalRequest("tool", description, names=[name], harmless=read_only))
            # Through self, so that the servers are not finalized while one of their tools is in use.
            return _output(await self._servers[server.name].call(remote.name, arguments))

        description = (remote.description or remote.title or remote.name)[:MAX_DESCRIPTION]
        return Tool(ToolSpec(name, description, object_at_root(remote.input_schema)), run, parallel=read_only)


def _stop(servers: dict[str, "Server"]) -> None:
    for server in servers.values():
        server.stop()


def _name(server: str, tool: str, taken: Mapping[str, Tool]) -> str:
    """A name that every provider takes: it starts with a letter and has at most 64 plain characters."""
    name = re.sub(r"[^A-Za-z0-9_-]", "_", f"{server}__{tool}")
    name = name if name[0].isalpha() else f"mcp_{name}"
    if len(name) <= 64 and name not in taken:
        return name
    return f"{name[:55]}_{hashlib.sha256(ascii((server, tool)).encode()).hexdigest()[:8]}"


def _output(result: "mcp_types.CallToolResult") -> ToolOutput:
    texts: list[str] = []
    images: list[Image] = []
    for part in result.content:
        if part.type == "text":
            texts.append(part.text)
        elif part.type == "resource_link":
            texts.append(f"{part.name}: {part.uri}")
        elif part.type == "resource":
            texts.append(f"{part.resource.uri}:\n{getattr(part.resource, 'text', '[binary content left out]')}")
        elif part.mime_type in IMAGE_TYPES and len(part.data) <= MAX_IMAGE_BASE64 and len(images) < MAX_IMAGES:
            images.append(Image(part.mime_type, part.data))
        else:
            texts.append(f"[{part.mime_type} left out: unsupported or too large]")
    if not texts and result.structured_content is not None:
        texts.append(json.dumps(result.structured_content, ensure_ascii=False))
    text = head_and_tail("\n".join(texts), MAX_OUTPUT)
    if result.is_error:
        raise ToolError(text or "The tool failed and gave no reason.")
    return ToolOutput(text or ("[image]" if images else "[no output]"), images=tuple(images))
