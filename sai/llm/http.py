"""HTTP to one server: connections kept open, proxies and certificates."""

import asyncio
import base64
import errno
import functools
import os
import re
import ssl
import sys
import time
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from urllib.parse import SplitResult, unquote, urlsplit

from sai import __version__
from sai.core.errors import ModelError
from sai.llm.connection import Broken, Connection

CONNECT_SECONDS = 15
IDLE_SECONDS = 120
"""A router may have forgotten an older connection without telling either end."""
_LOOPBACK = r"(.+\.)?localhost|127(\.\d+){3}|::1?|0\.0\.0\.0"


class Unreachable(ModelError):
    """No connection could be made."""


class Http:
    """Each event loop has its own connections. No redirect is followed."""

    def __init__(self, base_url: str) -> None:
        self.url = urlsplit(base_url)
        self.shown = self.url._replace(query="").geturl()
        self.is_loopback = bool(re.fullmatch(_LOOPBACK, self.url.hostname or ""))
        self._idle: dict[asyncio.AbstractEventLoop, tuple[list[Connection], object]] = {}

    @functools.cached_property
    def proxy(self) -> SplitResult | None:
        if self.is_loopback:
            return None
        from urllib.request import getproxies, proxy_bypass

        proxies = getproxies()
        url = proxies.get(self.url.scheme) or proxies.get("all")
        if not url or proxy_bypass(self.url.netloc):
            return None
        with suppress(ValueError):
            proxy = urlsplit(url if "://" in url else f"http://{url}")
            if proxy.scheme in ("http", "https") and proxy.hostname and _port(proxy):
                return proxy
        raise ModelError("the proxy is not an HTTP proxy; set HTTPS_PROXY to http://HOST:PORT")

    @asynccontextmanager
    async def request(self, path: str, headers: Mapping[str, str], content: bytes = b"") -> AsyncIterator[Connection]:
        """A POST if there is `content`, else a GET. The caller sets the deadline."""
        sent = {"host": self.url.netloc, "user-agent": f"sai/{__version__}", "accept-encoding": "identity", **headers}
        sent |= {"content-length": str(len(content))} if content else {}
        target = self.url._replace(path=path, fragment="")
        if self.proxy and self.url.scheme == "http":
            sent |= _proxy_credentials(self.proxy)
        else:
            target = target._replace(scheme="", netloc="")
        idle = await self._idle_connections()
        connection = await self._send(idle, "POST" if content else "GET", target.geturl(), sent, content)
        try:
            yield connection
        finally:
            connection.idle_since = time.time()
            if connection.is_reusable:
                idle.append(connection)
            else:
                connection.close()

    async def aclose(self) -> None:
        """Close this loop's idle connections. Another agent may be using the rest."""
        await _close(await self._idle_connections())

    async def _send(
        self, idle: list[Connection], method: str, target: str, headers: Mapping[str, str], content: bytes
    ) -> Connection:
        while True:
            kept = idle.pop() if idle else None
            if kept and (not kept.is_reusable or time.time() - kept.idle_since > IDLE_SECONDS):
                kept.close()
                continue
            connection = kept or await self._connect()
            try:
                await connection.send(method, target, headers, content)
                return connection
            except BaseException as error:
                connection.close()
                # A server may close an idle connection just as it is taken up again.
                if not kept or kept.received or not isinstance(error, Broken):
                    raise

    async def _connect(self) -> Connection:
        hop = self.proxy or self.url
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                _, connection = await asyncio.get_running_loop().create_connection(
                    Connection,
                    hop.hostname or "",
                    _port(hop),
                    ssl=self._certificates if hop.scheme == "https" else None,
                    happy_eyeballs_delay=0.25,
                )
                try:
                    if self.proxy and self.url.scheme == "https":
                        await self._tunnel(connection, self.proxy)
                except BaseException:
                    connection.close()
                    raise
        except ssl.SSLCertVerificationError as error:
            raise ModelError(f"cannot trust {self.shown} ({error}); set SSL_CERT_FILE to its authority") from None
        except (OSError, UnicodeError) as error:
            reason = "refused" if f"Errno {errno.ECONNREFUSED}]" in str(error) else str(error) or "timed out"
            raise Unreachable(f"cannot connect to {self.shown} ({reason})", retryable=True) from None
        return connection

    async def _tunnel(self, connection: Connection, proxy: SplitResult) -> None:
        target = self.url.netloc if self.url.port else f"{self.url.netloc}:443"
        await connection.send("CONNECT", target, {"host": target} | _proxy_credentials(proxy))
        if connection.status != 200:
            raise ModelError(
                f"the proxy refused {self.shown} (HTTP {connection.status}); check HTTPS_PROXY and NO_PROXY",
                retryable=connection.status >= 500,
            )
        connection.transport = await asyncio.get_running_loop().start_tls(
            connection.transport, connection, self._certificates, server_hostname=self.url.hostname
        )

    @functools.cached_property
    def _certificates(self) -> ssl.SSLContext:
        """OpenSSL reads SSL_CERT_FILE and SSL_CERT_DIR itself, but not the macOS keychain."""
        if sys.platform == "darwin" and not os.environ.keys() & {"SSL_CERT_FILE", "SSL_CERT_DIR"}:
            import truststore

            return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        return ssl.create_default_context()

    async def _idle_connections(self) -> list[Connection]:
        loop = asyncio.get_running_loop()
        if loop not in self._idle:
            for closed in [each for each in list(self._idle) if each.is_closed()]:
                self._idle.pop(closed, None)
            idle: list[Connection] = []
            self._idle[loop] = idle, (closer := _close_with_loop(idle))
            await anext(closer)
        return self._idle[loop][0]


async def _close_with_loop(idle: list[Connection]) -> AsyncGenerator[None, None]:
    """asyncio finishes a suspended generator when it is dropped or the loop shuts down: the only hook for either."""
    try:
        yield
    finally:
        await _close(idle)


async def _close(idle: list[Connection]) -> None:
    while idle:
        idle.pop().close()
    await asyncio.sleep(0)  # The sockets close on the loop's next turn.


def _port(url: SplitResult) -> int:
    return url.port or (443 if url.scheme == "https" else 80)


def _proxy_credentials(proxy: SplitResult) -> dict[str, str]:
    secret = unquote(f"{proxy.username}:{proxy.password or ''}").encode()
    return {"proxy-authorization": f"Basic {base64.b64encode(secret).decode()}"} if proxy.username else {}
