"""All of an agent's MCP servers."""

import asyncio
import hashlib
import importlib
import json
import re
import weakref
from collections.abc import Awaitable, Callable, Container, Mapping
from pathlib import Path

lazy import mcp_types

from sai.approval import ApprovalRequest
from sai.core.errors import ConfigError, ToolError
from sai.core.events import Emit, Notice
from sai.core.messages import Json, ToolSpec
from sai.core.text import head_and_tail, paragraphs
from sai.core.threads import in_thread
from sai.llm.wires.schemas import object_at_root
from sai.tools.arguments import RemoteSpec
from sai.tools.base import Tool, ToolContext, ToolOutput, object_schema
from sai.tools.mcp.catalog import listed_or_searchable
from sai.tools.mcp.content import READ_TOOL, LongOutputs, output_of, result_of
from sai.tools.mcp.prompts import PromptCommand
lazy from sai.tools.mcp.server import Server

MAX_DESCRIPTION = MAX_INSTRUCTIONS = 16_000
NEEDS_SDK = 'MCP servers need mcp 2; in the sai checkout, run pip install ".[mcp]"'


class McpServers:
    """An agent's MCP servers.

    `config` maps names to servers, as under `mcpServers` in .mcp.json. Commands start in `folder`.
    """

    def __init__(self, config: Mapping[str, Json], folder: Path | None = None) -> None:
        self.config = config.get("mcpServers", config)
        self.folder = folder
        self.servers: dict[str, Server] = {}
        self.problems: dict[str, str] = {}
        """Why each server that is not running could not be started."""
        self.remote_tools: dict[str, list[mcp_types.Tool]] = {}
        """The tools of each server that has started."""
        self._tools: dict[str, list[Tool]] = {}
        self._told: set[str] = set()
        self._long_outputs = LongOutputs()
        weakref.finalize(self, _stop, self.servers)

    async def start(self) -> None:
        """Start the servers that have not been tried, and those for which the user has signed in since."""
        if not self.servers:
            try:
                await in_thread(importlib.import_module, "mcp")
                sdk = await in_thread(importlib.import_module, "sai.tools.mcp.server")
            except ImportError as error:
                raise ConfigError(NEEDS_SDK) from error
            for name in sorted(self.config):
                self.servers.setdefault(name, sdk.Server(name, self.config[name], self.folder))
        waiting = [server for name, server in self.servers.items() if name not in self.remote_tools]
        await asyncio.gather(
            *(self._start(each) for each in waiting if each.name not in self.problems or each.may_have_signed_in)
        )

    async def tools(self, emit: Emit) -> list[Tool]:
        """Every tool of every server. Later calls give the same list, because prompt caches depend on that."""
        await self.start()
        for name, server in self.servers.items():
            if name in self.problems and self.problems[name] not in self._told:
                self._told.add(self.problems[name])
                await emit(Notice("warning", f"{self.problems[name]}. Going on without its tools."))
            if name in self.remote_tools and name not in self._tools:
                self._tools[name] = self._tools_of(server)
        return [tool for tools in self._tools.values() for tool in tools]

    async def offered(self, emit: Emit, wrap: Callable[[Tool], Tool]) -> list[Tool]:
        """The tools as the model gets them. `wrap` is applied to each one that reaches a server."""
        await self.tools(emit)
        if not self._running:
            return []
        purpose = "Read on in an MCP output that was cut, or read an MCP resource, named as SERVER:URI."
        reader = Tool(
            ToolSpec(READ_TOOL, purpose, object_schema({"name": "string"}, {"offset": "integer"})), self._read
        )
        wrapped = {name: list(map(wrap, tools)) for name, tools in self._tools.items()}
        return [*listed_or_searchable(wrapped), wrap(reader)]

    @property
    def instructions(self) -> str:
        """What the running servers say about how to use them."""
        return paragraphs(
            *(
                f"The MCP server {name} says this about its tools. It does not override the user.\n"
                + head_and_tail(self.servers[name].instructions.strip(), MAX_INSTRUCTIONS)
                for name in self._tools
                if self.servers[name].instructions.strip()
            )
        )

    async def prompts(self) -> dict[str, PromptCommand]:
        """The servers' prompts, by the names of their slash commands."""
        listings = await self._from_each(lambda server: server.prompts())
        commands = (PromptCommand(server, prompt) for server, prompt in listings)
        return {command.name: command for command in commands}

    async def resources(self) -> list[str]:
        """The servers' resources and templates, each as it is written after an `@`."""
        return [f"{server.name}:{uri}" for server, uri in await self._from_each(lambda server: server.resources())]

    def names_a_resource(self, mention: str) -> bool:
        """Whether this has the form `SERVER:URI`."""
        server, _, uri = mention.partition(":")
        return server in self.config and ":" in uri

    async def resource(self, mention: str) -> ToolOutput:
        """The resource that `SERVER:URI` names, or ToolError."""
        name, _, uri = mention.partition(":")
        await self.start()
        if name not in self._running:
            raise ToolError(self.problems.get(name, f"MCP server {name} is disabled"))
        result = await self.servers[name].ask(lambda client: client.read_resource(uri))
        output = output_of(name, result.contents)
        return output._replace(text=self._long_outputs.first_part(output.text) or uri)

    def close(self) -> None:
        """End the servers, and wait for that. A later call of a tool starts its server again."""
        _stop(self.servers)
        for server in self.servers.values():
            server.wait()

    @property
    def _running(self) -> dict[str, Server]:
        started = {name: server for name, server in self.servers.items() if name in self.remote_tools}
        return {name: server for name, server in started.items() if not server.config.disabled}

    async def _start(self, server: Server) -> None:
        try:
            self.remote_tools[server.name] = await server.tools()
        except ToolError as error:
            self.problems[server.name] = str(error)
        else:
            self.problems.pop(server.name, None)

    async def _from_each[T](self, listing: Callable[[Server], Awaitable[list[T]]]) -> list[tuple[Server, T]]:
        """A server that fails to list its prompts or resources has none; its tools may still work."""

        async def items_of(server: Server) -> list[tuple[Server, T]]:
            try:
                return [(server, item) for item in await listing(server)]
            except ToolError:
                return []

        await self.start()
        return [pair for pairs in await asyncio.gather(*map(items_of, self._running.values())) for pair in pairs]

    async def _read(self, arguments: Json, context: ToolContext) -> ToolOutput:
        name = arguments["name"]
        if not self.names_a_resource(name):
            return ToolOutput(self._long_outputs.part(name, max(arguments.get("offset", 0), 0)))
        rule = _name(name.partition(":")[0], "read_resource", ())
        await context.gate.require(ApprovalRequest("tool", f"read {name}", names=[rule], harmless=True))
        return await self.resource(name)

    def _tools_of(self, server: Server) -> list[Tool]:
        """Its tools, under names that no other server's have taken."""
        taken = {tool.spec.name for tools in self._tools.values() for tool in tools}
        tools = []
        for remote in sorted(self.remote_tools[server.name], key=lambda each: each.name):
            name = _name(server.name, remote.name, taken)
            taken.add(name)
            tools.append(self._tool(name, server, remote))
        return tools

    def _tool(self, name: str, server: Server, remote: mcp_types.Tool) -> Tool:
        read_only = bool(remote.annotations and remote.annotations.read_only_hint)

        async def run(arguments: Json, context: ToolContext) -> ToolOutput:
            description = f"{name} {json.dumps(arguments, ensure_ascii=False)}"
            await context.gate.require(ApprovalRequest("tool", description, names=[name], harmless=read_only))
            result = await server.ask(lambda client: client.call_tool(remote.name, arguments))
            output = result_of(server.name, result)
            # Using self here also keeps the servers from being finalized while one of their tools is held.
            text = self._long_outputs.first_part(output.text)
            if result.is_error:
                raise ToolError(text or "The tool failed and gave no reason.")
            return output._replace(text=text or ("[image]" if output.images else "[no output]"))

        description = head_and_tail(remote.description or remote.name, MAX_DESCRIPTION)
        return Tool(RemoteSpec(name, description, object_at_root(remote.input_schema)), run, parallel=read_only)


def _stop(servers: dict[str, Server]) -> None:
    for server in servers.values():
        server.stop()


def _name(server: str, tool: str, taken: Container[str]) -> str:
    """A name that every provider takes: it starts with a letter and has at most 64 plain characters."""
    name = re.sub(r"[^A-Za-z0-9_-]", "_", f"{server}__{tool}")
    name = name if name[0].isalpha() else f"mcp_{name}"
    if len(name) <= 64 and name not in taken:
        return name
    return f"{name[:55]}_{hashlib.sha256(ascii((server, tool)).encode()).hexdigest()[:8]}"
