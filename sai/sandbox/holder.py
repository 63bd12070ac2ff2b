"""Namespaces that outlast one command: private networks that sai can listen in, and the overlays of caches."""

import contextlib
import marshal
import os
import re
import shutil
import socket
import subprocess
import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sai.core.paths import trusted_program

# Root there is the user here. Commands join these namespaces only to start a sandbox that gives all of that up.
_NAMESPACES = ("--unshare-user", "--uid", "0", "--gid", "0", "--cap-add", "ALL", "--dev-bind", "/", "/")
_can_join: set[str] = set()


class Holder:
    """Raises OSError where this system does not allow it. `isolation` is how bubblewrap will start commands."""

    def __init__(self, bubblewrap: str, isolation: Sequence[str], root: Path) -> None:
        nsenter = trusted_program("nsenter", root)
        if not nsenter:
            raise OSError("`nsenter` is missing; install util-linux")
        program = [os.path.realpath(sys.executable), "-I", "-S", str(Path(__file__).with_name("holder_process.py"))]
        self._lock = threading.Lock()
        self._channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self._process = subprocess.Popen(
                [bubblewrap, *_NAMESPACES, *program],
                env=_what_python_needs(root),
                cwd="/",
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        try:
            self.pid = int(self._ask("getpid"))
            self._enter = [nsenter, "-t", str(self.pid), "--preserve-credentials", "-U", "-m"]
            if bubblewrap not in _can_join:
                self._try_to_join([bubblewrap, *isolation])
                _can_join.add(bubblewrap)
        except OSError:
            self.close()
            raise

    def prefix(self, network: int | None) -> list[str]:
        """Runs what follows it where the overlays are, and in this network if one is given."""
        return [*self._enter, *([] if network is None else [f"--net=/proc/{self.pid}/fd/{network}"])]

    def new_network(self) -> int:
        """A private network, until `release`."""
        return int(self._ask("new_network"))

    def release(self, network: int) -> None:
        """The network ends with the last command or socket that is in it."""
        with contextlib.suppress(OSError):
            self._ask("close", network)

    def socket(self, network: int, family: int, kind: int = socket.SOCK_STREAM) -> socket.socket:
        """A new TCP socket in that network."""
        return socket.socket(fileno=self._ask("new_socket", network, int(family), int(kind), int(socket.IPPROTO_TCP)))

    def listeners(self, network: int) -> str:
        """Rows of /proc/net/tcp for that network."""
        return str(self._ask("listeners", network))

    def mount_overlay(self, lower: str, upper: str, work: str, target: str) -> None:
        """Show `lower` at `target`, with all writes going to `upper`. Missing folders are made."""
        # After a `volatile` mount, which spares a sync of the whole disk, the kernel wants this mark removed.
        with contextlib.suppress(FileNotFoundError):
            for folder in ("work", "work/incompat", "work/incompat/volatile"):
                os.chmod(f"{work}/{folder}", 0o700)
            shutil.rmtree(f"{work}/work")
        for folder in (upper, work, target):
            os.makedirs(folder, exist_ok=True)
        lower, upper, work = (re.sub(r"[\\,:]", r"\\\g<0>", path) for path in (lower, upper, work))
        self._ask("mount", target, f"userxattr,volatile,lowerdir={lower},upperdir={upper},workdir={work}")

    def refresh(self, target: str) -> None:
        """An overlay remembers what it found under each name, and the user may have changed that since."""
        with contextlib.suppress(OSError):
            self._ask("mount", target, "")

    def unmount(self, target: str) -> None:
        """Take an overlay away."""
        with contextlib.suppress(OSError):
            self._ask("unmount", target)

    def close(self) -> None:
        """The namespaces end with the last command that is in them."""
        with self._lock:
            self._channel.close()
        self._process.wait()

    def _try_to_join(self, sandbox: list[str]) -> None:
        network = self.new_network()
        trial = [*self.prefix(network), *sandbox, "--ro-bind", "/", "/", "/bin/sh", "-c", ":"]
        if subprocess.run(trial, env={}, capture_output=True).returncode:
            raise OSError("this system does not let a command join another's namespaces")
        self.release(network)

    def _ask(self, *request: str | int) -> Any:
        with self._lock:
            self._channel.send(marshal.dumps(request))
            message, files, _, _ = socket.recv_fds(self._channel, 1 << 16, 1)
        error, result = marshal.loads(message) if message else ("this system does not let sai make namespaces", 0)
        if error:
            raise OSError(error)
        return files[0] if files else result


def _what_python_needs(root: Path) -> dict[str, str]:
    """A Python that was moved finds its library by this variable. No folder that a command can fill may be in it."""
    folders = filter(os.path.isabs, os.environ.get("LD_LIBRARY_PATH", "").split(":"))
    kept = [
        each for each in folders if not any(path.is_relative_to(root) for path in (Path(each), Path(each).resolve()))
    ]
    return {"LD_LIBRARY_PATH": ":".join(kept)} if kept else {}
