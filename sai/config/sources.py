"""Where settings come from. Every function returns validated values."""

import json
import os
import tomllib
from pathlib import Path
from typing import Any

from sai.config import validation as v
from sai.config.declaration import CHECK_KEYS, COMMAND_OR_FALSE, HOOK_KEYS, RULES
from sai.core.errors import ConfigError
from sai.core.guarded_files import read_guarded
from sai.core.messages import Json
from sai.core.places import bundled, config_folder
from sai.core.text import one_line

_KINDS = {name: rule.kind for name, rule in RULES.items()}
_SWITCHES = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


def from_profile(name: str) -> Json:
    """The settings of the profile with this name. The user's own replaces a bundled one."""
    folders = (bundled("profiles"), config_folder() / "profiles")
    # providers.toml sits among the bundled profiles, but is the table of providers.
    files = {path.stem: path for folder in folders for path in folder.glob("*.toml") if path.stem != "providers"}
    if name not in files:
        raise ConfigError(f"there is no profile `{one_line(name)}` in {folders[1]}; {v.suggestion(name, files)}")
    return from_own_file(files[name])


def from_own_file(path: Path) -> Json:
    """The settings in a file of the user's, or none if it is missing."""
    return from_toml(read_guarded(path) or "", path, path.parent)


def from_toml(text: str, path: Path, base: Path) -> Json:
    """The settings in the `text` of the file at `path`. Relative paths in it start at `base`."""
    try:
        table = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{path} is not valid TOML; correct it: {one_line(str(error))}") from None
    values = from_table(table, path)
    for key, value in values.items():
        if RULES[key].holds_paths:
            values[key] = [str(base / os.path.expanduser(each)) for each in value]
    return values


def from_mcp_json(text: str, path: Path) -> Json:
    """The servers in an .mcp.json, as the setting `mcp`."""
    try:
        servers = json.loads(text)["mcpServers"]
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{path} is not valid JSON; correct it: {one_line(str(error))}") from None
    except KeyError, TypeError:
        raise ConfigError(f'{path} names no servers; write {{"mcpServers": {{"NAME": {{...}}}}}}') from None
    return from_table({"mcp": servers}, path)


def from_environment() -> Json:
    """SAI_MODEL, SAI_MAX_STEPS and so on, for each setting that is a single value."""
    values: Json = {}
    for key, kind in _KINDS.items():
        variable = f"SAI_{key.upper()}"
        text = os.environ.get(variable, "").strip()
        if text and kind.is_single:
            values |= from_table({key: _typed(text, kind)}, variable)
    return values


def from_table(table: Json, source: object) -> Json:
    """The settings in `table`. `source` says where it came from, for errors."""
    values = v.validated(table, _KINDS, source)
    v.validated(values.get("hooks", {}), HOOK_KEYS, f"{source}, [hooks]")
    for check in values.get("checks", ()):
        v.validated(check, CHECK_KEYS, f"{source}, [[checks]]")
    v.refuse_keys({key: values.get(key) for key in ("providers", "gateway")}, source)
    return values


def _typed(text: str, kind: v.Kind) -> Any:
    """The value that a variable's text stands for."""
    if kind is v.SWITCH or (kind is COMMAND_OR_FALSE and text.lower() == "false"):
        return _SWITCHES.get(text.lower())
    try:
        return text if kind.fits(text) else json.loads(text)
    except ValueError:
        return text
