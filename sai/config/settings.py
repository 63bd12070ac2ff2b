"""The settings of a run: a profile, under the user's file, the project's, the environment and flags."""

import functools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

from sai.config import sources
from sai.config.trust import is_trusted
from sai.core import grants
from sai.core.errors import ConfigError
from sai.core.guarded_files import in_bounds, read_guarded
from sai.core.messages import Json
from sai.core.places import config_folder
from sai.core.policy import Policy

_EMPTY: Mapping[str, Any] = MappingProxyType({})
_COMMAND_LIMITS = ("max_disk", "max_memory", "max_processes")
_LIMITS = ("max_steps", "max_cost", "timeout", "check_timeout", "max_disk", "max_processes")
_CHECKS = ("check", "checks", "junit", "check_timeout", "require_proof")
_GRANTS = ("read", "allow_secrets", "allow_commands", "allow_tools", "keep", *grants.FLAGS)


class Settings(NamedTuple):
    model: str | None = None
    base_url: str | None = None
    agent: str | None = None
    allow_edits: bool = False
    sandbox: bool = True
    max_steps: int = 100
    max_cost: float | None = None
    timeout: float | None = None
    check: str | bool | None = None
    """None: detect the command. False: run none."""
    checks: Sequence[Json] = ()
    """Each has a `command`, and may have `paths`, `folder` and `junit`. They replace what would be detected."""
    junit: str | None = None
    check_timeout: float = 300.0
    allow_test_changes: bool = False
    require_proof: bool = False
    overlay: bool = True
    keep: Sequence[str] = ()
    """Globs of the reports that the check may leave in the project."""
    max_disk: float = 20
    max_memory: float | None = None
    max_processes: int = 4096
    """These three are for each command. The sizes are in gigabytes."""
    read: Sequence[str] = ()
    allow_secrets: Sequence[str] = ()
    hide: Sequence[str] = ()
    env: Sequence[str] = ()
    services: Sequence[str] = ()
    hosts: Sequence[str] = ()
    ports: Sequence[int] = ()
    allow_commands: Sequence[str] = ()
    allow_tools: Sequence[str] = ()
    fallbacks: Sequence[str] = ()
    documents: Sequence[str] = ()
    effort: str | None = None
    temperature: float | None = None
    top_p: float | None = None
    max_tokens: int | None = None
    context_window: int | None = None
    specialist_models: Mapping[str, str] = _EMPTY
    aliases: Mapping[str, str] = _EMPTY
    providers: Mapping[str, Json] = _EMPTY
    gateway: Json | None = None
    compaction: str = "summary"
    delegate: bool = False
    notify: bool = True
    """Ring the terminal when a question waits, or a long request ends."""
    mcp: Mapping[str, Json] = _EMPTY
    hooks: Mapping[str, Sequence[str]] = _EMPTY
    embedding_model: str | None = None
    trace: str | None = None
    notices: Sequence[str] = ()
    """What was ignored, and why."""


class ProjectFile(NamedTuple):
    path: Path
    text: str
    values: Json


def load_settings(folder: str | Path | None, profile: str | None = None, **flags: Any) -> Settings:
    """A flag that is None is unset. A list of grants or documents given as a flag adds to the one in the files."""
    settings = _under(Settings(), sources.from_profile(profile or os.environ.get("SAI_PROFILE") or "default"))
    settings = _under(settings, sources.from_own_file(config_folder() / "config.toml"))
    if policy := project_policy(folder):
        settings = _with_remembered(_under_project(settings, policy), policy)
    settings = _under(settings, sources.from_environment())
    given = sources.from_table({key: value for key, value in flags.items() if value is not None}, "options")
    added = {key: [*getattr(settings, key), *given[key]] for key in (*_GRANTS, "documents") if key in given}
    return _with_notices_about_keys(_under(settings, given | added))


def settings_for_library(folder: str | Path | None, **arguments: Any) -> Settings:
    """A program states its own model, rights and limits. From files it takes only what describes the project."""
    loaded = load_settings(folder, **arguments)
    about_commands = ("overlay", *_COMMAND_LIMITS, *_GRANTS)
    about_the_project = (*_CHECKS, "mcp", "hooks", "hide", *about_commands) if folder else ()
    stated = [name for name, value in arguments.items() if value is not None]
    return Settings(**{name: getattr(loaded, name) for name in ("trace", "notices", *about_the_project, *stated)})


def policy_from(folder: str | Path, settings: Settings) -> Policy:
    """What tools and commands may use under these settings."""
    given = [grants.Grant(name, str(value)) for name in grants.FLAGS for value in getattr(settings, name)]
    provider_keys = functools.partial(_provider_key_names, settings)
    return Policy(folder, settings.read, settings.allow_secrets, settings.hide, grants.Grants(given, provider_keys))


def _with_notices_about_keys(settings: Settings) -> Settings:
    keys = grants.Grants((), functools.partial(_provider_key_names, settings))
    refused = [name for name in settings.env if name in keys.provider_keys]
    notices = [f"{name} is never given to commands, since it is a key of sai's own" for name in refused]
    return settings._replace(notices=(*settings.notices, *notices))


def _provider_key_names(settings: Settings) -> set[str]:
    from sai.llm.providers import UNKNOWN, all_providers

    providers = [UNKNOWN, *all_providers(settings.providers).values()]
    names = {name for provider in providers for name in provider.key_variables}
    if settings.gateway and "api_key_env" in settings.gateway:
        names.add(str(settings.gateway["api_key_env"]))
    return names


def project_policy(folder: str | Path | None) -> Policy | None:
    """None where there is no project, as in the home folder: commands such as `sai models` work there too."""
    try:
        return None if folder is None else Policy(folder)
    except ConfigError:
        return None


def project_files(policy: Policy) -> tuple[list[ProjectFile], list[str]]:
    """The project's settings files, weakest first, and why any was left out."""
    files, problems = [], []
    servers, config = policy.root / ".mcp.json", policy.root / ".sai" / "config.toml"
    try:
        if text := read_guarded(servers, policy):
            files.append(ProjectFile(servers, text, sources.from_mcp_json(text, servers)))
    except ConfigError as error:  # other programs share this file, so its faults do not stop sai
        problems.append(str(error))
    if text := read_guarded(config, policy):
        files.append(ProjectFile(config, text, sources.from_toml(text, config, policy.root)))
    return files, problems


def _under_project(settings: Settings, policy: Policy) -> Settings:
    files, notices = project_files(policy)
    for path, text, values in files:
        wider = [key for key, value in values.items() if not _is_harmless(key, value, settings, policy)]
        if wider and not is_trusted(policy.root, path, text):
            name = path.relative_to(policy.root)
            notices.append(f"ignored {', '.join(wider)} in {name}: it is new or has changed; `sai trust` allows it")
            values = {key: value for key, value in values.items() if key not in wider}
        settings = _under(settings, values)
    return settings._replace(notices=tuple(notices))


def _with_remembered(settings: Settings, policy: Policy) -> Settings:
    for name, value in grants.remembered(policy.root):
        settings = _under(settings, {name: [*getattr(settings, name), value]})
    return settings


def _is_harmless(key: str, value: Any, settings: Settings, policy: Policy) -> bool:
    """Whether a project may set this without trust. Whatever is not listed here needs it."""
    now = getattr(settings, key)
    if key in _LIMITS:
        return now is None or bool(value <= now)
    if key in _GRANTS:
        return set(value) <= set(now)
    if key == "documents":
        return all(in_bounds(Path(each), policy) for each in value)
    if key == "hide":
        return True
    if key in ("check", "checks", "junit", "require_proof"):
        return value is not False
    return value == now or (key, value) in (("allow_edits", False), ("allow_test_changes", False), ("sandbox", True))


def _under(settings: Settings, values: Json) -> Settings:
    """Tables merge by name, hooks and `hide` add up (a project must not drop a guard), and the rest is replaced."""
    merged: Json = {}
    for key, value in values.items():
        now = getattr(settings, key)
        if key == "hooks":
            value = {when: (*now.get(when, ()), *commands) for when, commands in value.items()}
        if key == "hide":
            value = [*now, *value]
        if isinstance(value, dict) and key != "gateway":
            value = {**now, **value}
        merged[key] = tuple(value) if isinstance(value, list) else value
    return settings._replace(**merged)
