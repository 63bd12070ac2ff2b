"""Where settings come from, and what each may hold. Every function returns validated values."""

import json
import os
import re
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from sai.config import validation as v
from sai.core.errors import ConfigError
from sai.core.grants import Address
from sai.core.guarded_files import read_guarded
from sai.core.messages import Json
from sai.core.places import bundled, config_folder
from sai.core.text import one_line

_HOOKS = ("before_tool", "after_tool", "end")
_URL = v.Kind(
    "an http:// or https:// address with no password in it",
    lambda value: v.is_text(value) and bool(re.fullmatch(r"(?i)https?://[^/@\s]+(/\S*)?", value)),
)
_INNER_PATH = v.Kind(
    "a path inside the project, with no `..`",
    lambda value: v.is_text(value) and not value.startswith("/") and ".." not in value.split("/"),
)
_LISTED_CHECK = {"command": v.TEXT, "paths": v.TEXTS, "folder": _INNER_PATH, "junit": _INNER_PATH}
_CHECK = v.Kind("a command in quotes, or false for no check", lambda value: value is False or v.is_text(value))


def _is_service(text: str) -> bool:
    address = Address.parse(text)
    return text.startswith("/") or bool(address and address.port and "*" not in address.host)


def _list_of(wanted: str, fits: Callable[[str], object]) -> v.Kind:
    return v.Kind(f"a list of {wanted}", lambda value: v.is_texts(value) and all(map(fits, value)))


_SCALARS = {
    **dict.fromkeys(("model", "agent", "effort", "embedding_model", "trace"), v.TEXT),
    **dict.fromkeys(("allow_edits", "sandbox", "overlay", "delegate", "notify"), v.SWITCH),
    **dict.fromkeys(("max_steps", "max_tokens", "context_window", "max_processes"), v.COUNT),
    **dict.fromkeys(("max_cost", "timeout", "check_timeout", "max_disk", "max_memory"), v.AMOUNT),
    "base_url": _URL,
    "check": _CHECK,
    "junit": _INNER_PATH,
    **dict.fromkeys(("allow_test_changes", "require_proof"), v.SWITCH),
    "compaction": v.Kind("summary, hierarchical or window", lambda name: name in ("summary", "hierarchical", "window")),
    "temperature": v.Kind("a number from 0 to 2", lambda value: v.is_number(value) and value <= 2),
    "top_p": v.Kind("a number from 0 to 1", lambda value: v.is_number(value) and value <= 1),
}
KINDS = {
    **_SCALARS,
    "checks": v.Kind(
        "a list of [[checks]] tables, each with a `command`",
        lambda value: (
            isinstance(value, list | tuple) and all(v.TABLE.fits(each) and "command" in each for each in value)
        ),
    ),
    **dict.fromkeys(("read", "allow_secrets", "allow_commands", "allow_tools", "fallbacks", "documents"), v.TEXTS),
    "hide": v.TEXTS,
    "keep": v.TEXTS,
    "env": _list_of('names of variables or files, with no value, as in ["DB_URL", ".env"]', lambda n: "=" not in n),
    "services": _list_of('addresses with a port, or paths of sockets, as in ["localhost:5432"]', _is_service),
    "hosts": _list_of('domains, with no https://, as in ["example.com", "*.example.com"]', Address.parse),
    "ports": v.Kind(
        "a list of port numbers, as in [5173]",
        lambda value: isinstance(value, list | tuple) and all(type(n) is int and 0 < n < 65536 for n in value),
    ),
    **dict.fromkeys(("specialist_models", "aliases"), v.NAMES),
    **dict.fromkeys(("providers", "mcp"), v.TABLES),
    **dict.fromkeys(("gateway", "hooks"), v.TABLE),
}
_SWITCHES = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


def from_profile(name: str) -> Json:
    folders = (bundled("profiles"), config_folder() / "profiles")
    # providers.toml sits among the bundled profiles, but is the table of providers.
    files = {path.stem: path for folder in folders for path in folder.glob("*.toml") if path.stem != "providers"}
    if name not in files:
        raise ConfigError(f"there is no profile `{one_line(name)}` in {folders[1]}; {v.suggestion(name, files)}")
    return from_own_file(files[name])


def from_own_file(path: Path) -> Json:
    return from_toml(read_guarded(path) or "", path, path.parent)


def from_toml(text: str, path: Path, base: Path) -> Json:
    """Relative paths in the file start at `base`."""
    try:
        table = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{path} is not valid TOML; correct it: {one_line(str(error))}") from None
    values = from_table(table, path)
    for key in values.keys() & {"read", "documents"}:
        values[key] = [str(base / os.path.expanduser(each)) for each in values[key]]
    return values


def from_mcp_json(text: str, path: Path) -> Json:
    try:
        servers = json.loads(text)["mcpServers"]
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{path} is not valid JSON; correct it: {one_line(str(error))}") from None
    except (KeyError, TypeError):
        raise ConfigError(f'{path} names no servers; write {{"mcpServers": {{"NAME": {{...}}}}}}') from None
    return from_table({"mcp": servers}, path)


def from_environment() -> Json:
    """SAI_MODEL, SAI_MAX_STEPS and so on, for each setting that is a single value."""
    values: Json = {}
    for key, kind in _SCALARS.items():
        variable = f"SAI_{key.upper()}"
        if text := os.environ.get(variable, "").strip():
            values |= from_table({key: _typed(text, kind)}, variable)
    return values


def from_table(table: Json, source: object) -> Json:
    values = v.validated(table, KINDS, source)
    v.validated(values.get("hooks", {}), dict.fromkeys(_HOOKS, v.TEXTS), f"{source}, [hooks]")
    for check in values.get("checks", ()):
        v.validated(check, _LISTED_CHECK, f"{source}, [[checks]]")
    v.refuse_keys({key: values.get(key) for key in ("providers", "gateway")}, source)
    return values


def _typed(text: str, kind: v.Kind) -> Any:
    if kind is v.SWITCH or (kind is _CHECK and text.lower() == "false"):
        return _SWITCHES.get(text.lower())
    try:
        return text if kind.fits(text) else json.loads(text)
    except ValueError:
        return text
