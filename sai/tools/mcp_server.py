"""Keeping one MCP server running. Importing this loads the SDK, which is slow."""

import asyncio
import logging
import os
import re
import tempfile
import threading
from concurrent.futures import Future
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any, Literal, TextIO

import anyio
import httpx2
import mcp_types
import pydantic
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from sai.core.errors import ToolError
from sai.core.messages import Json
from sai.core.text import one_line

# The SDK logs a traceback for each stray line from a server; with no handler, those would land on the terminal.
for _logger in ("mcp", "client"):
    logging.getLogger(_logger).addHandler(logging.NullHandler())

# The SDK gives a server its own process group. This ends that group once sai or the server is gone, even by SIGKILL.
_WATCHDOG = '(while kill -0 $PPID && kill -0 $$; do sleep 1; done; kill -KILL 0) >/dev/null 2>&1 & exec "$@"'
_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")


class Config(pydantic.BaseModel, coerce_numbers_to_str=True):
    """One entry of .mcp.json. Keys that other programs add are ignored."""

    type: Literal["stdio", "http", "streamable-http", "sse"] | None = None
    command: str = ""
    args: list[str] = []
    env: dict[str, str] = {}
    cwd: str = ""
    url: str = ""
    headers: dict[str, str] = {}
    disabled: bool = False
    startup_seconds: pydantic.PositiveFloat = 30
    timeout_seconds: pydantic.PositiveFloat = 120


class Server:
    """Usable from any event loop. Every failure is a ToolError; after a hang or a death, the next call reconnects."""

    def __init__(self, name: str, entry: Json, folder: Path | None) -> None:
        self.name = name
        self.entry = entry
        self.folder = folder
        self._connections: list[_Connection] = []
        self._variables: dict[str, str] = {}
        self._lock = threading.Lock()

    async def tools(self) -> list[mcp_types.Tool]:
        config = self._config()
        return [] if config.disabled else (await self._connect(config)).tools

    async def call(self, tool: str, arguments: Json) -> mcp_types.CallToolResult:
        config = self._config()
        connection = await self._connect(config)
        call = connection.call(tool, arguments)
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
        elif isinstance(error, MCPError) and error.code not in _BROKEN:
            raise self._error(f"refused the call: {_cause(error)}")
        else:
            problem = f"failed: {_cause(error)}{connection.last_words()}"
        connection.stop()
        raise self._error(f"{problem}. The call may have taken effect; the next one restarts the server.")

    def stop(self) -> None:
        for connection in self._connections:
            connection.stop()

    def wait(self) -> None:
        for connection in self._connections:
            connection.thread.join(10)

    async def _connect(self, config: Config) -> "_Connection":
        with self._lock:
            self._connections = [each for each in self._connections if each.thread.is_alive()]
            if not self._connections or self._connections[-1].stopping.done():
                self._connections.append(_Connection(config, self.folder))
            connection = self._connections[-1]
        try:
            problem = await asyncio.wait_for(asyncio.wrap_future(connection.started), config.startup_seconds)
        except TimeoutError:
            problem = f"no answer in {config.startup_seconds:g} s (its startup_seconds){connection.last_words()}"
        if problem:
            connection.stop()
            raise self._error(f"did not start: {problem}")
        return connection

    def _config(self) -> Config:
        try:
            config = Config.model_validate(self.entry)
            config = config if config.disabled else Config.model_validate(self._expanded(self.entry))
        except pydantic.ValidationError as error:
            faults = (f"{'.'.join(map(str, each['loc']))} {each['msg'].lower()}" for each in error.errors())
            raise self._error(f"is set up wrongly: {'; '.join(faults)}") from error
        if bool(config.command) == bool(config.url):
            raise self._error('needs either a "command" or a "url"')
        return config

    def _expanded(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._expanded(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return [self._expanded(each) for each in value]
        return _VARIABLE.sub(self._variable, value) if isinstance(value, str) else value

    def _variable(self, found: re.Match[str]) -> str:
        name, default = found.groups()
        if value := os.environ.get(name):
            self._variables[name] = value
        elif default is None and value is None:
            raise self._error(f"needs the environment variable {name}; set it")
        return value or default or ""

    def _error(self, problem: str) -> ToolError:
        """Variables often hold keys, and errors quote URLs, headers and the server's own log."""
        for name, value in self._variables.items():
            if len(value) >= 8:
                problem = problem.replace(value, f"${{{name}}}")
        return ToolError(one_line(f"MCP server {self.name} {problem}", 1500))


_BROKEN = (mcp_types.CONNECTION_CLOSED, mcp_types.INVALID_REQUEST)
"""The second is how the SDK reports an HTTP session that the server no longer knows."""


class _Connection:
    """One life of a server, on a thread of its own: the SDK must be entered and left in one task of one loop."""

    def __init__(self, config: Config, folder: Path | None) -> None:
        self.tools: list[mcp_types.Tool] = []
        self.started: Future[str] = Future()
        """Its result is the problem, if there was one."""
        self.started.set_running_or_notify_cancel()
        self.stopping: Future[None] = Future()
        self._log: TextIO = tempfile.TemporaryFile("a+")  # noqa: SIM115 (closed when the thread ends)
        self._log_lock = threading.Lock()
        self._last_words = ""
        self.thread = threading.Thread(target=self._live, args=(config, folder), daemon=True)
        self.thread.start()

    def call(self, tool: str, arguments: Json) -> asyncio.Future[mcp_types.CallToolResult]:
        request = self._client.call_tool(tool, arguments)
        try:
            return asyncio.wrap_future(asyncio.run_coroutine_threadsafe(request, self._loop))
        except RuntimeError:  # The loop has just closed.
            request.close()
            return asyncio.wrap_future(self.stopping)  # type: ignore[arg-type]

    def stop(self) -> None:
        self.stopping.cancel()

    def last_words(self) -> str:
        """The end of the server's stderr."""
        with self._log_lock:
            if not self._log.closed:
                size = os.fstat(self._log.fileno()).st_size
                tail = os.pread(self._log.fileno(), 600, max(0, size - 600)).decode(errors="replace")
                # A first line that is cut could hold part of a key, which would escape masking.
                self._last_words = (tail.partition("\n")[2] if size > 600 else tail).strip()
        return self._last_words and f"; it wrote: {self._last_words}"

    def _live(self, config: Config, folder: Path | None) -> None:
        problem = "it was closed"
        try:
            asyncio.run(self._serve_until_stopped(config, folder))
        except (Exception, asyncio.CancelledError) as error:
            problem = _cause(error)
        self.stop()
        problem += self.last_words()
        with self._log_lock:
            self._log.close()
        if not self.started.done():
            self.started.set_result(problem)

    async def _serve_until_stopped(self, config: Config, folder: Path | None) -> None:
        # An anyio scope, since the SDK's orderly shutdown is shielded only from that kind of cancellation.
        async with anyio.create_task_group() as group:
            group.start_soon(self._serve, config, folder)
            await asyncio.wrap_future(self.stopping)

    async def _serve(self, config: Config, folder: Path | None) -> None:
        async with AsyncExitStack() as stack:
            if config.command:
                process = StdioServerParameters(
                    command="/bin/sh",
                    args=["-c", _WATCHDOG, "sh", os.path.expanduser(config.command), *config.args],
                    env=_inherited() | config.env,
                    cwd=os.path.join(folder or ".", os.path.expanduser(config.cwd)),
                )
                transport = stdio_client(process, self._log)
            elif config.type == "sse":
                transport = sse_client(config.url, config.headers)
            else:
                http = await stack.enter_async_context(httpx2.AsyncClient(headers=config.headers, timeout=None))
                transport = streamable_http_client(config.url, http_client=http)
            self._client = await stack.enter_async_context(Client(transport))
            self._loop = asyncio.get_running_loop()
            page = await self._client.list_tools()
            self.tools += page.tools
            while page.next_cursor:
                page = await self._client.list_tools(cursor=page.next_cursor)
                self.tools += page.tools
            self.started.set_result("")
            await anyio.sleep_forever()


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error) or type(error).__name__


def _inherited() -> dict[str, str]:
    """Beyond the SDK's short list: a Python that was moved cannot start without its library path."""
    return {name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"}
