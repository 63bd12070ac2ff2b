"""The macOS backend. It has never run on a Mac: only what it generates is tested."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from sai.core.paths import inside
from sai.core.places import bundled
from sai.core.secrets import files
from sai.sandbox.layout import Layout, Mount, SandboxUnavailable
from sai.sandbox.process import Launch

_RULES = {
    "read": "(allow file-read* {below})\n(deny file-write* {below})",
    "write": "(allow file-read* file-write* {below})\n(deny file-write-unlink {itself})",
    "hide": "(deny file-read-data file-write* network-outbound {below})",
    # A loader of .env files passes over one that is missing, but raises on one that it may not read.
    "absent": "(deny file-read* file-read-metadata file-test-existence file-write* {below} (with errno ENOENT))",
}
_STEERING = ("DYLD_", "BASH", "SHELLOPTS", "PS4")
_TRUST = '(allow mach-lookup (global-name "com.apple.trustd.agent"))'
_NETWORK = """(allow system-socket)
(allow network-bind network-inbound (local ip))
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow mach-lookup
  (global-name "com.apple.SystemConfiguration.DNSConfiguration") (global-name "com.apple.SystemConfiguration.configd")
  (global-name "com.apple.networkd") (global-name "com.apple.trustd.agent"))"""


class Seatbelt:
    """It can allow or deny a path, but cannot show one file in place of another."""

    holder = None

    @staticmethod
    def unavailable(cause: str) -> SandboxUnavailable:
        """The error for a sandbox that did not start, with the remedy."""
        return SandboxUnavailable(
            f"The sandbox cannot start, so no command runs: {cause}. sandbox-exec does not work inside another"
            " sandbox; run sai from a plain terminal, or pass --no-sandbox to be asked about each command."
        )

    def tmp_inside(self, tmp: str) -> str:
        """The name by which commands know the private /tmp."""
        return tmp

    def cache_inside(self, cache: str) -> str:
        """The name by which commands know the project's private cache."""
        return cache

    def launch(self, layout: Layout) -> Launch:
        """Paths travel as parameters, so no file name is ever read as part of the profile."""
        home = _private_home(layout)
        parameters = {"TMP": layout.tmp, "CACHE": layout.cache, "HOME": home}
        profile = [(bundled("sandbox") / "seatbelt.sb").read_text()]

        def parameter(path: Path) -> str:
            name = f"P{len(parameters)}"
            parameters[name] = str(path)
            return f'(param "{name}")'

        pinned: set[Path] = set()
        for kind, path in _rules(layout):
            real = Path(path).resolve()
            name = parameter(real)
            profile.append(_RULES[kind].format(below=f"(subpath {name})", itself=f"(literal {name})"))
            # Rules go by name, so a file would escape its rule if a parent could be renamed.
            pinned.update(parent for parent in real.parents if parent.is_relative_to(layout.root))
        profile += [f"(deny file-write-unlink (literal {parameter(parent)}))" for parent in sorted(pinned)]
        profile += [f'(allow file-read* file-write* (subpath (param "{name}")))' for name in ("TMP", "CACHE", "HOME")]
        profile += [f"(allow network-outbound (literal {parameter(Path(each).resolve())}))" for each in layout.sockets]
        for port in layout.route.local_ports:
            profile.append(f'(allow network-outbound (remote ip "localhost:{port or "*"}"))')
        if layout.access.network or layout.route.variables:
            profile.append(_NETWORK if layout.access.network else _TRUST)
        defined = [f"-D{name}={value}" for name, value in parameters.items()]
        prefix = ["/usr/bin/sandbox-exec", "-p", "\n".join(profile), *defined, "--"]
        return Launch(prefix, _environment(layout) | {"HOME": home, "TMPDIR": layout.tmp}, layout.root)

    def close(self) -> None:
        """Nothing outlives a command."""


def _rules(layout: Layout) -> Iterator[tuple[str, str]]:
    """What cannot be mounted is used where it lies. Those rules come last, since sai's own folders are hidden."""
    elsewhere: list[tuple[str, str]] = []
    view = layout.access.view.folder if layout.access.view and layout.access.view.stands_apart else ""
    for mount in layout.mounts:
        kind, path, source = mount
        if kind == "hide":
            # git would take a tracked file that is missing for deleted.
            yield "absent" if source and not layout.access.git else "hide", path
        elif not source or (kind == "write" and inside(path, layout.root)):
            yield kind, path
        else:
            # A copy of a folder may hold the original's absolute paths. A file's original may hold a secret.
            yield from [("read", path)] if os.path.isdir(source) else []
            elsewhere.append((kind, source))
        if view and kind == "hide" and inside(path, layout.root):
            elsewhere.append(("absent" if source else "hide", view + path.removeprefix(layout.root)))
    yield from elsewhere


def _private_home(layout: Layout) -> str:
    """A new folder, with a link for each thing that the command may see in the user's."""
    home = tempfile.mkdtemp(prefix="home-", dir=os.path.dirname(layout.tmp))
    linked: list[str] = []
    for mount in filter(_is_in_the_home_folder, layout.mounts):
        if not inside(mount.path, layout.root) and not any(inside(mount.path, each) for each in linked):
            link = Path(home, os.path.relpath(mount.path, Path.home()))
            with contextlib.suppress(OSError):
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(mount.source or mount.path)
            linked.append(mount.path)
    return home


def _is_in_the_home_folder(mount: Mount) -> bool:
    return mount.kind != "hide" and inside(mount.path, str(Path.home()))


def _environment(layout: Layout) -> dict[str, str]:
    """Variables lead to the copies. The plain settings of a masked .env come as variables too."""
    copies = {mount.path: mount.source for mount in layout.mounts if mount.source and mount.path != layout.root}
    stand_in = files.text_of(copies[path]) if (path := f"{layout.root}/.env") in copies else ""
    settings = {each.name: each.value for each in files.pieces(stand_in) if each.name.isidentifier()}
    # sandbox-exec and the shell before it start with these, so none may steer a loader or a shell.
    safe = {name: value for name, value in settings.items() if not name.startswith(_STEERING)}
    return safe | {name: copies.get(value, value) for name, value in layout.environment.items()}
