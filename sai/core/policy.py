"""Which paths of a project tools may touch. File tools and sandbox mounts both follow it."""

import fnmatch
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from sai.core.errors import ConfigError
from sai.core.folders import GENERATED_FOLDERS, PACKAGE_FOLDERS, SOURCE_OR_VENV, VENV_MARKS, is_venv
from sai.core.grants import Grants
from sai.core.secrets import files
from sai.core.secrets.blanking import Secrets

READ_ONLY_NAMES = frozenset({".git", ".sai"})


def _folded(path: str) -> str:
    """On a Mac's disk, Node_Modules is node_modules."""
    return path.lower() if sys.platform == "darwin" else path


def _name_of(path: str) -> str:
    return _folded(path.rpartition("/")[2])


class Policy:
    """`readable` adds folders outside the project for commands. The user's globs unmask files, or mask more."""

    def __init__(
        self,
        folder: str | Path,
        readable: Sequence[str] = (),
        allowed_secrets: Sequence[str] = (),
        hidden: Sequence[str] = (),
        grants: Grants | None = None,
    ) -> None:
        self.root = Path(folder).expanduser().resolve()
        self.readable = [Path(path).expanduser().resolve() for path in readable]
        self.allowed_secrets = allowed_secrets
        self.hidden = hidden
        self.grants = grants or Grants()
        self.secrets = Secrets()
        if not self.root.is_dir():
            raise ConfigError(f"{folder} is not a folder; name the project's folder")
        if Path.home().resolve().is_relative_to(self.root):
            raise ConfigError(f"{self.root} holds all your files, so it is no project; cd into one, or pass --folder")

    def is_secret(self, path: str) -> bool:
        """Whether the file at this project-relative path is kept from the model."""
        if self.is_hidden(path):
            return True
        if not files.may_hold_secrets(path) or self.is_unmasked(path):
            return False
        return files.holds_secrets(os.path.join(self.root, path))

    def may_be_secret(self, path: str) -> bool:
        """By its path alone, so the answer holds for as long as the file keeps its name."""
        return files.may_hold_secrets(path) or self.is_hidden(path)

    def is_unmasked(self, path: str) -> bool:
        """Whether the user lets the model see this file, though it holds secrets."""
        return any(fnmatch.fnmatch(path, pattern) for pattern in self.allowed_secrets)

    def is_hidden(self, path: str) -> bool:
        """Whether the `hide` setting names this file, or a folder above it. As in git, a bare name counts anywhere."""
        for given in self.hidden:
            glob = given.removeprefix("./").removeprefix("**/").rstrip("/")
            anywhere = "/" not in glob or given.startswith("**/")
            forms = [glob.lstrip("/"), glob.lstrip("/").replace("/**/", "/"), *([f"*/{glob}"] if anywhere else [])]
            if any(fnmatch.fnmatch(path, form) or fnmatch.fnmatch(path, f"{form}/*") for form in forms):
                return True
        return False

    def holds_packages(self, folder: str) -> bool:
        """Whether this project-relative folder is a venv, a node_modules or the like, with more than caches in it."""
        name, path = _name_of(folder), f"{self.root}/{folder}"
        if name in SOURCE_OR_VENV:
            return is_venv(path)
        try:
            return name in PACKAGE_FOLDERS and any(each == ".bin" or each[0] != "." for each in os.listdir(path))
        except OSError:
            return False

    def is_installed(self, path: str) -> bool:
        """Whether a file at this project-relative path is, or would become, part of installed packages."""
        names = _folded(path).split("/")
        return any(
            name not in SOURCE_OR_VENV or names[at + 1] in VENV_MARKS or is_venv(self.root.joinpath(*names[: at + 1]))
            for at, name in enumerate(names[:-1])
            if name in PACKAGE_FOLDERS
        )

    def is_generated(self, folder: str) -> bool:
        """Whether this project-relative folder holds dependencies or caches."""
        name = _name_of(folder)
        return is_venv(self.root / folder) if name in SOURCE_OR_VENV else name in GENERATED_FOLDERS

    def is_read_only(self, path: str) -> bool:
        """Whether it lies in a folder such as `.git`, which no file tool may change."""
        return not READ_ONLY_NAMES.isdisjoint(path.lower().split("/"))
