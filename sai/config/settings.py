"""The settings of a run: a profile, under the user's file, the project's, the environment and flags."""

import functools
import os
from pathlib import Path
from typing import Any, NamedTuple

from sai.config import sources
from sai.config.declaration import RULES, Proposal
from sai.config.declaration import Settings as Settings
from sai.config.trust import is_trusted
from sai.core import grants
from sai.core.errors import ConfigError
from sai.core.guarded_files import read_guarded
from sai.core.messages import Json
from sai.core.places import config_folder
from sai.core.policy import Policy
lazy from sai.llm.providers import UNKNOWN, all_providers


class ProjectFile(NamedTuple):
    """A settings file in the project. Trust goes by its `text`."""

    path: Path
    text: str
    values: Json


def load_settings(folder: str | Path | None, profile: str | None = None, **flags: Any) -> Settings:
    """The settings in force in `folder`. Raises ConfigError for a wrong key or value.

    `flags` are the strongest source. One that is None is unset, and a list of grants or documents adds to the files'.
    """
    profile = profile or os.environ.get("SAI_PROFILE") or "default"
    settings = _overridden(Settings(), sources.from_profile(profile))
    settings = _overridden(settings, sources.from_own_file(config_folder() / "config.toml"))
    if policy := project_policy(folder):
        settings = _with_project_files(settings, policy)
        settings = _with_remembered(settings, policy)
    settings = _overridden(settings, sources.from_environment())
    given = sources.from_table({key: value for key, value in flags.items() if value is not None}, "options")
    return _with_notices_about_keys(_overridden(settings, given, are_flags=True))


def settings_for_library(folder: str | Path | None, **arguments: Any) -> Settings:
    """A program states its own model, rights and limits. From files it takes only what describes the project."""
    loaded = load_settings(folder, **arguments)
    taken = ["trace", "notices"]
    taken += [name for name, value in arguments.items() if value is not None]
    if folder:
        taken += [name for name, rule in RULES.items() if rule.describes_project]
    return Settings(**{name: getattr(loaded, name) for name in taken})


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


def _with_project_files(settings: Settings, policy: Policy) -> Settings:
    """Until a file is trusted, it can only set what is harmless."""
    files, notices = project_files(policy)
    for path, text, values in files:
        wider = [key for key, value in values.items() if not _is_harmless(key, value, settings, policy)]
        if wider and not is_trusted(policy.root, path, text):
            name = path.relative_to(policy.root)
            notices.append(f"ignored {', '.join(wider)} in {name}: it is new or has changed; `sai trust` allows it")
            values = {key: value for key, value in values.items() if key not in wider}
        settings = _overridden(settings, values)
    return settings._replace(notices=tuple(notices))


def _with_remembered(settings: Settings, policy: Policy) -> Settings:
    for name, value in grants.remembered(policy.root):
        settings = _overridden(settings, {name: [value]}, are_flags=True)
    return settings


def _is_harmless(key: str, value: Any, settings: Settings, policy: Policy) -> bool:
    return RULES[key].is_harmless(Proposal(value, getattr(settings, key), policy))


def _overridden(settings: Settings, values: Json, are_flags: bool = False) -> Settings:
    """`settings` with the `values` of a stronger source, each merged as its rule says."""
    merged: Json = {}
    for key, value in values.items():
        now, merging = getattr(settings, key), RULES[key].merging
        if merging == "add" or (merging == "flags add" and are_flags):
            merged[key] = (*now, *value)
        elif merging == "by name":
            merged[key] = {**now, **value}
        elif merging == "add by name":
            added = {name: (*now.get(name, ()), *items) for name, items in value.items()}
            merged[key] = {**now, **added}
        elif isinstance(value, list):
            merged[key] = tuple(value)
        else:
            merged[key] = value
    return settings._replace(**merged)
