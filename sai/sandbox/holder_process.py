"""The program that holds a sandbox's namespaces open, and does in them what sai cannot do from outside.

It runs as `python -I -S`, so it imports nothing of sai's or the project's, and it ends when its input does.
"""

import _socket  # The `socket` module would double the time that this takes to start.
import ctypes
import fcntl
import marshal
import os
import struct

_NEW_NETWORK = 0x40000000
_SET_FLAGS, _IS_UP = 0x8914, 0x1
_REMOUNT = 32
_LIBRARY = ctypes.CDLL(None, use_errno=True)


def new_network() -> int:
    """A network with only a loopback. It lasts while the descriptor that is returned, or anything in it, does."""
    _checked(_LIBRARY.unshare(_NEW_NETWORK))
    control = _socket.socket()
    fcntl.ioctl(control.fileno(), _SET_FLAGS, struct.pack("16sH22x", b"lo", _IS_UP))
    control.close()
    return os.open("/proc/self/ns/net", os.O_RDONLY)


def new_socket(network: int, *kind: int) -> int:
    """A socket stays in the network that it was made in, whoever uses it."""
    _checked(_LIBRARY.setns(network, _NEW_NETWORK))
    return _socket.socket(*kind).detach()


def listeners(network: int) -> str:
    """The start of the kernel's tables of that network's TCP sockets, where those that listen come first."""
    _checked(_LIBRARY.setns(network, _NEW_NETWORK))
    text = ""
    for path in filter(os.path.exists, ("/proc/self/net/tcp", "/proc/self/net/tcp6")):
        with open(path) as table:
            text += "".join(table.readlines(1 << 14))
    return text


def mount(target: str, options: str) -> None:
    """Mount an overlay, or with no options mount it again."""
    flags = ctypes.c_ulong(0 if options else _REMOUNT)
    _checked(_LIBRARY.mount(b"none", os.fsencode(target), b"overlay", flags, os.fsencode(options)))


def unmount(target: str) -> None:
    """Take an overlay away."""
    _checked(_LIBRARY.umount(os.fsencode(target)))


def serve(channel: _socket.socket) -> None:
    """Answer each request with an error's text and a result."""
    actions = {"getpid": os.getpid, "close": os.close, **globals()}
    while message := channel.recv(1 << 16):
        name, *arguments = marshal.loads(message)
        try:
            result = actions[name](*arguments) or 0
        except OSError as error:
            channel.send(marshal.dumps((str(error), 0)))
            continue
        passed = [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", result))] if name == "new_socket" else []
        channel.sendmsg([marshal.dumps(("", result))], passed)
        if passed:
            os.close(result)


def _checked(status: int) -> None:
    if status:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


if __name__ == "__main__":
    serve(_socket.socket(fileno=0))
