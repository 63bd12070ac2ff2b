"""The system-call filter: closes what namespaces leave open."""

import errno
import struct
from typing import NamedTuple


class _Machine(NamedTuple):
    audit_arch: int
    socket: int
    ioctl: int
    keyring_calls: tuple[int, ...]


MACHINES = {
    "x86_64": _Machine(0xC000003E, socket=41, ioctl=16, keyring_calls=(248, 249, 250)),
    "aarch64": _Machine(0xC00000B7, socket=198, ioctl=29, keyring_calls=(217, 218, 219)),
}
_IO_URING_CALLS = (425, 426, 427)  # they open sockets without the socket call
_FAMILIES = (1, 2, 10, 16)  # unix, inet, inet6, netlink; vsock, for one, ignores network namespaces
_TERMINAL_INJECTION = (0x5412, 0x541C)  # TIOCSTI, TIOCLINUX
_X32_CALLS = 0x40000000

_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_NUMBER, _ARCH, _FIRST_ARGUMENT, _SECOND_ARGUMENT = 0, 4, 16, 24
_ALLOW, _FAIL = 0x7FFF0000, 0x00050000


def program(machine: _Machine) -> bytes:
    """Classic BPF, as `bwrap --seccomp` reads it."""
    missing, refused = _FAIL | errno.ENOSYS, _FAIL | errno.EPERM
    sockets = [
        _step(_LOAD, _FIRST_ARGUMENT),
        *_return_if(_FAMILIES, _ALLOW),
        _step(_RETURN, _FAIL | errno.EAFNOSUPPORT),
    ]
    ioctls = [_step(_LOAD, _SECOND_ARGUMENT), *_return_if(_TERMINAL_INJECTION, refused), _step(_RETURN, _ALLOW)]
    steps = [
        *(_step(_LOAD, _ARCH), _step(_IF_EQUAL, machine.audit_arch, if_true=1), _step(_RETURN, missing)),
        *(_step(_LOAD, _NUMBER), _step(_IF_AT_LEAST, _X32_CALLS, if_false=1), _step(_RETURN, missing)),
        *_return_if(machine.keyring_calls + _IO_URING_CALLS, missing),
        *(_step(_IF_EQUAL, machine.socket, if_false=len(sockets)), *sockets),
        *(_step(_IF_EQUAL, machine.ioctl, if_false=len(ioctls)), *ioctls),
        _step(_RETURN, _ALLOW),
    ]
    return b"".join(steps)


def _step(code: int, value: int, if_true: int = 0, if_false: int = 0) -> bytes:
    return struct.pack("<HBBI", code, if_true, if_false, value)


def _return_if(values: tuple[int, ...], verdict: int) -> list[bytes]:
    return [step for value in values for step in (_step(_IF_EQUAL, value, if_false=1), _step(_RETURN, verdict))]
