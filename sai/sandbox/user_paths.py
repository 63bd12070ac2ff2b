"""Where the user's tools keep things: the paths of sandbox/mounts.toml, filled in from the user's shell."""

import os
import pwd
import re
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

from sai.core.paths import inside
from sai.core.places import own_folders

_XDG = {
    "CACHE": ("XDG_CACHE_HOME", ".cache"),
    "CONFIG": ("XDG_CONFIG_HOME", ".config"),
    "DATA": ("XDG_DATA_HOME", ".local/share"),
}
_BROAD_FOLDERS = ("", "/.cache", "/.config", "/.local/share", "/.ssh", "/.gnupg", "/.aws", "/Library")


def homes() -> list[str]:
    """HOME, and the account's own when HOME points elsewhere: toolchains stay where they were installed."""
    found = [str(Path.home())]
    try:
        account = pwd.getpwuid(os.getuid()).pw_dir
    except KeyError:
        return found
    return found if account in (*found, "/") else [*found, account]


def is_in_another_home(path: str) -> bool:
    """Whether `path` is in the account's home folder, and HOME names another."""
    home, *others = homes()
    return not inside(path, home) and any(inside(path, other) for other in others)


def expand(template: str, variables: Mapping[str, str] = os.environ) -> list[str]:
    """The absolute paths that a template stands for, likeliest first. A variable may list several, as PATH does."""
    start, rest = re.findall(r"([^/]*)(.*)", template)[0]
    if not start:
        return [template]
    if start == "~":
        places = homes()
    elif start[1:] in _XDG:
        variable, usual = _XDG[start[1:]]
        places = [variables.get(variable) or f"{Path.home()}/{usual}"]
        if start == "$CACHE" and sys.platform == "darwin":
            places.append(f"{Path.home()}/Library/Caches")
    else:
        value = variables.get(start[1:], "")
        places = value.replace("file://", "").split() if start.startswith("$PIP_") else value.split(os.pathsep)
    return [os.path.normpath(place + rest) for place in places if os.path.isabs(place)]


def existing(templates: Iterable[str]) -> list[str]:
    """All that these templates stand for and that is there."""
    paths = (path for template in templates for path in expand(template))
    return [path for path in dict.fromkeys(paths) if os.path.exists(path)]


def private_folders() -> list[str]:
    """Folders that hold a little of everything, and so must never be shown whole."""
    folders = [home + name for home in homes() for name in _BROAD_FOLDERS]
    folders += map(str, own_folders())
    return [*folders, *map(os.path.realpath, folders)]


def is_too_broad(path: str, private: Iterable[str]) -> bool:
    """Whether showing `path` would show one of the `private` folders, or the system's own moving parts."""
    forms = {path, os.path.realpath(path)}
    return any(inside(folder, form) for folder in (*private, "/tmp", "/etc", "/run", "/var") for form in forms)
