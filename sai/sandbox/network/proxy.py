"""An HTTP proxy that lets one command reach hosts by name. It never looks inside TLS."""

import socket
import threading
from collections.abc import Callable
from typing import Literal
from urllib.parse import urlsplit

import h11

from sai.core.grants import Address
from sai.sandbox.network import relay
from sai.sandbox.network.upstream import Upstream

Permission = Literal["refused", "remote", "anywhere"]
"""A name that is allowed as `remote` may not turn out to be this machine."""

_HOP_HEADERS = (b"connection", b"proxy-connection", b"proxy-authorization", b"keep-alive", b"host", b"expect")


class _Failure(Exception):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class Proxy:
    """`permit` is asked once about each address, one at a time, and may wait for a person."""

    def __init__(self, permit: Callable[[Address], Permission]) -> None:
        self.problems: list[str] = []
        """Why requests were turned away. Few programs show what a proxy answers."""
        self._permit = permit
        self._permissions: dict[Address, Permission] = {}
        self._asking = threading.Lock()

    def serve(self, client: socket.socket) -> None:
        """One tunnel, or one plain request: a second on the same connection could name another host."""
        reader = h11.Connection(h11.SERVER)
        try:
            request = _next_event(reader, client)
            if not isinstance(request, h11.Request):
                return
            if request.method == b"CONNECT":
                self._tunnel(request, reader, client)
            else:
                self._pass_on(request, reader, client)
        except (h11.ProtocolError, ValueError) as error:
            _answer(client, 400, f"sai's proxy cannot read this request: {error}")
        except _Failure as failure:
            if str(failure) not in self.problems:
                self.problems.append(str(failure))
            _answer(client, failure.status, str(failure))

    def _tunnel(self, request: h11.Request, reader: h11.Connection, client: socket.socket) -> None:
        address = _address(request.target.decode(), 443)
        with self._connect(address, "https")[0] as server:
            client.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
            server.sendall(reader.trailing_data[0])
            relay.join(client, server)

    def _pass_on(self, request: h11.Request, reader: h11.Connection, client: socket.socket) -> None:
        url = urlsplit(request.target.decode())
        if url.scheme != "http":
            raise ValueError("it takes CONNECT, or a whole http:// address")
        authority = url.netloc.rpartition("@")[2]
        server, upstream = self._connect(_address(authority, 80), "http")
        path = (url.path or "/") + (f"?{url.query}" if url.query else "")
        headers = [each for each in request.headers.raw_items() if each[0].lower() not in _HOP_HEADERS]
        headers += [(b"Host", authority.encode()), (b"Connection", b"close"), *(upstream.headers if upstream else ())]
        target = f"http://{authority}{path}" if upstream else path
        if reader.they_are_waiting_for_100_continue:
            client.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
        writer = h11.Connection(h11.CLIENT)
        with server:
            server.settimeout(None)
            event: h11.Event = h11.Request(method=request.method, target=target, headers=headers)
            server.sendall(writer.send(event) or b"")
            while not isinstance(event, h11.EndOfMessage):
                event = _next_event(reader, client)
                server.sendall(writer.send(event) or b"")
            relay.copy(server, client)

    def _connect(self, address: Address, scheme: str) -> tuple[socket.socket, Upstream | None]:
        """A connection to the host. Or one to the user's own proxy, which is then returned too."""
        permission = self._permissions.get(address) or self._ask(address)
        if permission == "refused":
            raise _Failure(403, f"The sandbox may not reach {address.as_named()}.")
        upstream = Upstream.towards(address, scheme)
        try:
            if not upstream:
                return _reach(address, permission), None
            if scheme == "http" and upstream.speaks_http:
                return upstream.connect(), upstream
            return upstream.tunnel(address), None
        except OSError as error:
            way = " through the proxy that the user's shell names" if upstream else ""
            raise _Failure(502, f"sai could not reach {address}{way}: {error}.") from None

    def _ask(self, address: Address) -> Permission:
        with self._asking:
            if address not in self._permissions:
                self._permissions[address] = self._permit(address)
            return self._permissions[address]


def _address(authority: str, usual_port: int) -> Address:
    address = Address.parse(authority)
    if not address or "*" in address.host:
        raise ValueError("it names no host")
    return Address(address.host, address.port or usual_port)


def _reach(address: Address, permission: Permission) -> socket.socket:
    """The name is resolved once, so that the number that was judged is the one that is used."""
    name = "localhost" if address.host.endswith(".localhost") else address.host
    numbers = [str(found[4][0]) for found in socket.getaddrinfo(name, address.port, type=socket.SOCK_STREAM)]
    if permission != "anywhere" and any(Address(number).is_local for number in numbers):
        raise _Failure(403, f"{address.host} leads to this machine. Only the user can allow it: --allow-host {address}")
    for number in numbers[:-1]:
        try:
            return socket.create_connection((number, address.port), relay.CONNECT_SECONDS)
        except OSError:
            continue
    return socket.create_connection((numbers[-1], address.port), relay.CONNECT_SECONDS)


def _next_event(connection: h11.Connection, source: socket.socket) -> h11.Event:
    while not isinstance(event := connection.next_event(), h11.Event):
        connection.receive_data(source.recv(1 << 16))
    return event


def _answer(client: socket.socket, status: int, text: str) -> None:
    body = f"{text}\n".encode()
    head = f"HTTP/1.1 {status} Stopped by sai\r\nContent-Length: {len(body)}\r\nConnection: close\r\n\r\n"
    client.sendall(head.encode() + body)
