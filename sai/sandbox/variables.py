"""The variables that commands get: those of the user's shell, less the secret ones."""

import fnmatch
import functools
import os
import re
from pathlib import Path

from sai.core.policy import Policy
from sai.core.secrets.files import values_of
from sai.core.secrets.values import URL_CREDENTIALS, looks_secret
from sai.sandbox import environments, user_paths
from sai.sandbox.layout import Access, bundled_table

_PROXY = r"(?i)(https?|all|no)_proxy"
_LOADER = ("LD_LIBRARY_PATH", "LD_PRELOAD", "LD_AUDIT")
_INDEX = r"(?i)(PIP|UV)_\w*INDEX\w*|npm_config_registry|GOPROXY"


def provider_keys(policy: Policy) -> dict[str, str]:
    """The variables that hold sai's own keys, with their values. No setting passes them on."""
    names = policy.grants.provider_keys
    return {name: value for name, value in os.environ.items() if name in names and value.strip()}


def holds_a_provider_key(text: str, policy: Policy) -> bool:
    """Whether one of sai's own keys is in this text."""
    return _holds_any(text, provider_keys(policy))


def withheld(policy: Policy) -> list[str]:
    """The names that commands do not get, but that `--env` could give them."""
    given, keys = _inherited(policy), provider_keys(policy)
    secret = (name for name, value in os.environ.items() if given.get(name) != value and not _is_dropped(name))
    return [name for name in secret if not _holds_any(os.environ[name], keys) and name not in keys]


def unconfined(policy: Policy) -> dict[str, str]:
    """For a command that runs with no sandbox: everything but the keys."""
    keys, granted = provider_keys(policy), policy.grants.of("env")
    variables = {}
    for name, value in os.environ.items():
        is_key = name in keys or (name.endswith(("_API_KEY", "_API_TOKEN")) and name not in granted)
        if not is_key:
            variables[name] = value
    return _finished(policy.root, variables)


def confined(policy: Policy, access: Access, cache: str) -> dict[str, str]:
    """For a command in the sandbox, which sees the project's private cache at `cache`."""
    table = bundled_table("mounts")["environment"]
    variables = _inherited(policy)
    if access.network:
        proxies = {name: value for name, value in os.environ.items() if re.fullmatch(_PROXY, name)}
        variables = {name: value for name, value in proxies.items() if not looks_secret(name, value)} | variables
    if not access.runs_programs:
        variables |= {name: _outside(policy.root, variables[name]) for name in _LOADER if name in variables}
    for name, template in table["homes"].items():
        usual, *others = user_paths.expand(template)
        if not os.path.isdir(usual) and (found := next(filter(os.path.isdir, others), None)):
            variables.setdefault(name, found)
    variables |= {name: os.path.join(cache, folder).rstrip("/") for name, folder in table["caches"].items()}
    if not access.packages and environments.of_project(policy.root):
        variables["UV_NO_SYNC"] = "1"  # Or `uv run` would try to reinstall the project into a read-only venv.
    return _finished(policy.root, variables)


def _inherited(policy: Policy) -> dict[str, str]:
    keys, granted = provider_keys(policy), policy.grants.of("env")
    variables = {}
    for name, value in os.environ.items():
        if name in keys or _holds_any(value, keys):
            continue
        if name in granted:
            variables[name] = value
            if looks_secret(name, value):
                policy.secrets.add(values_of(name, value))
        elif not _is_dropped(name):
            if re.fullmatch(_INDEX, name):
                # With no address at all, the tool would go to the public index for the user's private packages.
                value = re.sub(URL_CREDENTIALS, "://", value)
            if _is_plain(name, value):
                variables[name] = value
    return variables


def _outside(root: Path, paths: str) -> str:
    """A command that only looks, such as sai's own git, must not load the project's libraries."""
    absolute = map(Path, filter(os.path.isabs, re.split("[:; ]", paths)))
    return ":".join(str(each) for each in absolute if root not in (each, *each.parents, *each.resolve().parents))


@functools.cache
def _is_dropped(name: str) -> bool:
    globs = bundled_table("mounts")["environment"]["dropped"]
    return bool(re.fullmatch(_PROXY, name)) or any(fnmatch.fnmatchcase(name, glob) for glob in globs)


@functools.lru_cache(maxsize=1024)
def _is_plain(name: str, value: str) -> bool:
    return not looks_secret(name, value)


def _holds_any(value: str, keys: dict[str, str]) -> bool:
    """A shorter key is a placeholder for a local server."""
    return any(len(key) >= 12 and key.strip() in value for key in keys.values())


def _finished(root: Path, variables: dict[str, str]) -> dict[str, str]:
    """With the project's venv active, and nothing that waits for a person."""
    variables = {**variables, **bundled_table("mounts")["environment"]["fixed"]}
    path = os.get_exec_path()
    if venv := environments.own(root):
        variables["VIRTUAL_ENV"] = venv
        path.insert(0, f"{venv}/bin")
    return variables | {"PATH": os.pathsep.join(path)}
