"""What an agent has beyond its model and its project. Nothing is loaded unless it is configured."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from sai.agent.models import Models
from sai.agent.project_context import ProjectContext
from sai.config.settings import Settings
from sai.core.events import Emit
from sai.core.messages import Json
from sai.tools.base import Tool
from sai.tools.toolbox import by_name
lazy from sai.retrieval.documents.library import Documents
lazy from sai.tools.documents import documents_tool
lazy from sai.tools.function import tool
lazy from sai.tools.hooks import Hooks
lazy from sai.tools.mcp import McpServers
lazy from sai.tools.web import web_tools


class Extensions:
    """The user's own tools, documents, MCP servers and hooks."""

    hooks: Hooks | None = None
    mcp: McpServers | None = None

    def __init__(
        self,
        settings: Settings,
        context: ProjectContext | None,
        tools: Sequence[Tool | Callable[..., Any]],
        documents: Sequence[str | Path] | Documents,
        servers: Mapping[str, Json],
        models: Models,
    ) -> None:
        self.tools = [each if isinstance(each, Tool) else _tool_from(each) for each in tools]
        taken = by_name([*(context.tools if context else ()), *self.tools])
        self._settings = settings
        self._given_documents = documents
        self._models = models
        if servers := {**settings.mcp, **servers}:
            self.mcp = McpServers(servers, context.project.root if context else None)
        if context and settings.hooks:
            self.hooks = Hooks(settings.hooks, context.project.workspace)
        if context and os.environ.get("TAVILY_API_KEY"):
            self.tools += [tool for tool in web_tools() if tool.spec.name not in taken]

    @cached_property
    def documents(self) -> Documents:
        """The documents to answer from, indexed on first use."""
        if isinstance(self._given_documents, Documents):
            return self._given_documents
        name = self._settings.embedding_model
        return Documents(self._given_documents, embedder=self._models.named(name) if name else None)

    @property
    def has_documents(self) -> bool:
        """Whether any were given, or have been added since."""
        return bool(vars(self).get("documents", self._given_documents))

    @property
    def extends_reach(self) -> bool:
        """Whether a request may need tools that sai cannot stand in for."""
        return bool(self.tools or self.mcp)

    async def added_to(self, built_in: Sequence[Tool], emit: Emit) -> list[Tool]:
        """Every tool of a request."""
        tools = [*built_in, *self.tools]
        if self.has_documents:
            tools.append(documents_tool(self.documents))
        tools = list(map(self._hooked, tools))
        return [*tools, *await self.mcp.offered(emit, self._hooked)] if self.mcp else tools

    @property
    def instructions(self) -> str:
        """What the MCP servers that have started say about their tools."""
        return self.mcp.instructions if self.mcp else ""

    def close(self) -> None:
        """End the MCP servers."""
        if self.mcp:
            self.mcp.close()

    def _hooked(self, tool: Tool) -> Tool:
        return self.hooks.around(tool) if self.hooks else tool


def _tool_from(function: Callable[..., Any]) -> Tool:
    return tool(function)
