"""Tells the model when the sandbox is why a command failed, and what it may ask for."""

import os
import re
import sys
from collections.abc import Sequence

from sai.core.paths import inside
from sai.core.policy import Policy
from sai.git.repository import find_repository
from sai.sandbox.layout import Access

_NO_INPUT = r"EOFError|EOF when reading|/dev/tty|not a (tty|terminal)|problem with the editor|terminal prompts disabled"
_NO_NETWORK = (
    r"(?i)network is unreachable|failure in name resolution|could(n't| not) resolve|name or service not known"
    r"|ENETUNREACH|EAI_AGAIN|\bENOTFOUND\b|dns error|nodename nor servname|unknown ?host"
)
_NO_SERVER = r"(?i)connection refused|ECONNREFUSED|(couldn't|could not|failed to) connect"
_NO_SIBLING = r"(?i)cannot find (module|package)|no module named|workspace root|failed to load manifest"
_DENIED = "(?i)not permitted" if sys.platform == "darwin" else r"(?i)read-only file system|EROFS|resource busy"
_TMP = "$TMPDIR" if sys.platform == "darwin" else "/tmp"
_CACHE = r"cache(?!\w*\.\w)|\.coverage|\.hypothesis"
_PATH = r"""(?<![\w/.:)}*-])(?:~|\$HOME|\$\{HOME\}|\.\.|(?=/\w))(?:/[^\s'"`;|&<>():,]*|(?![\w.]))"""


def refused_writes(output: str, root: str) -> list[str]:
    """The lines that report a failed write to the project's own files: caches and .git do not count."""
    lines = [line.replace(root, ".") for line in _denials(output)]
    return [line for line in lines if not re.search(rf"""{_CACHE}|\.git\b|[\s'"\u2018]/\w""", line)]


def about_input(output: str) -> list[str]:
    """When the command failed for want of a person or a terminal."""
    wanted = re.search(_NO_INPUT, output)
    return ["Commands get no input, terminal or editor; pass answers as arguments or by a pipe."] if wanted else []


def about_sandbox(output: str, failed: bool, access: Access, policy: Policy) -> list[str]:
    """Denied writes and reads count whatever the status, since `touch x; ls` exits with 0."""
    hints = []
    if failed and not access.network and re.search(_NO_NETWORK, output):
        hints.append("The sandbox has no network. If it is needed, name the domains in `hosts`.")
    elif failed and not access.network and re.search(_NO_SERVER, output):
        hints.append(
            "The sandbox's localhost is private, and `cmd &` ends with its command. Start a server with"
            " background=true, or ask for the user's own services with network=true."
        )
    denials = "\n".join(_denials(output))
    if re.search(r"\.git\b|config file", denials):
        hints.append(
            "git's config and hooks are read-only; only the user can change them."
            if access.git
            else "The sandbox keeps .git read-only. Run the git command itself, not through a script, to ask for it."
        )
    elif access.caches and denials:
        hints.append("This job cannot write there. Start and use it in one command: `server & sleep 2; client`.")
    elif not access.write and refused_writes(denials, str(policy.root)):
        hints.append(f"The project was read-only for this command. {_TMP} is writable.")
    elif not access.packages and re.search(r"\bv?env/|venv\b|node_modules|\.[tn]ox\b", denials):
        hints.append(
            "Installed packages are read-only. To ask for them, run the package manager itself, name their folder in"
            " `rm`, or run an install script with `hosts`."
        )
    elif denials and not re.search(_CACHE, denials):
        hints.append(f"The sandbox allows writes only to {_TMP} and the project, less .git, .sai, .env and hard links.")
    blocked = [line for line in output.splitlines() if re.search("(?i)permission denied|file type|regular files", line)]
    if any(policy.is_secret(word) for line in blocked for word in re.findall(r"[\w./-]+", line[:500])):
        hints.append("The sandbox masks files that hold secrets. Only the user can allow one, with --env.")
    repository = failed and re.search(_NO_SIBLING, output) and find_repository(policy.root)
    if repository and repository.top != str(policy.root):
        hints.append(f"The sandbox shows only this folder of {repository.top}. If it needs the rest, run sai there.")
    return hints


def about_paths(text: str, root: str, readable: Sequence[str]) -> list[str]:
    """When `text` names a place on this machine that commands do not see. Writes there can succeed and vanish."""
    home = os.path.expanduser("~")
    shown = (root, "/proc", "/dev", f"{home}/.cache", *readable)
    for written in re.findall(_PATH, text)[:50]:
        path = os.path.normpath(os.path.join(root, re.sub(r"^(~|\$HOME|\$\{HOME\})", lambda _: home, written)))
        near = inside(path, home) or (written.startswith("..") and not inside(path, "/tmp"))
        elsewhere = os.path.lexists(path) and path != "/tmp"
        if (near or elsewhere) and not any(inside(path, folder) for folder in shown):
            return [
                f"{written} is outside the sandbox: the real one is neither seen nor changed. The user can make a"
                " folder readable with the `read` setting."
            ]
    return []


def _denials(output: str) -> list[str]:
    return [line[:1000] for line in output.splitlines() if re.search(_DENIED, line)]
