"""One private network, and the listeners that sai keeps in it."""

import contextlib
import fcntl
import functools
import ipaddress
import socket
import struct
import threading
from collections.abc import Callable
from socket import socket as Socket

from sai.core.errors import ToolError
from sai.core.grants import Address
from sai.sandbox.holder import Holder
from sai.sandbox.network import ports, relay

LOOPBACKS = ("127.0.0.1", "::1")
_SET_ADDRESS, _SET_MASK = 0x8916, 0x891C


class PrivateNetwork:
    """A command has one to itself, until a background job makes all commands share one."""

    def __init__(self, holder: Holder) -> None:
        self.number = holder.new_network()
        self.names: dict[str, str] = {}
        """The number under which each service's name is found here."""
        self.proxy_ports: set[int] = set()
        self._holder = holder
        self._forwarded: dict[Address, relay.Listener] = {}
        self._lock = threading.Lock()

    @property
    def forwarded_ports(self) -> set[int]:
        """The ports that lead out."""
        return {address.port for address in self._forwarded}

    def served_ports(self) -> set[int]:
        """Those that commands listen on."""
        return ports.listeners_in(self._holder.listeners(self.number)) - self.forwarded_ports - self.proxy_ports

    def socket(self, family: int, kind: int = socket.SOCK_STREAM) -> Socket:
        """A new socket in this network."""
        return self._holder.socket(self.number, family, kind)

    def connect(self, port: int) -> Socket:
        """A connection to a server that a command runs. Some listen on only one of localhost's two numbers."""
        for number in LOOPBACKS:
            with contextlib.ExitStack() as unless_connected, contextlib.suppress(OSError):
                connection = unless_connected.enter_context(self.socket(_family_of(number)))
                connection.connect((number, port))
                unless_connected.pop_all()
                return connection
        raise ConnectionRefusedError(port)

    def forward(self, service: Address) -> None:
        """Let commands reach this address under its own name and port."""
        with self._lock:
            if service in self._forwarded or (_is_localhost(service) and self._has_localhost(service.port)):
                return
            try:
                sockets = listening(self._numbers_for(service.host), service.port, self.socket)
            except OSError as error:
                raise ToolError(f"{service} cannot be forwarded into the sandbox: {error.strerror or error}.") from None
            connect = functools.partial(socket.create_connection, service, relay.CONNECT_SECONDS)
            self._forwarded[service] = relay.Listener(sockets, relay.forwarding(connect))

    def stop_forwarding(self, service: Address) -> None:
        """Take back `forward`."""
        with self._lock:
            if listener := self._forwarded.pop(service, None):
                listener.close()

    def close(self) -> None:
        """Cut all that leads out."""
        for service in list(self._forwarded):
            self.stop_forwarding(service)
        self._holder.release(self.number)

    def _has_localhost(self, port: int) -> bool:
        return any(_is_localhost(each) and each.port == port for each in self._forwarded)

    def _numbers_for(self, host: str) -> tuple[str, ...]:
        if _is_localhost(Address(host)):
            return LOOPBACKS
        try:
            number = ipaddress.ip_address(host)
        except ValueError:
            return (self.names.setdefault(host, f"127.77.0.{len(self.names) + 1}"),)
        if number.version == 6:
            raise OSError("name it by a host name or an IPv4 number")
        if not number.is_loopback:
            self._adopt(number.packed)
        return (host,)

    def _adopt(self, number: bytes) -> None:
        """Give the loopback this number too."""
        alias = b"lo:" + number.hex().encode()
        with self.socket(socket.AF_INET) as control:
            for request, value in ((_SET_ADDRESS, number), (_SET_MASK, b"\xff" * 4)):
                fcntl.ioctl(control, request, struct.pack("16sH2x4s16x", alias, socket.AF_INET, value))


def listening(numbers: tuple[str, ...], port: int, new: Callable[[int], socket.socket]) -> list[socket.socket]:
    """Sockets that listen on this port. Only the first number must work, since a machine may have no IPv6."""
    sockets: list[socket.socket] = []
    for number in numbers:
        try:
            with contextlib.ExitStack() as unless_bound:
                server = unless_bound.enter_context(new(_family_of(number)))
                server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                server.bind((number, port))
                server.listen(socket.SOMAXCONN)
                unless_bound.pop_all()
            sockets.append(server)
        except OSError:
            if not sockets:
                raise
    return sockets


def _is_localhost(address: Address) -> bool:
    return address.host in ("localhost", *LOOPBACKS)


def _family_of(number: str) -> int:
    return socket.AF_INET6 if ":" in number else socket.AF_INET
