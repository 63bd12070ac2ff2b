"""Which of a command's changes are only caches and build output, and which files deserve a second look."""

import os
from collections.abc import Callable

from sai.core.policy import PACKAGE_FOLDERS, VENV_MARKS, Policy
from sai.workspace.changes import Change
from sai.workspace.ignore import Ignore
from sai.workspace.tree import name_of, parents

OUTPUT_FOLDERS = frozenset({"target", "build", "dist"})
_BUILD_FILES = (
    *("Cargo.toml", "pom.xml", "build.gradle", "build.gradle.kts", "package.json", "pyproject.toml", "setup.py"),
    *("CMakeLists.txt", "Makefile", "meson.build"),
)
_ARTIFACTS = (".o", ".obj", ".a", ".so", ".dylib", ".class", ".jar", ".whl", ".tsbuildinfo", ".coverage")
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


def installs(change: Change, policy: Policy) -> bool:
    """Whether it puts packages where there were none: a new folder, a link for one, or a folder made into a venv."""
    name = name_of(change.path)
    if not change.after:
        return False
    if change.after.kind == "link" and name in PACKAGE_FOLDERS:
        return name != "env" or policy.holds_packages(change.path)
    return not change.before and (change.after.packages or (name in VENV_MARKS and policy.is_installed(change.path)))


def is_output_folder(path: str, policy: Policy, ignore: Ignore) -> bool:
    """Whether this is surely a build's own folder, and not source that happens to have the name."""
    if name_of(path) not in OUTPUT_FOLDERS:
        return False
    cargo = name_of(path) == "target" and os.path.exists((policy.root / path).with_name("Cargo.toml"))
    return (cargo or ignore.ignores(f"{path}/")) and not ignore.tracks(path)


def is_noise(change: Change, policy: Policy, ignore: Ignore, is_new: Callable[[str], bool]) -> bool:
    """`is_new` tells whether a path was absent when the request began."""
    path = change.path
    if policy.is_read_only(path) or installs(change, policy):
        return False
    if change.is_structural:
        if change.after and change.after.kind == "opaque":
            return True
        if change.before and change.before.kind == "opaque":
            return is_new(path) or "cache" in name_of(path)  # the loss of anything else is worth naming
        path += "/"
    if change.secret or is_sensitive(path) or name_of(path) == ".gitignore":
        return False
    if path.endswith(".pyc"):
        return True
    artifact = path.endswith(_ARTIFACTS) or ".egg-info/" in path
    if (artifact or is_new(change.path)) and ignore.ignores(path):
        return True
    return any(
        artifact or (is_new(folder) and any(os.path.exists((policy.root / folder).with_name(n)) for n in _BUILD_FILES))
        for folder in parents(path)
        if name_of(folder) in OUTPUT_FOLDERS
    )
