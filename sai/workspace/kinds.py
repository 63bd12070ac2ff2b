"""What each changed path is, which decides whether it is reviewed, kept for undo, or refused."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from sai.core.folders import (
    CACHE_FOLDERS,
    CACHES_IN_NODE_MODULES,
    GENERATED_FOLDERS,
    OUTPUT_FOLDERS,
    PACKAGE_FOLDERS,
    SOURCE_OR_VENV,
    VENVS,
    is_venv,
)
from sai.core.policy import READ_ONLY_NAMES, Policy
from sai.workspace.changes import Change
from sai.workspace.ignore import Ignore
from sai.workspace.tree import name_of, parents

Kind = Literal["guarded", "packages", "cache", "output", "moved", "source"]
"""`guarded` is .git or .sai. A `cache` is a tool's own, and can be made again. `output` is what a build wrote.

`moved` is something with no copy in the view, which went along when the folder around it was renamed.
"""

_OWNERS_OF_TARGET = ("Cargo.toml", "pom.xml")
_BUILD_FILES = (
    *("Cargo.toml", "pom.xml", "build.gradle", "build.gradle.kts", "package.json", "pyproject.toml", "setup.py"),
    *("CMakeLists.txt", "Makefile", "meson.build"),
)
_ARTIFACTS = (".pyc", ".o", ".obj", ".a", ".so", ".dylib", ".class", ".jar", ".whl", ".tsbuildinfo", ".coverage")
_RUN_BY_THE_HOST = frozenset(
    {
        *(".git", ".sai", ".envrc", ".vscode", ".idea", ".devcontainer", ".husky", ".githooks", ".gitmodules"),
        *(".pre-commit-config.yaml", "lefthook.yml", "mise.toml", ".mise.toml", ".mcp.json", ".claude", ".cursor"),
        *(".github", ".gitlab-ci.yml", ".circleci", ".buildkite", ".ci", ".travis.yml", "jenkinsfile"),
        *("azure-pipelines.yml", "bitbucket-pipelines.yml"),
    }
)


def is_sensitive(path: str) -> bool:
    """Whether a shell, editor, git or CI may run this file later, outside the sandbox."""
    return not _RUN_BY_THE_HOST.isdisjoint(path.lower().split("/"))


def is_artifact(path: str) -> bool:
    """Whether this is a compiled file, which nobody wrote by hand."""
    return path.endswith(_ARTIFACTS) or ".egg-info/" in path


def _may_lose_notes(change: Change) -> bool:
    """People do leave files at the top of a `target` folder, though all below it is the build tool's."""
    folder, _, name = change.path.rpartition("/")
    if change.is_structural:
        return name == "target" and not change.after
    return name_of(folder) == "target" and bool(change.before) and not name.startswith((".", "CACHEDIR"))


class Kinds:
    """`written` is the folder with a command's writes, if that is not the project itself."""

    def __init__(self, policy: Policy, ignore: Ignore, written: Path | None = None) -> None:
        self._policy = policy
        self._ignore = ignore
        self._roots = [policy.root, written] if written else [policy.root]
        self._folders: dict[str, Kind] = {"": "source"}

    def of_folder(self, path: str) -> Kind:
        """The kind of a folder and of all that is in it."""
        if path not in self._folders:
            parent, _, name = path.rpartition("/")
            outer = self.of_folder(parent)
            if outer == "packages" and name_of(parent) == "node_modules" and name.startswith(CACHES_IN_NODE_MODULES):
                self._folders[path] = "cache"
            else:
                self._folders[path] = self._own_kind(path, name) if outer == "source" else outer
        return self._folders[path]

    def of_change(self, change: Change, is_new: Callable[[str], bool]) -> Kind:
        """`is_new` tells whether a path was absent when the request began."""
        path, name = change.path, name_of(change.path)
        if change.is_structural:
            kind = self.of_folder(path)
            is_only_for_caches = name == "node_modules" and not any(each.packages for each in change.states)
            if kind == "packages" and is_only_for_caches and self.of_folder(path.rpartition("/")[0]) == "source":
                return "cache"
        else:
            kind = self.of_folder(path.rpartition("/")[0])
        if kind != "source":
            return "output" if kind == "cache" and _may_lose_notes(change) else kind
        if name.lower() in READ_ONLY_NAMES:
            return "guarded"
        if change.after and change.after.kind == "link" and self._holds_packages(path, name):
            return "packages"
        return "output" if name.endswith(".pyc") or self._is_loose_output(change, is_new) else "source"

    def _own_kind(self, path: str, name: str) -> Kind:
        if name.lower() in READ_ONLY_NAMES:
            return "guarded"
        if self._holds_packages(path, name):
            return "packages"
        if name not in GENERATED_FOLDERS | OUTPUT_FOLDERS or name in VENVS or self._ignore.tracks(path):
            return "source"
        if name in CACHE_FOLDERS or (name == "target" and self._is_beside(path, _OWNERS_OF_TARGET)):
            return "cache"
        return "output" if name == ".cache" or self._ignore.ignores(f"{path}/") else "source"

    def _holds_packages(self, path: str, name: str) -> bool:
        if name in SOURCE_OR_VENV:
            return any(is_venv(root / path) for root in self._roots)
        return name in PACKAGE_FOLDERS

    def _is_loose_output(self, change: Change, is_new: Callable[[str], bool]) -> bool:
        """A compiled file, or a new one that git ignores, outside the folders that are known to be a build's."""
        path = f"{change.path}/" if change.is_structural else change.path
        if change.secret or is_sensitive(path) or name_of(path) == ".gitignore":
            return False
        if (is_artifact(path) or is_new(change.path)) and self._ignore.ignores(path):
            return True
        outputs = [folder for folder in parents(path) if name_of(folder) in OUTPUT_FOLDERS]
        is_in_new_output = any(is_new(folder) and self._is_beside(folder, _BUILD_FILES) for folder in outputs)
        return is_in_new_output or (bool(outputs) and is_artifact(path))

    def _is_beside(self, path: str, names: tuple[str, ...]) -> bool:
        return any(os.path.exists((root / path).with_name(name)) for root in self._roots for name in names)
