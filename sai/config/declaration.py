"""Every setting, declared once: its type, its default, the values it takes, and who may set it.

Validation, the SAI_ variables, what an untrusted project may set and what the library takes all follow from here.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Annotated, Any, Literal, NamedTuple, get_type_hints

from sai.config import validation as v
from sai.core.grants import Address
from sai.core.guarded_files import in_bounds
from sai.core.messages import Json
from sai.core.policy import Policy


class Proposal(NamedTuple):
    """A value in the file of a project that is not trusted, and the value that it would replace."""

    value: Any
    now: Any
    policy: Policy


def _changes_nothing(proposal: Proposal) -> bool:
    return bool(proposal.value == proposal.now)


def _lowers(proposal: Proposal) -> bool:
    return proposal.now is None or bool(proposal.value <= proposal.now)


def _raises(proposal: Proposal) -> bool:
    return bool(proposal.value >= proposal.now)


def _shortens(proposal: Proposal) -> bool:
    return set(proposal.value) <= set(proposal.now)


def _does_not_switch_off(proposal: Proposal) -> bool:
    return proposal.value is not False


def _stays_in_project(proposal: Proposal) -> bool:
    return all(in_bounds(Path(path), proposal.policy) for path in proposal.value)


class Rule(NamedTuple):
    """How one setting is checked, and how its sources combine."""

    kind: v.Kind
    is_harmless: Callable[[Proposal], bool] = _changes_nothing
    """Whether a project may set a value without being trusted."""
    merging: Literal["replace", "flags add", "add", "by name", "add by name"] = "replace"
    """What a stronger source does to the value so far. Guards add up, so that a project cannot drop one."""
    describes_project: bool = False
    """The library takes such a setting from the files. The others are for the program to state."""
    holds_paths: bool = False
    """Relative paths in it are made absolute when a file is read."""


def _is_url(value: Any) -> bool:
    return v.is_text(value) and bool(re.fullmatch(r"(?i)https?://[^/@\s]+(/\S*)?", value))


def _is_inner_path(value: Any) -> bool:
    return v.is_text(value) and not value.startswith("/") and ".." not in value.split("/")


def _is_service(text: Any) -> bool:
    if not v.is_text(text):
        return False
    address = Address.parse(text)
    return text.startswith("/") or bool(address and address.port and "*" not in address.host)


def _number_up_to(most: int) -> v.Kind:
    return v.Kind(f"a number from 0 to {most}", lambda value: v.is_number(value) and value <= most)


_URL = v.Kind("an http:// or https:// address with no password in it", _is_url)
_INNER_PATH = v.Kind("a path inside the project, with no `..`", _is_inner_path)
_ATTEMPTS = v.Kind("a whole number from 1 to 100", lambda value: v.COUNT.fits(value) and value <= 100)
_COMPACTION = v.Kind("summary, hierarchical or window", lambda name: name in ("summary", "hierarchical", "window"))
COMMAND_OR_FALSE = v.Kind(
    "a command in quotes, or false for no check", lambda value: value is False or v.is_text(value)
)
_CHECKS = v.list_of("[[checks]] tables, each with a `command`", lambda each: v.TABLE.fits(each) and "command" in each)
_VARIABLES = v.list_of(
    'names of variables or files, with no value, as in ["DB_URL", ".env"]',
    lambda name: v.is_text(name) and "=" not in name,
)
_SERVICES = v.list_of('addresses with a port, or paths of sockets, as in ["localhost:5432"]', _is_service)
_HOSTS = v.list_of(
    'domains, with no https://, as in ["example.com", "*.example.com"]',
    lambda host: v.is_text(host) and Address.parse(host),
)
_PORTS = v.list_of("port numbers, as in [5173]", lambda port: type(port) is int and 0 < port < 65536)

CHECK_KEYS = {"command": v.TEXT, "paths": v.TEXTS, "folder": _INNER_PATH, "junit": _INNER_PATH}
"""What one of the [[checks]] may hold."""
HOOK_KEYS = dict.fromkeys(("before_tool", "after_tool", "end"), v.TEXTS)
"""What [hooks] may hold."""


def _grant(kind: v.Kind = v.TEXTS, holds_paths: bool = False) -> Rule:
    """A list of what commands or tools may have. Without trust, a project can only shorten it."""
    return Rule(kind, _shortens, "flags add", describes_project=True, holds_paths=holds_paths)


def _about_the_check(kind: v.Kind) -> Rule:
    """Checks run in the sandbox, so any project may name them."""
    return Rule(kind, _does_not_switch_off, describes_project=True)


_EMPTY: Mapping[str, Any] = MappingProxyType({})


class Settings(NamedTuple):
    """The settings of a run. docs/configuration.md says what each means."""

    model: Annotated[str | None, Rule(v.TEXT)] = None
    base_url: Annotated[str | None, Rule(_URL)] = None
    agent: Annotated[str | None, Rule(v.TEXT)] = None
    allow_edits: Annotated[bool, Rule(v.SWITCH, _lowers)] = False
    sandbox: Annotated[bool, Rule(v.SWITCH, _raises)] = True

    # The limits of one request.
    max_steps: Annotated[int, Rule(v.COUNT, _lowers)] = 100
    max_cost: Annotated[float | None, Rule(v.AMOUNT, _lowers)] = None
    timeout: Annotated[float | None, Rule(v.AMOUNT, _lowers)] = None
    attempts: Annotated[int, Rule(_ATTEMPTS, _lowers)] = 1
    escalate: Annotated[str | None, Rule(v.TEXT)] = None
    """The model that makes one more attempt, if all the others fail."""

    # The verdict.
    check: Annotated[str | bool | None, _about_the_check(COMMAND_OR_FALSE)] = None
    """None: detect the command. False: run none."""
    checks: Annotated[Sequence[Json], _about_the_check(_CHECKS)] = ()
    """They replace what would be detected."""
    junit: Annotated[str | None, _about_the_check(_INNER_PATH)] = None
    check_timeout: Annotated[float, Rule(v.AMOUNT, _lowers, describes_project=True)] = 300.0
    allow_test_changes: Annotated[bool, Rule(v.SWITCH, _lowers)] = False
    require_proof: Annotated[bool, _about_the_check(v.SWITCH)] = False
    overlay: Annotated[bool, Rule(v.SWITCH, describes_project=True)] = True
    keep: Annotated[Sequence[str], _grant()] = ()
    """Globs of the reports that the check may leave in the project."""

    # The limits of one command. The sizes are in gigabytes.
    max_disk: Annotated[float, Rule(v.AMOUNT, _lowers, describes_project=True)] = 20
    max_memory: Annotated[float | None, Rule(v.AMOUNT, describes_project=True)] = None
    max_processes: Annotated[int, Rule(v.COUNT, _lowers, describes_project=True)] = 4096

    # What commands and tools may have.
    read: Annotated[Sequence[str], _grant(holds_paths=True)] = ()
    allow_secrets: Annotated[Sequence[str], _grant()] = ()
    hide: Annotated[Sequence[str], Rule(v.TEXTS, lambda _: True, "add", describes_project=True)] = ()
    env: Annotated[Sequence[str], _grant(_VARIABLES)] = ()
    services: Annotated[Sequence[str], _grant(_SERVICES)] = ()
    hosts: Annotated[Sequence[str], _grant(_HOSTS)] = ()
    ports: Annotated[Sequence[int], _grant(_PORTS)] = ()
    allow_commands: Annotated[Sequence[str], _grant()] = ()
    allow_tools: Annotated[Sequence[str], _grant()] = ()

    # Models.
    fallbacks: Annotated[Sequence[str], Rule(v.TEXTS)] = ()
    effort: Annotated[str | None, Rule(v.TEXT)] = None
    temperature: Annotated[float | None, Rule(_number_up_to(2))] = None
    top_p: Annotated[float | None, Rule(_number_up_to(1))] = None
    max_tokens: Annotated[int | None, Rule(v.COUNT)] = None
    context_window: Annotated[int | None, Rule(v.COUNT)] = None
    specialist_models: Annotated[Mapping[str, str], Rule(v.NAMES, merging="by name")] = _EMPTY
    aliases: Annotated[Mapping[str, str], Rule(v.NAMES, merging="by name")] = _EMPTY
    providers: Annotated[Mapping[str, Json], Rule(v.TABLES, merging="by name")] = _EMPTY
    gateway: Annotated[Json | None, Rule(v.TABLE)] = None

    # The conversation, and what extends it.
    compaction: Annotated[str, Rule(_COMPACTION)] = "summary"
    delegate: Annotated[bool, Rule(v.SWITCH)] = False
    notify: Annotated[bool, Rule(v.SWITCH)] = True
    """Ring the terminal when a question waits, or a long request ends."""
    documents: Annotated[Sequence[str], Rule(v.TEXTS, _stays_in_project, "flags add", holds_paths=True)] = ()
    embedding_model: Annotated[str | None, Rule(v.TEXT)] = None
    mcp: Annotated[Mapping[str, Json], Rule(v.TABLES, merging="by name", describes_project=True)] = _EMPTY
    hooks: Annotated[Mapping[str, Sequence[str]], Rule(v.TABLE, merging="add by name", describes_project=True)] = _EMPTY
    trace: Annotated[str | None, Rule(v.TEXT)] = None

    notices: Sequence[str] = ()
    """Not a setting: what was ignored while the others were loaded, and why."""


RULES: dict[str, Rule] = {
    name: hint.__metadata__[0]
    for name, hint in get_type_hints(Settings, include_extras=True).items()
    if name != "notices"
}
"""Each setting's rule, by its name."""
