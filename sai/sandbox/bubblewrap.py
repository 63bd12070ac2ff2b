"""The Linux backend."""

import os
import subprocess
import threading
from pathlib import Path

from sai.core.paths import inside, trusted_program
from sai.sandbox import host, seccomp
from sai.sandbox.layout import Layout, Mount, SandboxUnavailable
from sai.sandbox.process import Launch

_ISOLATION = (
    *("--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try"),
    *("--disable-userns", "--cap-drop", "ALL", "--new-session", "--die-with-parent"),
)


class Bubblewrap:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._home = "/home/sai" if inside("/tmp", str(Path.home())) else str(Path.home())
        program = trusted_program("bwrap", root)
        machine = seccomp.MACHINES.get(os.uname().machine)
        if not program:
            raise self.unavailable("bubblewrap is not installed")
        if not machine:
            raise self.unavailable(f"there is no system-call filter for {os.uname().machine}")
        self._program = program
        self._filter = seccomp.program(machine)
        self._holder: subprocess.Popen[bytes] | None = None
        self._join: list[str] = []
        self._lock = threading.Lock()

    @staticmethod
    def unavailable(cause: str) -> SandboxUnavailable:
        return SandboxUnavailable(
            f"The sandbox cannot start, so no command runs: {cause}. Install bubblewrap 0.8 or later (`sudo apt install"
            " bubblewrap`) and let it create user namespaces: on Ubuntu 24.04 and later, `sudo sysctl"
            " kernel.apparmor_restrict_unprivileged_userns=0`. In a container that is itself the boundary, pass"
            " --no-sandbox."
        )

    def tmp_inside(self, tmp: str) -> str:
        return "/tmp"

    def launch(self, layout: Layout) -> Launch:
        cache = f"{self._home}/.cache"
        stores = {"/tmp": layout.tmp, cache: layout.cache}
        _remove_planted_links(stores, [self._home, *(mount.path for mount in layout.mounts)])
        environment = host.confined_environment(layout, cache)
        environment |= {"HOME": self._home, "GIT_CONFIG_SYSTEM": "/tmp/.gitconfig"}
        # A project that is a subfolder of its repository is a mount of its own here.
        environment["GIT_DISCOVERY_ACROSS_FILESYSTEM"] = "1"
        # bwrap gets the clean environment too: with --clearenv its own would stay readable under /proc.
        prefix = [self._program, *_ISOLATION]
        if (view := layout.access.view) and view.mount:
            prefix = [*view.mount, *prefix, "--uid", str(os.getuid()), "--gid", str(os.getgid())]
        if not layout.access.network:
            prefix = [*self._join, *prefix] if self._join else [*prefix, "--unshare-net"]
        prefix += ["--proc", "/proc", "--ro-bind", "/proc/sys", "/proc/sys", "--dev", "/dev"]
        prefix += ["--bind", layout.tmp, "/tmp", "--tmpfs", self._home, "--bind", layout.cache, cache]
        rules, writer = os.pipe()  # Not os.memfd_create, which conda's Python lacks.
        os.write(writer, self._filter)
        os.close(writer)
        files = [rules]
        for mount in layout.mounts:
            prefix += _arguments(mount, layout.root, files)
        prefix += ["--remount-ro", "/", "--chdir", layout.root, "--seccomp", str(files[0]), "--"]
        return Launch(prefix, environment, "/", files, watched=False)

    def share_loopback(self) -> None:
        """From now on commands share one private network, which a small process holds open until its input ends."""
        with self._lock:
            if self._holder:
                return
            nsenter = trusted_program("nsenter", self._root)
            if not nsenter:
                raise SandboxUnavailable("Background jobs need `nsenter`: install util-linux.")
            arguments = ["--unshare-user", "--unshare-net", "--ro-bind", "/", "/", "/bin/sh", "-c", "echo $$; read _"]
            pipe = subprocess.PIPE
            self._holder = holder = subprocess.Popen(
                [self._program, *arguments],
                env={},
                cwd="/",
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                start_new_session=True,
            )
            assert holder.stdout
            join = [nsenter, "-t", holder.stdout.readline().decode().strip(), "-U", "-n", "--preserve-credentials"]
            trial = [*join, self._program, *_ISOLATION, "--ro-bind", "/", "/", "/bin/sh", "-c", ":"]
            if subprocess.run(trial, env={}, capture_output=True).returncode:
                self.close()
                raise SandboxUnavailable(
                    "This system does not let commands share a private network. Start the server and use it in one"
                    " command: `server & sleep 1; client`."
                )
            self._join = join

    def close(self) -> None:
        holder, self._holder, self._join = self._holder, None, []
        if holder:
            holder.communicate()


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
    if path.startswith("/etc/") and not inside(path, root) and os.path.isfile(path) and os.access(path, os.R_OK):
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
