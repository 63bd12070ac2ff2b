"""Keeping one MCP server running. Importing this loads the SDK, which is slow."""

import asyncio
import shlex
import threading
from pathlib import Path

import mcp_types
from mcp import Client, MCPError
from mcp.client.oauth import OAuthError

from sai.core.errors import ConfigError, ToolError
from sai.core.messages import Json
from sai.core.text import one_line
from sai.tools.mcp.config import Config, config_from
from sai.tools.mcp.connection import Connection, Question, all_pages
from sai.tools.mcp.sign_in import is_signed_in

_BROKEN = (mcp_types.CONNECTION_CLOSED, mcp_types.INVALID_REQUEST)
"""The second is how the SDK reports an HTTP session that the server no longer knows."""


class Server:
    """One MCP server, usable from any event loop.

    Every failure is a ToolError. After a hang or a death, the next call connects again.
    """

    def __init__(self, name: str, entry: Json, folder: Path | None) -> None:
        self.name = name
        self.instructions = ""
        self.wants_sign_in = False
        self._entry = entry
        self._folder = folder
        self._connections: list[Connection] = []
        self._variables: dict[str, str] = {}
        self._lock = threading.Lock()

    @property
    def config(self) -> Config:
        """Its settings, with the environment as it is now."""
        try:
            return config_from(self._entry, self._variables)
        except ConfigError as error:
            raise self._error(str(error)) from None

    @property
    def may_have_signed_in(self) -> bool:
        """Whether it turned the user away, and there are tokens to try."""
        return self.wants_sign_in and is_signed_in(self.config)

    async def tools(self) -> list[mcp_types.Tool]:
        """Those that its filter lets through."""
        config = self.config
        if config.disabled:
            return []
        connection = await self._connect(config)
        self.instructions = connection.instructions
        return [tool for tool in connection.tools if config.offers(tool.name)]

    async def prompts(self) -> list[mcp_types.Prompt]:
        """The prompts that it lists."""

        async def question(client: Client) -> list[mcp_types.Prompt]:
            return await all_pages(client.list_prompts, "prompts") if client.server_capabilities.prompts else []

        return await self.ask(question)

    async def resources(self) -> list[str]:
        """The addresses of the resources that it lists, and then its templates for more."""

        async def question(client: Client) -> list[str]:
            if not client.server_capabilities.resources:
                return []
            fixed = await all_pages(client.list_resources, "resources")
            templates = await all_pages(client.list_resource_templates, "resource_templates")
            return [*(str(each.uri) for each in fixed), *(each.uri_template for each in templates)]

        return await self.ask(question)

    async def ask[T](self, question: Question[T]) -> T:
        """What `question` gets from the SDK's client, within the server's time limit."""
        config = self.config
        connection = await self._connect(config)
        call = connection.ask(question)
        try:
            done, _ = await asyncio.wait([call], timeout=config.timeout_seconds)
        finally:
            call.cancel()
        if not done:
            problem = f"gave no answer in {config.timeout_seconds:g} s (its timeout_seconds)"
        elif call.cancelled():
            problem = "lost its connection"
        elif (error := call.exception()) is None:
            return call.result()
        else:
            cause = connection.cause(error)
            self._raise_if_turned_away(connection, config)
            if isinstance(error, OAuthError) or (isinstance(error, MCPError) and error.code not in _BROKEN):
                raise self._error(f"refused the call: {cause}")
            problem = f"failed: {cause}{connection.last_words()}"
        connection.stop()
        raise self._error(f"{problem}. The call may have taken effect; the next one restarts the server.")

    def stop(self) -> None:
        """Begin to end it."""
        for connection in self._connections:
            connection.stop()

    def wait(self) -> None:
        """Block until it has ended."""
        for connection in self._connections:
            connection.thread.join(10)

    async def _connect(self, config: Config) -> Connection:
        with self._lock:
            self._connections = [each for each in self._connections if each.thread.is_alive()]
            if not self._connections or self._connections[-1].stopping.done():
                self._connections.append(Connection(config, self._folder))
            connection = self._connections[-1]
        try:
            problem = await asyncio.wait_for(asyncio.wrap_future(connection.started), config.startup_seconds)
        except TimeoutError:
            problem = f"no answer in {config.startup_seconds:g} s (its startup_seconds){connection.last_words()}"
        if problem:
            connection.stop()
            self._raise_if_turned_away(connection, config)
            raise self._error(f"did not start: {problem}")
        self.wants_sign_in = False
        return connection

    def _raise_if_turned_away(self, connection: Connection, config: Config) -> None:
        if connection.status != 401:
            return
        connection.stop()  # The next one takes up the user's new tokens.
        if config.has_own_key or not config.oauth:
            raise self._error("refused its key (HTTP 401); check its `headers`")
        self.wants_sign_in = True
        raise self._error(f"wants you to sign in (HTTP 401); run `sai mcp login {shlex.quote(self.name)}`")

    def _error(self, problem: str) -> ToolError:
        """Variables often hold keys, and errors quote URLs, headers and the server's own log."""
        for name, value in self._variables.items():
            if len(value) >= 8:
                problem = problem.replace(value, f"${{{name}}}")
        return ToolError(one_line(f"MCP server {self.name} {problem}", 1500))
