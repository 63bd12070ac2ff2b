"""The Linux backend."""

import os
import tempfile
import threading
from pathlib import Path

from sai.core.paths import inside, trusted_program
from sai.sandbox import seccomp, user_paths
from sai.sandbox.holder import Holder
from sai.sandbox.layout import Layout, Mount, SandboxUnavailable
from sai.sandbox.process import Launch

_ISOLATION = (
    *("--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try"),
    *("--disable-userns", "--cap-drop", "ALL", "--new-session", "--die-with-parent"),
)


class Bubblewrap:
    """Confines each command in namespaces of its own, with only the mounts of its layout."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._home = str(Path.home())
        program = trusted_program("bwrap", root)
        machine = seccomp.MACHINES.get(os.uname().machine)
        if not program:
            raise self.unavailable("bubblewrap is not installed")
        if not machine:
            raise self.unavailable(f"there is no system-call filter for {os.uname().machine}")
        self._program = program
        self._filter = seccomp.program(machine)
        self._holder: Holder | str | None = None
        """Or why there can be none."""
        self._lock = threading.Lock()

    @staticmethod
    def unavailable(cause: str) -> SandboxUnavailable:
        """The error for a sandbox that did not start, with the remedy."""
        return SandboxUnavailable(
            f"The sandbox cannot start, so no command runs: {cause}. Install bubblewrap 0.8 or later (`sudo apt install"
            " bubblewrap`) and let it create user namespaces: on Ubuntu 24.04 and later, `sudo sysctl"
            " kernel.apparmor_restrict_unprivileged_userns=0`. In a container that is itself the boundary, pass"
            " --no-sandbox."
        )

    def tmp_inside(self, tmp: str) -> str:
        """The name by which commands know the private /tmp."""
        return "/tmp"

    def cache_inside(self, cache: str) -> str:
        """The project's private cache takes the place of the user's, so that paths stored in a cache still hold."""
        [users] = user_paths.expand("$CACHE") or ["/"]
        is_usable = not (inside("/tmp", users) or inside(self._home, users) or inside(users, str(self._root)))
        return users if is_usable else f"{self._home}/.cache"

    def launch(self, layout: Layout) -> Launch:
        """All that runs before the sandbox is closed gets no variable: LD_PRELOAD could name the project's code."""
        cache = self.cache_inside(layout.cache)
        stores = {"/tmp": layout.tmp, cache: layout.cache}
        _remove_planted_links(stores, [self._home, cache, *(mount.path for mount in layout.mounts)])
        prefix = []
        if layout.uses_overlays or layout.route.network is not None:
            prefix += self.holder().prefix(layout.route.network)
        if view := layout.access.view:
            prefix += view.mount
        prefix += [self._program, *_ISOLATION, "--uid", str(os.getuid()), "--gid", str(os.getgid())]
        if not layout.access.network and layout.route.network is None:
            prefix.append("--unshare-net")
        prefix += ["--proc", "/proc", "--ro-bind", "/proc/sys", "/proc/sys", "--dev", "/dev"]
        prefix += ["--tmpfs", "/var/tmp"]
        prefix += ["--bind", layout.tmp, "/tmp", *(["--tmpfs", self._home] if self._home != "/tmp" else [])]
        prefix += ["--bind", layout.cache, cache]
        # In a file, because anyone on the machine can read a command line.
        variables = {**layout.environment, "HOME": self._home}
        arguments = "".join(f"--setenv\0{name}\0{value}\0" for name, value in variables.items() if name)
        files = [_file_holding(self._filter), _file_holding(os.fsencode(arguments))]
        for mount in layout.mounts:
            prefix += _arguments(mount, layout.root, files)
        prefix += ["--remount-ro", "/", "--chdir", layout.root, "--seccomp", str(files[0]), "--args", str(files[1])]
        return Launch([*prefix, "--"], {}, "/", files, watched=False)

    def holder(self) -> Holder:
        """It is started on first use. Raises OSError where the system allows none."""
        with self._lock:
            if self._holder is None:
                try:
                    self._holder = Holder(self._program, _ISOLATION, self._root)
                except OSError as error:
                    self._holder = str(error)
            if isinstance(self._holder, str):
                raise OSError(self._holder)
            return self._holder

    def close(self) -> None:
        """End the holder."""
        with self._lock:
            holder, self._holder = self._holder, "the sandbox is closed"
        if isinstance(holder, Holder):
            holder.close()


def _file_holding(data: bytes) -> int:
    """Not os.memfd_create, which conda's Python lacks."""
    with tempfile.TemporaryFile() as file:
        file.write(data)
        file.seek(0)
        return os.dup(file.fileno())


def _arguments(mount: Mount, root: str, files: list[int]) -> list[str]:
    kind, path, source = mount
    if kind == "hide":
        if os.path.isdir(path):
            return ["--tmpfs", path, "--remount-ro", path]
        return ["--ro-bind", source or "/dev/null", path]
    if kind == "write":
        return ["--bind", source or path, path]
    # Mounts are most of a command's cost, so system links are made again and system files are copied.
    if path.count("/") == 1 and os.path.islink(path):
        return ["--symlink", os.readlink(path), path]
    is_system_file = path.count("/") == 2 and path.startswith("/etc/") and not source and not inside(path, root)
    if is_system_file and os.path.isfile(path) and os.access(path, os.R_OK):
        files.append(os.open(path, os.O_RDONLY))
        return ["--file", str(files[-1]), path]
    return ["--ro-bind-try", source or path, path]


def _remove_planted_links(stores: dict[str, str], mount_points: list[str]) -> None:
    """Before 0.12, bwrap follows a link on the way to a mount point, and creates files wherever it leads."""
    for folder, store in stores.items():
        for point in mount_points:
            if point.startswith(f"{folder}/"):
                path = store
                for name in point[len(folder) + 1 :].split("/"):
                    path += f"/{name}"
                    if os.path.islink(path):
                        os.unlink(path)
