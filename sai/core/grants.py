"""What the user has opened to one project's commands, and the answers that are remembered for it."""

import functools
import json
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal, NamedTuple
lazy import ipaddress
lazy import shlex

from sai.core.errors import ConfigError
from sai.core.places import project_key, state_folder

VERSION = 1

Setting = Literal["env", "services", "hosts", "ports", "read"]
SETTINGS: tuple[Setting, ...] = ("env", "services", "hosts", "ports", "read")
FLAGS: dict[Setting, str] = {"env": "--env", "services": "--service", "hosts": "--allow-host", "ports": "--publish"}

_SAIS_OWN_KEYS = ("SAI_API_KEY", "SAI_SERVER_TOKEN", "TAVILY_API_KEY", "ANTHROPIC_AUTH_TOKEN")
_ADDRESS = r"""(?xi) # As in db.internal:5432, *.example.com or [::1]:6379.
    (?: (?P<name>(?:\*\.)?[a-z0-9_](?:[a-z0-9_.-]{0,252})) | \[(?P<ipv6>[0-9a-f:.]+)\] ) (?::(?P<port>[0-9]{1,5}))?
"""


class Address(NamedTuple):
    """A host in lower case, without brackets. `port` is 0 where any will do."""

    host: str
    port: int = 0

    @classmethod
    def parse(cls, text: str) -> Address | None:
        """None unless `text` is HOST or HOST:PORT."""
        match = re.fullmatch(_ADDRESS, text)
        if not match or not 0 < int(match["port"] or 1) < 65536:
            return None
        return cls((match["name"] or match["ipv6"]).lower().rstrip("."), int(match["port"] or 0))

    def covers(self, other: Address) -> bool:
        """`*.example.com` covers every host below that domain; any other name covers only itself."""
        below = self.host.startswith("*.") and other.host.endswith(self.host[1:])
        return (below or self.host == other.host) and self.port in (0, other.port)

    @property
    def is_local(self) -> bool:
        """Whether it means this machine, or what only this machine can reach, such as a cloud's metadata."""
        if self.host == "localhost" or self.host.endswith(".localhost"):
            return True
        try:
            number = ipaddress.ip_address(self.host.partition("%")[0])
        except ValueError:
            return False
        number = getattr(number, "ipv4_mapped", None) or number
        return number.is_loopback or number.is_link_local or number.is_unspecified

    def as_named(self) -> Address:
        """As a person would name it: without the port, if that is the web's usual one."""
        return Address(self.host) if self.port in (80, 443) and not self.is_local else self

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{host}:{self.port}" if self.port else host


class Grant(NamedTuple):
    """One value of one setting."""

    setting: Setting
    value: str

    def __str__(self) -> str:
        """As the command line gives it, or else a settings file."""
        if self.setting not in FLAGS:
            return f"{self.setting} = [{json.dumps(self.value)}]"
        return f"{FLAGS[self.setting]} {shlex.quote(self.value)}"


class Grants:
    """They grow as the user answers questions. `more_keys()` names the variables that hold providers' keys."""

    def __init__(self, given: Iterable[Grant] = (), more_keys: Callable[[], set[str]] = set) -> None:
        self._more_keys = more_keys
        self._given = tuple(given)

    @functools.cached_property
    def provider_keys(self) -> set[str]:
        """The variables that hold sai's own keys, which nothing can grant."""
        return {*_SAIS_OWN_KEYS, *self._more_keys()}

    def add(self, grant: Grant) -> None:
        """From the next command on."""
        self._given = (*self._given, grant)

    def remove(self, grant: Grant) -> None:
        """From the next command on."""
        self._given = tuple(each for each in self._given if each != grant)

    def of(self, setting: Setting) -> list[str]:
        """The values of one setting."""
        return list(dict.fromkeys(grant.value for grant in self._given if grant.setting == setting))

    def addresses(self, setting: Setting) -> list[Address]:
        """Those values that are addresses."""
        return [address for address in map(Address.parse, self.of(setting)) if address]


Answer = tuple[str, str]
"""What an "always" was for: a kind of action, and the exact name of the command or tool."""


def remembered(root: Path) -> list[Grant]:
    """What the user has opened to this project's commands for good."""
    return _read(root)[0]


def kept_answers(root: Path) -> list[Answer]:
    """The edits, commands and tools that the user has allowed in this project for good."""
    return _read(root)[1]


def remember(root: Path, grant: Grant) -> None:
    """Keep a grant. It is stored outside the project, where no command and no commit can change it."""
    given, answers = _read(root)
    _write(root, [*given, grant], answers)


def withdraw(root: Path, grant: Grant) -> None:
    """Stop remembering a grant."""
    given, answers = _read(root)
    _write(root, [each for each in given if each != grant], answers)


def keep_answers(root: Path, more: Iterable[Answer]) -> None:
    """Keep these, in the same place."""
    given, answers = _read(root)
    _write(root, given, [*answers, *more])


def drop_answer(root: Path, answer: Answer) -> None:
    """Stop keeping an answer."""
    given, answers = _read(root)
    _write(root, given, [each for each in answers if each != answer])


def _read(root: Path) -> tuple[list[Grant], list[Answer]]:
    path = _record(root)
    try:
        record = json.loads(path.read_bytes())
        if record["version"] != VERSION:
            raise ValueError("a later sai wrote it")
        given = [Grant(setting, str(value)) for setting in SETTINGS for value in record["grants"].get(setting, ())]
        return given, [(str(kind), str(name)) for kind, name in record.get("answers", ())]
    except FileNotFoundError:
        return [], []
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise ConfigError(f"{path} cannot be read ({error}); `sai trust --revoke` deletes it") from None


def _write(root: Path, given: Iterable[Grant], answers: Iterable[Answer]) -> None:
    kept = Grants(given)
    record = {"version": VERSION, "folder": str(root), "grants": {setting: kept.of(setting) for setting in SETTINGS}}
    draft = _record(root).with_suffix(f".{os.getpid()}")
    draft.write_text(json.dumps(record | {"answers": sorted(set(answers))}, indent=1))
    draft.replace(_record(root))


def forget(root: Path) -> None:
    """Drop every remembered answer."""
    _record(root).unlink(missing_ok=True)


def _record(root: Path) -> Path:
    return state_folder("grants") / f"{project_key(root)}.json"
