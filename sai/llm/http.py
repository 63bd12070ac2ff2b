"""Requests to a model server, with their replies streamed. Importing this loads httpx2."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import asynccontextmanager

import httpx2

from sai import __version__
from sai.core.errors import ModelError
from sai.llm.faults import Unreachable
from sai.llm.transport import BadNetworkSetting, Transport, is_about_certificates, reason

CONNECT_SECONDS = 15
DRAIN_SECONDS = 0.5
LARGEST_RESPONSE = 128 * 2**20


class Body:
    """A response as it arrives. A task reads ahead, so that a burst of small chunks is handed over as one piece."""

    def __init__(self, response: httpx2.Response) -> None:
        self.status = response.status_code
        self.headers: Mapping[str, str] = response.headers
        self._response = response
        self._pieces: list[bytes] = []
        self._failure: ModelError | None = None
        self._news = asyncio.Event()
        self._reading = asyncio.create_task(self._read_ahead())
        self._reading.add_done_callback(lambda _: self._news.set())

    async def read(self) -> bytes:
        """All that has arrived since the last read. Empty at the end."""
        while not self._pieces and not self._reading.done():
            self._news.clear()
            await self._news.wait()
        # What came before a break is handed over first: it may be the end of the reply, or the reason.
        pieces, self._pieces = self._pieces, []
        if not pieces:
            self._reading.result()
            if self._failure:
                raise self._failure
        return b"".join(pieces)

    async def text(self) -> str:
        """The rest of the body."""
        pieces = []
        while piece := await self.read():
            pieces.append(piece)
        return b"".join(pieces).decode(errors="replace")

    async def drain(self) -> None:
        """Only a connection that was read to its end is used again; but a server may never end it."""
        await asyncio.wait([self._reading], timeout=DRAIN_SECONDS)

    async def aclose(self) -> None:
        """Stop reading. The connection goes back to the pool if the body was read whole."""
        try:
            if self._reading.cancel():
                await asyncio.wait([self._reading])
        finally:
            await self._response.aclose()

    async def _read_ahead(self) -> None:
        size = 0
        try:
            async for piece in self._response.aiter_bytes():
                size += len(piece)
                if size > LARGEST_RESPONSE:
                    self._failure = ModelError(f"the reply is larger than {LARGEST_RESPONSE >> 20} MB; set max_tokens")
                    return
                self._pieces.append(piece)
                self._news.set()
        except httpx2.HTTPError as error:
            self._failure = _broken(error)


class Http:
    """Each event loop has its own connections. No redirect is followed. `shown` names the server in errors."""

    def __init__(self, shown: str) -> None:
        self._shown = shown
        self._pools: dict[asyncio.AbstractEventLoop, _Pool] = {}

    @asynccontextmanager
    async def request(self, url: str, headers: Mapping[str, str], content: bytes = b"") -> AsyncIterator[Body]:
        """A POST if there is `content`, else a GET. The caller sets the deadline. Failures are ModelError."""
        pool = await self._pool()
        pool.requests += 1
        try:
            body = Body(await self._send(pool, url, headers, content))
            try:
                yield body
            finally:
                await body.aclose()
        finally:
            pool.requests -= 1

    async def aclose(self) -> None:
        """Close this loop's connections, unless another agent is using them."""
        pool = await self._pool()
        if not pool.requests:
            await pool.transport.aclose()

    async def _send(self, pool: _Pool, url: str, headers: Mapping[str, str], content: bytes) -> httpx2.Response:
        # A gateway that compresses a stream holds it back until it has enough.
        headers = {"user-agent": f"sai/{__version__}", "accept-encoding": "identity", **headers}
        timeouts = {"timeout": httpx2.Timeout(None, connect=CONNECT_SECONDS).as_dict()}
        try:
            request = httpx2.Request(
                "POST" if content else "GET", url, headers=headers, content=content or None, extensions=timeouts
            )
            return await pool.send(request)
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError, UnicodeError) as error:
            raise self._explained(error) from None

    def _explained(self, error: Exception) -> ModelError:
        message = f"cannot connect to {self._shown} ({reason(error)})"
        if isinstance(error, BadNetworkSetting):
            return ModelError(str(error))
        if isinstance(error, httpx2.InvalidURL | UnicodeError) or is_about_certificates(error):
            return ModelError(message)
        if isinstance(error, httpx2.ProxyError):
            return ModelError(message, retryable=str(error).startswith("5"))
        if isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout):
            return Unreachable(message, retryable=True)
        return _broken(error)

    async def _pool(self) -> _Pool:
        loop = asyncio.get_running_loop()
        if loop not in self._pools:
            for closed in [each for each in list(self._pools) if each.is_closed()]:
                self._pools.pop(closed, None)
            self._pools[loop] = _Pool()
            await anext(self._pools[loop].closer)
        return self._pools[loop]


class _Pool:
    """One event loop's connections."""

    def __init__(self) -> None:
        self.transport = Transport()
        self.closer = _close_with_loop(self.transport)
        self.requests = 0
        self._has_connected = False

    async def send(self, request: httpx2.Request) -> httpx2.Response:
        try:
            response = await self.transport.handle_async_request(request)
        except httpx2.RemoteProtocolError, httpx2.ReadError:
            # A server may close an idle connection just as it is taken up again.
            if not self._has_connected:
                raise
            self._has_connected = False
            response = await self.transport.handle_async_request(request)
        self._has_connected = True
        return response


async def _close_with_loop(transport: Transport) -> AsyncGenerator[None]:
    """asyncio finishes a suspended generator when it is dropped or the loop shuts down: the only hook for either."""
    try:
        yield
    finally:
        await transport.aclose()


def _broken(error: Exception) -> ModelError:
    return ModelError(f"the connection broke ({reason(error)})", retryable=True)
