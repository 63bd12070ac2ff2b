"""The macOS backend. It has never run on a Mac: only what it generates is tested."""

from pathlib import Path

from sai.core.places import bundled
from sai.sandbox import host
from sai.sandbox.layout import Layout, SandboxUnavailable
from sai.sandbox.process import Launch

_RULES = {
    "read": "(allow file-read* {0})\n(deny file-write* {0})",
    "write": "(allow file-read* file-write* {0})\n(deny file-write-unlink {1})",
    "hide": "(deny file-read-data file-write* network-outbound {0})",
}
_NETWORK = """(allow system-socket)
(allow network-bind network-inbound (local ip))
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow mach-lookup
  (global-name "com.apple.SystemConfiguration.DNSConfiguration" "com.apple.SystemConfiguration.configd")
  (global-name "com.apple.networkd" "com.apple.trustd.agent"))"""


class Seatbelt:
    @staticmethod
    def unavailable(cause: str) -> SandboxUnavailable:
        return SandboxUnavailable(
            f"The sandbox cannot start, so no command runs: {cause}. sandbox-exec does not work inside another"
            " sandbox; run sai from a plain terminal, or pass --no-sandbox to be asked about each command."
        )

    def tmp_inside(self, tmp: str) -> str:
        return tmp

    def launch(self, layout: Layout) -> Launch:
        """Paths travel as parameters, so no file name is ever read as part of the profile."""
        parameters = {"TMP": layout.tmp, "CACHE": layout.cache}
        profile = [(bundled("sandbox") / "seatbelt.sb").read_text()]

        def parameter(path: Path) -> str:
            name = f"P{len(parameters)}"
            parameters[name] = str(path)
            return f'(param "{name}")'

        pinned: set[Path] = set()
        for kind, path, source in layout.mounts:
            if kind != "read" or not source:
                real = Path(path).resolve()
                name = parameter(real)
                profile.append(_RULES[kind].format(f"(subpath {name})", f"(literal {name})"))
                # Rules go by name, so a file would escape its rule if a parent could be renamed.
                pinned.update(parent for parent in real.parents if parent.is_relative_to(layout.root))
        profile += [f"(deny file-write-unlink (literal {parameter(parent)}))" for parent in sorted(pinned)]
        profile.append('(allow file-read* file-write* (subpath (param "TMP")) (subpath (param "CACHE")))')
        if layout.access.network:
            profile.append(_NETWORK)
        environment = host.confined_environment(layout, layout.cache)
        environment |= {"HOME": layout.tmp, "TMPDIR": layout.tmp, "GIT_CONFIG_SYSTEM": f"{layout.tmp}/.gitconfig"}
        defined = [f"-D{name}={value}" for name, value in parameters.items()]
        return Launch(["/usr/bin/sandbox-exec", "-p", "\n".join(profile), *defined, "--"], environment, layout.root)

    def share_loopback(self) -> None:
        """There is only the machine's own, which comes with a network grant."""

    def close(self) -> None:
        """Nothing outlives a command."""
