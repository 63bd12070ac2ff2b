"""Folders beside the project that it is built with: the rest of its workspace, and its path dependencies."""

import contextlib
import fnmatch
import glob
import json
import os
import re
import tomllib
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from sai.core.paths import inside
from sai.core.secrets.files import text_of
from sai.git.repository import find_repository
from sai.sandbox import environments, user_paths

_MOST_DEPENDENCIES = 40
_MANIFESTS = ("package.json", "Cargo.toml", "go.mod", "pyproject.toml", "setup.py", "requirements*.txt", "Gemfile")
_PATH_DEPENDENCY = r"""(?xm)
      "(?:file|link|portal): ([^"]+)"              # "lib": "file:../lib"
    | \bpath \s*[=:]\s* ["'] ([^"']+) ["']         # lib = { path = "../lib" }
    | => \s* (\.\./\S+)                            # replace example.com/lib => ../lib
    | ^(?:-e\s+|--editable[\s=]+)? (\.\./[^\s\[]+) # -e ../lib
"""


def workspace_of(root: Path) -> str | None:
    """The folder above the project whose own manifest names the project as a member. No command can edit that."""
    private = user_paths.private_folders()
    repository = find_repository(root)
    for folder in root.parents:
        if user_paths.is_too_broad(str(folder), _outside_of(private, folder)):
            return None
        if repository and not inside(str(folder), repository.top) and not (folder / "go.work").exists():
            continue
        place = root.relative_to(folder)
        names = [each.as_posix() for each in (place, *place.parents[:-1])]
        members = (os.path.normpath(member) for member in _members(folder) if isinstance(member, str))
        if any(fnmatch.fnmatchcase(name, member) for member in members for name in names):
            return str(folder)
    return None


def path_dependencies(root: Path, workspace: str | None) -> list[str]:
    """The project's own files name these, so each must be a package that lies near the project."""
    repository = find_repository(root)
    top = min(str(root), workspace or str(root), repository.top if repository else str(root), key=len)
    named = [*_editable_installs(root), *_linked_packages(root), *_named_by(str(root))]
    found: list[str] = []
    for path in named:
        path = os.path.realpath(path)
        is_shown = any(inside(path, folder) for folder in (str(root), workspace or str(root), *found))
        if not is_shown and len(found) < _MOST_DEPENDENCIES and _is_nearby_package(path, str(root), top):
            found.append(path)
            named += _named_by(path)
    return found


def _outside_of(private: list[str], folder: Path) -> list[str]:
    """A batch task's worktree lies in sai's own cache, and is a workspace all the same."""
    return [each for each in private if not inside(str(folder.parent), each)]


def _is_nearby_package(path: str, root: str, top: str) -> bool:
    area = os.path.dirname(top)
    if not inside(path, area) or user_paths.is_too_broad(path, [*user_paths.private_folders(), root]):
        return False
    is_hidden = any(name.startswith(".") for name in os.path.relpath(path, area).split("/"))
    enters_a_home = any(
        inside(path, home) and not inside(root, home) for home in map(os.path.realpath, user_paths.homes())
    )
    return not is_hidden and not enters_a_home and bool(_manifests_in(path))


def _manifests_in(folder: str) -> list[str]:
    return [path for name in _MANIFESTS for path in glob.glob(f"{glob.escape(folder)}/{name}")]


def _named_by(folder: str) -> list[str]:
    texts = (text_of(manifest).replace("\0", "") for manifest in _manifests_in(folder))
    return [os.path.join(folder, "".join(groups)) for text in texts for groups in re.findall(_PATH_DEPENDENCY, text)]


def _editable_installs(root: Path) -> list[str]:
    found = []
    for venv in environments.of_project(root):
        for record in glob.glob(f"{glob.escape(venv)}/lib/*/site-packages/*.dist-info/direct_url.json"):
            text = text_of(record)
            if '"editable"' in text:
                found += [unquote(url).replace("\0", "") for url in re.findall(r'"file://(/[^"]+)"', text)]
    return found


def _linked_packages(root: Path) -> list[str]:
    """`npm link` leaves a link, and no word in package.json."""
    installed = [*root.glob("node_modules/[!.]*"), *root.glob("node_modules/@*/*")]
    return [str(each) for each in installed if each.is_symlink()]


def _members(folder: Path) -> list[Any]:
    """The globs by which this folder's manifests name their members."""
    members: list[Any] = []
    pnpm = re.search(r"(?m)^packages:(.*(?:\n(?:[ \t#-].*)?$)*)", text_of(folder / "pnpm-workspace.yaml"))
    members += re.findall(r"""[\s\[,"']([\w.*@][\w.*@/-]*)""", re.sub("#.*", "", pnpm[1])) if pnpm else []
    with contextlib.suppress(ValueError, LookupError, TypeError, RecursionError):
        npm = json.loads(text_of(folder / "package.json"))["workspaces"]
        members += npm["packages"] if isinstance(npm, dict) else npm
    with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):
        cargo = tomllib.loads(text_of(folder / "Cargo.toml"))["workspace"]
        members += [*cargo.get("members", ()), *(os.path.relpath(path, folder) for path in _named_by(str(folder)))]
    with contextlib.suppress(ValueError, LookupError, TypeError):
        members += tomllib.loads(text_of(folder / "pyproject.toml"))["tool"]["uv"]["workspace"]["members"]
    members += re.findall(r"(?m)^\s*(?:use\s+)?(\./\S+)", text_of(folder / "go.work"))
    members += re.findall(r"<module>\s*([^<\s]+)", text_of(folder / "pom.xml"))
    gradle = text_of(folder / "settings.gradle") + text_of(folder / "settings.gradle.kts")
    included = "".join(re.findall(r"(?m)^\s*include\b(?:.*,\s*\n|.*\(\s*\n)*.*", gradle))
    return members + [name.replace(":", "/") for name in re.findall(r"""["']:?([\w.:-]+)["']""", included)]
