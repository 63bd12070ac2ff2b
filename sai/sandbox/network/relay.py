"""Accepting connections and copying bytes, on threads, so that no event loop has to be running."""

import contextlib
import select
import socket
import threading
from collections.abc import Callable, Sequence

CONNECT_SECONDS = 30
_CHUNK = 1 << 17


class Listener:
    """Calls `serve` with each connection to these listening sockets, until closed."""

    def __init__(self, sockets: Sequence[socket.socket], serve: Callable[[socket.socket], None]) -> None:
        self.port: int = sockets[0].getsockname()[1]
        self._sockets = sockets
        self._serve = serve
        self._clients: set[socket.socket] = set()
        self._woken, self._wake = socket.socketpair()
        self._thread = threading.Thread(target=self._accept, daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Free the port, and cut every connection."""
        self._wake.close()
        self._thread.join()
        for each in (*self._sockets, self._woken):
            each.close()
        for client in list(self._clients):
            _cut(client)

    def _accept(self) -> None:
        readable = select.poll()
        for each in (*self._sockets, self._woken):
            each.setblocking(False)
            readable.register(each, select.POLLIN)
        while self._woken.fileno() not in (ready := dict(readable.poll())):
            for server in self._sockets:
                if server.fileno() in ready:
                    with contextlib.suppress(OSError):
                        client = server.accept()[0]
                        self._clients.add(client)
                        threading.Thread(target=self._attend, args=(client,), daemon=True).start()

    def _attend(self, client: socket.socket) -> None:
        with client, contextlib.suppress(OSError):
            client.setblocking(True)
            self._serve(client)
        self._clients.discard(client)


def forwarding(connect: Callable[[], socket.socket]) -> Callable[[socket.socket], None]:
    """A `serve` that joins each client to a new connection."""

    def serve(client: socket.socket) -> None:
        with connect() as server:
            join(client, server)

    return serve


def join(client: socket.socket, server: socket.socket) -> None:
    """Copy both ways until both sides have finished. One side may finish first, as `nc -N` does."""
    for each in (client, server):
        each.settimeout(None)
        # Databases trade many small messages, which must not wait to be sent together.
        each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    answers = threading.Thread(target=copy, args=(server, client), daemon=True)
    answers.start()
    copy(client, server)
    answers.join()


def copy(source: socket.socket, target: socket.socket) -> None:
    """Until `source` ends. An error on either side cuts both."""
    try:
        while data := source.recv(_CHUNK):
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)
    except OSError:
        _cut(source)
        _cut(target)


def _cut(connection: socket.socket) -> None:
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
