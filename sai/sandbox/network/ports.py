"""Which TCP ports are listened on, and which ones a command tried in vain."""

import array
import contextlib
import re
import socket
import struct
import sys
from collections.abc import Callable

_LISTENING = "0A"
_ATTACH_FILTER = 26
_LOAD_BYTE, _LOAD_WORD, _IF_EQUAL, _RETURN = 0x30, 0x20, 0x15, 0x06
_RESET_AND_ACKNOWLEDGE = 0x14
_HEADER_BEFORE_TCP = {socket.AF_INET: 20, socket.AF_INET6: 0}


def listened_on() -> set[int]:
    """This machine's. They are read from the kernel's tables, so no service is disturbed."""
    ports = set()
    for table in ("tcp", "tcp6"):
        with contextlib.suppress(OSError), open(f"/proc/net/{table}") as rows:
            # Listeners come first, and a busy machine has thousands of other rows.
            ports |= listeners_in("".join(rows.readlines(1 << 16)))
    return ports


def listeners_in(rows: str) -> set[int]:
    """The ports that these rows of /proc/net/tcp show as listening."""
    return {int(port, 16) for port in re.findall(rf"(?m)^ *\d+: \w+:(\w+) \S+ {_LISTENING} ", rows)}


class Refusals:
    """Notes each connection that is refused in one network. A program seldom says which port it wanted."""

    def __init__(self, new_socket: Callable[[int, int], socket.socket]) -> None:
        self._sockets: list[socket.socket] = []
        for family, offset in _HEADER_BEFORE_TCP.items():
            with contextlib.suppress(OSError):
                self._sockets.append(new_socket(family, socket.SOCK_RAW))
                _keep_only_refusals(self._sockets[-1], offset)

    def close(self) -> set[int]:
        """The ports that were refused."""
        ports = set()
        for each in self._sockets:
            with each, contextlib.suppress(OSError):
                offset = _HEADER_BEFORE_TCP[each.family]
                while packet := each.recv(64, socket.MSG_DONTWAIT):
                    ports.add(int.from_bytes(packet[offset : offset + 2]))
        return ports


def _keep_only_refusals(raw: socket.socket, offset: int) -> None:
    """The kernel refuses with a reset whose sequence number is 0."""
    assert sys.platform == "linux"
    steps = [
        (_LOAD_BYTE, 0, 0, offset + 13),
        (_IF_EQUAL, 0, 3, _RESET_AND_ACKNOWLEDGE),
        (_LOAD_WORD, 0, 0, offset + 4),
        (_IF_EQUAL, 0, 1, 0),
        (_RETURN, 0, 0, 64),
        (_RETURN, 0, 0, 0),
    ]
    program = array.array("B", b"".join(struct.pack("HBBI", *step) for step in steps))
    raw.setsockopt(socket.SOL_SOCKET, _ATTACH_FILTER, struct.pack("HP", len(steps), program.buffer_info()[0]))
