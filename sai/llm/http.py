"""HTTP to one server. It uses httpx2's core directly: the client above it doubles the cost of starting."""

import asyncio
import re
import ssl
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import asynccontextmanager
from urllib.parse import unquote, urlsplit

import httpcore2

from sai import __version__
from sai.core.errors import ModelError

CONNECT_SECONDS = 15
IDLE_SECONDS = 120
LARGEST_BODY = 128 * 2**20
_FAILURES = (httpcore2.NetworkError, httpcore2.TimeoutException, httpcore2.ProtocolError, httpcore2.ProxyError, OSError)


class Unreachable(ModelError):
    """No connection could be made."""


class Body:
    """A response body, read ahead by a task so that each `read` gets all that has arrived, not one HTTP chunk."""

    def __init__(self, response: httpcore2.Response) -> None:
        self.status = response.status
        self.headers = {name.decode().lower(): value.decode("latin-1") for name, value in response.headers}
        self._arrived: list[bytes] = []
        self._news = asyncio.Event()
        self._task = asyncio.create_task(self._pump(response))
        self._task.add_done_callback(lambda _: self._news.set())

    async def read(self) -> bytes:
        """Empty at the end."""
        while not self._arrived and not self._task.done():
            self._news.clear()
            await self._news.wait()
        if not self._arrived:
            self._task.result()
        data, self._arrived = b"".join(self._arrived), []
        return data

    async def text(self) -> str:
        pieces = []
        while piece := await self.read():
            pieces.append(piece)
        return b"".join(pieces).decode(errors="replace")

    async def drain(self) -> None:
        """Only a connection that was read to its end is used again; but a server may never end it."""
        await asyncio.wait([self._task], timeout=0.5)

    async def aclose(self) -> None:
        self._task.cancel()
        await asyncio.gather(self._task, return_exceptions=True)

    async def _pump(self, response: httpcore2.Response) -> None:
        size = 0
        async for chunk in response.aiter_stream():
            if (size := size + len(chunk)) > LARGEST_BODY:
                raise ModelError(f"the reply is larger than {LARGEST_BODY >> 20} MB; set max_tokens")
            if chunk:
                self._arrived.append(chunk)
                self._news.set()


class Http:
    """Keeps connections open, apart for each event loop. It follows no redirect."""

    def __init__(self, base_url: str) -> None:
        self.url = urlsplit(base_url)
        self.shown = self.url._replace(query="").geturl()
        self.is_loopback = bool(
            re.fullmatch(r"(.+\.)?localhost|127(\.\d+){3}|::1?|0\.0\.0\.0", self.url.hostname or "")
        )
        self._pools: dict[asyncio.AbstractEventLoop, tuple[httpcore2.AsyncConnectionPool, object]] = {}

    @asynccontextmanager
    async def request(self, path: str, headers: Mapping[str, str], content: bytes | None = None) -> AsyncIterator[Body]:
        """A POST if there is `content`, else a GET. The caller sets the deadline."""
        sent = {"host": self.url.netloc, "user-agent": f"sai/{__version__}", "accept-encoding": "identity", **headers}
        try:
            async with (await self._pool()).stream(
                "GET" if content is None else "POST",
                self.url._replace(path=path).geturl(),
                headers=list(sent.items()),
                content=content,
                extensions={"timeout": {"connect": CONNECT_SECONDS}},
            ) as response:
                body = Body(response)
                try:
                    yield body
                finally:
                    await body.aclose()
        except TimeoutError:
            raise
        except _FAILURES as error:
            raise self._explain(error) from None

    async def aclose(self) -> None:
        """Close this loop's idle connections. Another agent may be using the rest."""
        if entry := self._pools.get(asyncio.get_running_loop()):
            for connection in entry[0].connections:
                if connection.is_idle():
                    await connection.aclose()

    def proxy_url(self) -> str | None:
        if self.is_loopback:
            return None
        from urllib.request import getproxies, proxy_bypass

        proxies = getproxies()
        url = proxies.get(self.url.scheme) or proxies.get("all")
        if not url or proxy_bypass(self.url.netloc):
            return None
        return url if "://" in url else f"http://{url}"

    async def _pool(self) -> httpcore2.AsyncConnectionPool:
        loop = asyncio.get_running_loop()
        if loop not in self._pools:
            for closed in [each for each in list(self._pools) if each.is_closed()]:
                self._pools.pop(closed, None)
            pool = httpcore2.AsyncConnectionPool(
                ssl_context=_certificates() if self.url.scheme == "https" else None,
                proxy=_proxy(url) if (url := self.proxy_url()) else None,
                max_connections=None,
                keepalive_expiry=IDLE_SECONDS,
            )
            self._pools[loop] = pool, (closer := _close_with_loop(pool))
            await anext(closer)
        return self._pools[loop][0]

    def _explain(self, error: Exception) -> ModelError:
        reason = str(error) or type(error).__name__
        if "CERTIFICATE_VERIFY_FAILED" in reason:
            return ModelError(f"cannot trust {self.shown} ({reason}); set SSL_CERT_FILE to your authority's file")
        if isinstance(error, httpcore2.ProxyError):
            return ModelError(f"the proxy refused {self.shown} ({reason}); check HTTPS_PROXY and NO_PROXY")
        if isinstance(error, httpcore2.ConnectError | httpcore2.ConnectTimeout):
            return Unreachable(f"cannot connect to {self.shown} ({reason})", retryable=True)
        return ModelError(f"the connection to {self.shown} broke ({reason})", retryable=True)


async def _close_with_loop(pool: httpcore2.AsyncConnectionPool) -> AsyncGenerator[None, None]:
    """asyncio finishes a suspended generator when it is dropped or the loop shuts down: the only hook for either."""
    try:
        yield
    finally:
        await pool.aclose()


def _certificates() -> ssl.SSLContext:
    try:
        return httpcore2.default_ssl_context()
    except OSError as error:
        raise ModelError(f"cannot load the certificates ({error}); check SSL_CERT_FILE") from None


def _proxy(url: str) -> httpcore2.Proxy:
    if not re.fullmatch(r"https?://(\S*@)?([\w.-]+|\[[\da-f:]+\])(:\d{1,5})?/?", url, re.ASCII):
        raise ModelError("the proxy is not an HTTP proxy; set HTTPS_PROXY to http://HOST:PORT")
    parts = urlsplit(url)
    auth = (unquote(parts.username).encode(), unquote(parts.password or "").encode()) if parts.username else None
    return httpcore2.Proxy(f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}", auth)
