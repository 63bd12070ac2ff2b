"""The proxy that the user's shell names. sai goes through it for commands, which never see its password."""

import base64
import socket
from typing import NamedTuple
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

from sai.core.grants import Address
from sai.sandbox.network import relay

_LONGEST_ANSWER = 1 << 16
_SOCKS_ADDRESS_BYTES = {1: 4, 4: 16}


class Upstream(NamedTuple):
    """Its methods raise OSError, with words that hold no password."""

    url: SplitResult

    @classmethod
    def towards(cls, address: Address, scheme: str) -> Upstream | None:
        """By HTTP_PROXY, HTTPS_PROXY, ALL_PROXY and NO_PROXY, in either case."""
        proxies = getproxies_environment()
        url = proxies.get(scheme) or proxies.get("all")
        if not url or proxy_bypass_environment(str(address), proxies):
            return None
        return cls(urlsplit(url if "://" in url else f"http://{url}"))

    @property
    def speaks_http(self) -> bool:
        """If so, a plain request is handed to it whole, since many refuse a tunnel to port 80."""
        return self.url.scheme == "http"

    @property
    def headers(self) -> list[tuple[bytes, bytes]]:
        """What signs a request in."""
        if self.url.username is None:
            return []
        return [(b"Proxy-Authorization", b"Basic " + base64.b64encode(b":".join(self._credentials())))]

    def connect(self) -> socket.socket:
        """A connection to the proxy itself."""
        if not self.speaks_http and self.url.scheme not in ("socks", "socks5", "socks5h"):
            raise OSError("only an http:// or socks5:// proxy can be used")
        port = self.url.port or (80 if self.speaks_http else 1080)
        return socket.create_connection((self.url.hostname, port), relay.CONNECT_SECONDS)

    def tunnel(self, address: Address) -> socket.socket:
        """A connection to `address`, through the proxy."""
        connection = self.connect()
        try:
            (self._ask_by_http if self.speaks_http else self._ask_by_socks)(connection, address)
        except OSError:
            connection.close()
            raise
        return connection

    def _credentials(self) -> tuple[bytes, bytes]:
        return unquote(self.url.username or "").encode(), unquote(self.url.password or "").encode()

    def _ask_by_http(self, connection: socket.socket, address: Address) -> None:
        lines = [f"CONNECT {address} HTTP/1.1".encode(), f"Host: {address}".encode(), *map(b": ".join, self.headers)]
        connection.sendall(b"\r\n".join([*lines, b"", b""]))
        answer = b""
        # A byte at a time, so that nothing of the tunnel is taken for part of the answer.
        while not answer.endswith(b"\r\n\r\n") and len(answer) < _LONGEST_ANSWER:
            answer += _receive(connection, 1)
        status = answer[len("HTTP/1.1 ") :][:3].decode(errors="replace")
        if not status.startswith("2"):
            raise OSError(f"it answered {status}")

    def _ask_by_socks(self, connection: socket.socket, address: Address) -> None:
        """RFC 1928 and 1929. The proxy resolves the name."""
        connection.sendall(b"\5\1\0" if self.url.username is None else b"\5\2\0\2")
        if _receive(connection, 2) == b"\5\2":
            connection.sendall(b"\1" + b"".join(map(_with_length, self._credentials())))
            if _receive(connection, 2)[1]:
                raise OSError("it refused the password")
        connection.sendall(b"\5\1\0\3" + _with_length(address.host.encode()) + address.port.to_bytes(2))
        _, status, _, kind = _receive(connection, 4)
        if status:
            raise OSError(f"it answered with SOCKS error {status}")
        _receive(connection, (_SOCKS_ADDRESS_BYTES.get(kind) or _receive(connection, 1)[0]) + 2)


def _with_length(data: bytes) -> bytes:
    return bytes([len(data)]) + data


def _receive(connection: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (more := connection.recv(size - len(data))):
            raise OSError("it closed the connection")
        data += more
    return data
