"""Finds out when the sandbox is why tests failed or were skipped, and which setting would let them run."""

import json
import os
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from sai.core.folders import GENERATED_FOLDERS
from sai.core.grants import Address, Grant
from sai.core.paths import inside
from sai.core.policy import Policy
from sai.core.secrets import files
from sai.sandbox import user_paths, variables
from sai.sandbox.network import ports
from sai.sandbox.report import Report

_MOST_OF_A_KIND = 4
_SKIPPED = r"""(?xim) # As pytest, unittest, jest, mocha, go, cargo, TAP and Maven say it.
    \b[1-9]\d*\ (?:skipped|pending|ignored) | \bskip(?:ped)?[=:\ ]\ ?[1-9]
    | ---\ SKIP | "Action":"skip" | \#\ SKIP\b(?!\w|\ 0)
"""
_NO_ROUTE = r"(?i)resol|ENOTFOUND|EAI_AGAIN|unreachable|ENETUNREACH|not known|no such host|translate host|unknown ?host"
_NAMED_HOST = r"""(?x) # As in "Could not resolve host: example.com" or "getaddrinfo ENOTFOUND example.com".
    (?: https?:// | host=?\ ?['"] | resolve\ host:\  | resolve\ ' | ENOTFOUND\  | EAI_AGAIN\  | lookup\ )
    ([\w-]+\.[\w.-]*\w)
"""
_MISSING = r"(?i)no such file|not found|ENOENT|cannot find|could not find|does not exist|can't open|not a directory"
# Python says this at each start, of any editable install that it cannot see, whether the program needs it or not.
_SKIPPED_BY_PYTHON = r"(?m)^.*; skipping sys\.path append$"
_SOURCES = ("py", "js", "mjs", "cjs", "ts", "mts", "tsx", "go", "rs", "rb", "java", "kt", "php", "c", "cc", "cpp", "sh")
_TEST_FILE = r"(?i)(^|[/_.-])(conftest|tests?|specs?)([/_.-]|$)|(?-i:Tests?\.)"


class Obstacle(NamedTuple):
    """One thing that the sandbox kept from a command. It `decides` if the run shows nothing without it."""

    cause: str
    grant: Grant
    decides: bool = True

    def explains(self, failure: str) -> bool:
        """Whether a failure with this message looks like its doing."""
        setting, value = self.grant
        if setting in ("services", "hosts"):
            return bool(re.search(f"{_NO_ROUTE}|refused|connect", failure))
        return os.path.basename(value).lower() in failure.lower()

    @property
    def wish(self) -> str:
        """What a yes would do, as in "let commands and the check reach localhost:6379"."""
        setting, value = self.grant
        if setting == "env":
            return f"give commands and the check {value}; secret values are still blanked for the model"
        return f"let commands and the check {'read' if setting == 'read' else 'reach'} {value}"

    def __str__(self) -> str:
        setting, value = self.grant
        line = f"{setting} = [{json.dumps(value, ensure_ascii=False)}]"
        remedy = f"set {line}" if setting == "read" else f"pass {self.grant}, or set {line}"
        return f"{self.cause}: {remedy}"


def mentions_skips(output: str) -> bool:
    """Whether a test runner says here that it skipped any."""
    return bool(re.search(_SKIPPED, output[-20_000:]))


class Detective:
    """`shown` is what commands can read. `capture` runs a command of sai's own in the sandbox. It all blocks."""

    def __init__(self, policy: Policy, shown: Callable[[], Sequence[str]], capture: Callable[[str], str]) -> None:
        self._policy = policy
        self._shown = shown
        self._capture = capture
        self._readers: dict[str, list[str]] = {}

    def obstacles(self, output: str, failed: bool, skipped: bool, report: Report) -> list[Obstacle]:
        """For one run that failed, or skipped tests."""
        kinds = [self._services(report), self._secret_variables(output, failed, skipped, report)]
        if failed:
            kinds += [self._remote_hosts(output), self._masked_files(output, report), self._unseen_paths(output)]
        found = {each.grant: each for kind in kinds for each in list(kind)[:_MOST_OF_A_KIND]}
        return [each for grant, each in found.items() if grant.value not in self._policy.grants.of(grant.setting)]

    def _services(self, report: Report) -> Iterator[Obstacle]:
        for port in sorted(report.refused_ports & ports.listened_on() if report.refused_ports else ()):
            cause = f"the sandbox has a localhost of its own, so your service on port {port} was not reached"
            yield Obstacle(cause, Grant("services", f"localhost:{port}"))

    def _remote_hosts(self, output: str) -> Iterator[Obstacle]:
        """Only a host that the user's variables name is surely theirs. A test may also try one that is not there."""
        lines = "\n".join(line[:1000] for line in output.splitlines() if re.search(_NO_ROUTE, line))
        if not lines:
            return
        values = [*os.environ.values(), files.text_of(self._policy.root / ".env")]
        for written in dict.fromkeys(re.findall(r"\w://(?:[^/\s]*@)?([\w.-]+:\d+)", "\n".join(values))):
            address = Address.parse(written)
            if address and not address.is_local and address.host in lines:
                yield Obstacle(f"the sandbox has no network, so {address} was not reached", Grant("services", written))
        for host in dict.fromkeys(re.findall(_NAMED_HOST, lines)):
            if (address := Address.parse(host)) and not address.is_local:
                yield Obstacle(f"the sandbox has no network, so {host} was not reached", Grant("hosts", host), False)

    def _secret_variables(self, output: str, failed: bool, skipped: bool, report: Report) -> Iterator[Obstacle]:
        places = dict.fromkeys(variables.withheld(self._policy), "your shell")
        for path in report.masked:
            if files.is_dotenv(os.path.basename(path)) and not self._policy.is_hidden(self._relative(path)):
                assigned = (
                    each for each in files.pieces(files.text_of(path)) if not each.text.lstrip().startswith("#")
                )
                secret = (each for each in assigned if files.is_secret_piece(each))
                usable = (each for each in secret if not variables.holds_a_provider_key(each.value, self._policy))
                places |= {each.name: self._relative(path) for each in usable}
        names = [name for name in places if re.fullmatch(r"[A-Za-z_]\w+", name, re.ASCII)]
        self._find_readers([name for name in names if name not in self._readers])
        for name in names:
            readers = self._readers[name]
            # pydantic and the like read a variable by a field's name, in lower case.
            is_named = bool(re.search(rf"\b{name}\b" if readers else rf"(?m)^(E +)?(?i:{name})$|'{name}'", output))
            decides = is_named or (skipped and any(map(self._may_skip, readers)))
            if decides or (readers and failed):
                reader = f", which {readers[0]} reads," if readers else ""
                cause = f"{name} from {places[name]}{reader} looks secret, so the sandbox left it out"
                yield Obstacle(cause, Grant("env", name), decides)

    def _find_readers(self, names: list[str]) -> None:
        """The source files that have each name in quotes, or after `env.` or `$`."""
        if not names:
            return
        self._readers |= {name: [] for name in names}
        pattern = shlex.quote(f"""(["'$]|env\\.|\\$\\{{)({"|".join(names)})([^A-Za-z0-9_]|$)""")
        tracked = shlex.join(f"*.{ending}" for ending in _SOURCES)
        plain = [
            *(f"--include=*.{each}" for each in _SOURCES),
            *(f"--exclude-dir={each}" for each in GENERATED_FOLDERS),
        ]
        script = (
            f"if git rev-parse --git-dir >/dev/null 2>&1; then git grep --untracked -zoIE {pattern} -- {tracked};"
            f" else grep -r --null -oIE {shlex.join(plain)} {pattern} .; fi"
        )
        for path, text in re.findall(r"(?:\./)?([^\0\n]+)\0(.*)", self._capture(script)):
            for name in set(re.findall(r"\w+", text)) & set(names):
                self._readers[name].append(path)

    def _may_skip(self, path: str) -> bool:
        return bool(
            re.search(_TEST_FILE, path) and re.search("(?i)skip|assume", files.text_of(self._policy.root / path))
        )

    def _masked_files(self, output: str, report: Report) -> Iterator[Obstacle]:
        """A program that cannot use a key seldom names the file, so any complaint about keys counts, though less."""
        is_about_keys = re.search(r"\bPEM\b|(?i:private key|deserialize key|keystore)", output)
        for path in report.masked:
            name = self._relative(path)
            is_named = bool(re.search(rf"(?<![\w.-]){re.escape(os.path.basename(path))}(?![\w.-])", output))
            is_suspect = is_named or (is_about_keys and files.is_key(path))
            if is_suspect and not files.is_dotenv(os.path.basename(path)) and not self._policy.is_hidden(name):
                yield Obstacle(f"the sandbox masks {name}", Grant("env", name), is_named)

    def _unseen_paths(self, output: str) -> Iterator[Obstacle]:
        root, private = str(self._policy.root), user_paths.private_folders()
        shown = [root, "/proc", "/dev", "/sys", *self._shown()]
        if "No module named" not in output:
            output = re.sub(_SKIPPED_BY_PYTHON, "", output)
        lines = "\n".join(line[:1000] for line in output.splitlines() if re.search(_MISSING, line))
        for written in list(dict.fromkeys(re.findall(r"""(?<![\w/.:])(?:\.\./|/\w)[^\s'"`;|&<>():,]*""", lines)))[:50]:
            path = os.path.normpath(os.path.join(root, written.replace("\0", "")))
            if not os.path.exists(path) or any(inside(path, folder) for folder in shown):
                continue
            if re.search(r"/\.s\.PGSQL\.\d+$|\.sock(et)?$", path):
                yield Obstacle(f"the socket {path} is outside the sandbox", Grant("services", path))
            elif not ("/." in path or user_paths.is_too_broad(path, private) or self._policy.is_secret(path)):
                yield Obstacle(f"{path} is outside the sandbox", Grant("read", path))

    def _relative(self, path: str) -> str:
        return os.path.relpath(path, self._policy.root)
