"""One life of a server: starting it, listing its tools, and ending it."""

import asyncio
import logging
import os
import tempfile
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any, TextIO

import anyio
import httpx2
import mcp_types
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.oauth import AuthorizationRequiredError
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from sai import __version__
from sai.core.messages import Json, table_or_empty
from sai.llm import transport
from sai.tools.mcp.config import Config
from sai.tools.mcp.sign_in import auth_for, is_signed_in

type Question[T] = Callable[[Client], Coroutine[Any, Any, T]]
MOST_PAGES = 1000

# The SDK logs a traceback for each stray line from a server; with no handler, those would land on the terminal.
for _logger in ("mcp", "client"):
    logging.getLogger(_logger).addHandler(logging.NullHandler())

# The SDK gives a server its own process group. This ends that group once sai or the server is gone, even by SIGKILL.
_WATCHDOG = '(while kill -0 $PPID && kill -0 $$; do sleep 1; done; kill -KILL 0) >/dev/null 2>&1 & exec "$@"'
# Beyond the SDK's short list: how to reach the network, and the library path without which a moved Python cannot start.
_INHERITED = (
    *transport.PROXY_VARIABLES,
    *map(str.lower, transport.PROXY_VARIABLES),
    *transport.AUTHORITY_VARIABLES,
    *transport.CLIENT_VARIABLES,
    "NODE_USE_ENV_PROXY",
    "LD_LIBRARY_PATH",
)


class Connection:
    """A running server. It has a thread of its own, since the SDK must be entered and left in one task."""

    def __init__(self, config: Config, folder: Path | None) -> None:
        self.tools: list[mcp_types.Tool] = []
        self.instructions = ""
        self.status: int | None = None
        """The HTTP status with which the server refused the last message, which the SDK does not pass on."""
        self.started: Future[str] = Future()
        """Its result is the problem, if there was one."""
        self.started.set_running_or_notify_cancel()
        self.stopping: Future[None] = Future()
        """Cancelled when the server is to end."""
        self._config = config
        self._folder = folder
        self._log: TextIO = tempfile.TemporaryFile("a+")  # noqa: SIM115 (closed when the thread ends)
        self._log_lock = threading.Lock()
        self._last_words = ""
        self.thread = threading.Thread(target=self._run, daemon=True)
        self.thread.start()

    def ask[T](self, question: Question[T]) -> asyncio.Future[T]:
        """Run `question` on the connection's own loop."""
        request = question(self._client)
        try:
            return asyncio.wrap_future(asyncio.run_coroutine_threadsafe(request, self._loop))
        except RuntimeError:  # The loop has just closed.
            request.close()
            return asyncio.wrap_future(self.stopping)  # type: ignore[arg-type]

    def stop(self) -> None:
        """Begin to end the server, from any thread."""
        self.stopping.cancel()

    def cause(self, error: BaseException) -> str:
        """The reason in one of the SDK's errors."""
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, AuthorizationRequiredError):
            self.status = 401
        if isinstance(error, httpx2.TransportError):
            return transport.reason(error)
        return (str(error) or type(error).__name__) + (f" (HTTP {self.status})" if self.status else "")

    def last_words(self) -> str:
        """The end of the server's stderr."""
        with self._log_lock:
            if not self._log.closed:
                size = os.fstat(self._log.fileno()).st_size
                tail = os.pread(self._log.fileno(), 600, max(0, size - 600)).decode(errors="replace")
                # A first line that is cut could hold part of a key, which would escape masking.
                self._last_words = (tail.partition("\n")[2] if size > 600 else tail).strip()
        return self._last_words and f"; it wrote: {self._last_words}"

    def _run(self) -> None:
        problem = "it was closed"
        try:
            asyncio.run(self._serve_until_stopped())
        except (Exception, asyncio.CancelledError) as error:
            problem = self.cause(error)
        self.stop()
        problem += self.last_words()
        with self._log_lock:
            self._log.close()
        if not self.started.done():
            self.started.set_result(problem)

    async def _serve_until_stopped(self) -> None:
        # An anyio scope, since the SDK's orderly shutdown is shielded only from that kind of cancellation.
        async with anyio.create_task_group() as group:
            group.start_soon(self._serve)
            await asyncio.wrap_future(self.stopping)

    async def _serve(self) -> None:
        async with AsyncExitStack() as stack:
            client = Client(
                await self._transport(stack),
                client_info=mcp_types.Implementation(name="sai", version=__version__),
                middleware=[_mend_tool_lists],
                validate_tool_results=False,  # A result that strays from its schema is still of use to a model.
            )
            self._client = await stack.enter_async_context(client)
            self._loop = asyncio.get_running_loop()
            self.instructions = client.instructions or ""
            self.tools = await all_pages(client.list_tools, "tools")
            self.started.set_result("")
            await anyio.sleep_forever()

    async def _transport(self, stack: AsyncExitStack) -> Any:
        config = self._config
        if config.command:
            process = StdioServerParameters(
                command="/bin/sh",
                args=["-c", _WATCHDOG, "sh", os.path.expanduser(config.command), *config.args],
                env={name: os.environ[name] for name in _INHERITED if name in os.environ} | config.env,
                cwd=os.path.join(self._folder or ".", os.path.expanduser(config.cwd)),
            )
            return stdio_client(process, self._log)
        if config.type == "sse":
            return sse_client(config.url, httpx_client_factory=self._http_client)
        return streamable_http_client(config.url, http_client=await stack.enter_async_context(self._http_client()))

    def _http_client(self, *arguments: Any, **options: Any) -> httpx2.AsyncClient:
        async def note_status(response: httpx2.Response) -> None:
            # The SDK also tries a GET and a DELETE that a server is free to refuse.
            if response.request.method == "POST" or not self.started.done():
                self.status = response.status_code if response.is_error else None

        config = self._config
        auth = auth_for(config) if is_signed_in(config) else None
        return transport.client(
            headers=config.headers, auth=auth, timeout=None, event_hooks={"response": [note_status]}
        )


async def all_pages(list_page: Callable[..., Coroutine[Any, Any, Any]], field: str) -> list[Any]:
    """The items of a listing. A server that has no such method has none."""
    items: list[Any] = []
    cursor = None
    for _ in range(MOST_PAGES):
        try:
            page = await list_page(cursor=cursor)
        except MCPError as error:
            if error.code != mcp_types.METHOD_NOT_FOUND:
                raise
            break
        items += getattr(page, field)
        if not (cursor := page.next_cursor):
            break
    return items


async def _mend_tool_lists(message: Any, call_next: Any) -> Any:
    """The SDK refuses a whole list for one tool that strays from the specification, as many real ones do."""
    result = await call_next(message)
    if message.method != "tools/list" or not isinstance(result.get("tools"), list):
        return result
    named = [tool for tool in result["tools"] if isinstance(tool, dict) and isinstance(tool.get("name"), str)]
    return result | {"tools": [_mended(tool) for tool in named]}


def _mended(tool: Json) -> Json:
    """Only the parts that sai uses, each in the form that the specification gives it."""
    schema = table_or_empty(tool.get("inputSchema")) | {"type": "object"}
    if "properties" in schema:
        schema["properties"] = {
            name: table_or_empty(each) for name, each in table_or_empty(schema["properties"]).items()
        }
    required = schema.pop("required", None)
    if isinstance(required, list):
        schema["required"] = [name for name in required if isinstance(name, str)]
    read_only = table_or_empty(tool.get("annotations")).get("readOnlyHint") is True
    description = str(tool.get("description") or tool.get("title") or tool["name"])
    return {
        "name": tool["name"],
        "description": description,
        "inputSchema": schema,
        "annotations": {"readOnlyHint": read_only},
    }
