"""Which paths of a project tools may touch. File tools and sandbox mounts both follow it."""

import fnmatch
import os
import re
from collections.abc import Sequence
from pathlib import Path

from sai.core.errors import ConfigError

READ_ONLY_NAMES = frozenset({".git", ".sai"})
GENERATED_FOLDERS = frozenset(
    {
        *(".venv", "venv", "node_modules", "__pycache__", ".tox", ".nox", ".eggs", ".gradle", ".next", ".cache"),
        *(".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis"),
    }
)
"""Dependencies and caches: never searched, reviewed or stored for undo."""

_SECRET = re.compile(r"\.env(\..+)?|.+\.env", re.IGNORECASE)
_TEMPLATE = re.compile(r".*\b(example|sample|template|dist)\b.*", re.IGNORECASE)


class Policy:
    """`readable` adds folders outside the project for commands; `allowed_secrets` are globs that the user unmasked."""

    def __init__(self, folder: str | Path, readable: Sequence[str] = (), allowed_secrets: Sequence[str] = ()) -> None:
        self.root = Path(folder).expanduser().resolve()
        self.readable = [Path(path).expanduser().resolve() for path in readable]
        self.allowed_secrets = allowed_secrets
        if not self.root.is_dir():
            raise ConfigError(f"{folder} is not a folder; name the project's folder")
        if Path.home().resolve().is_relative_to(self.root):
            raise ConfigError(f"{self.root} holds all your files, so it is no project; cd into one, or pass --folder")

    def is_secret(self, path: str) -> bool:
        """Whether the file at this project-relative path is kept from the model."""
        name = path.rpartition("/")[2]
        if not _SECRET.fullmatch(name) or _TEMPLATE.fullmatch(name):
            return False
        return not any(fnmatch.fnmatch(path, pattern) for pattern in self.allowed_secrets)

    def holds_packages(self, folder: str) -> bool:
        """Whether this project-relative folder is a venv or a node_modules with more than caches in it."""
        name, path = folder.rpartition("/")[2], self.root / folder
        if name in (".venv", "venv"):
            return os.path.lexists(path / "pyvenv.cfg") or os.path.lexists(path / "conda-meta")
        try:
            return name == "node_modules" and any(each == ".bin" or each[0] != "." for each in os.listdir(path))
        except OSError:
            return False

    def is_read_only(self, path: str) -> bool:
        return not READ_ONLY_NAMES.isdisjoint(path.lower().split("/"))
