"""The folders that hold dependencies, caches and build output. Whatever treats them specially names them from here."""

import os
from pathlib import Path

VENVS = (".venv", "venv", "env")
"""The usual names of a project's virtual environment, in the order in which they are tried."""
VENV_MARKS = ("pyvenv.cfg", "conda-meta")
"""A virtual environment has one of these at its top."""
SOURCE_OR_VENV = ("venv", "env")
"""Projects give these names to source folders too, so only `is_venv` can tell."""

DEPENDENCY_FOLDERS = (".venv", "venv", "node_modules")
"""Where the packages that a project runs with usually are."""
PACKAGE_FOLDERS = frozenset({*VENVS, *DEPENDENCY_FOLDERS, ".tox", ".nox"})
"""All that a package manager installs into."""
CACHE_FOLDERS = frozenset(
    {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".eggs", ".gradle", ".next"}
)
"""What a tool makes again by itself. `.cache` is not among them, since it may hold downloads that took hours."""
CACHES_IN_NODE_MODULES = (".cache", ".vite", ".tmp", ".astro")
"""How the names begin of the folders in node_modules that are a tool's cache, and not a package."""
OUTPUT_FOLDERS = frozenset({"target", "build", "dist"})
"""Where builds write. A project may keep source under these names too."""
VENDORED_FOLDERS = frozenset({"vendor", "third_party"})
"""Where a project keeps copies of other people's source."""

GENERATED_FOLDERS = (PACKAGE_FOLDERS - {"env"}) | CACHE_FOLDERS | {".cache"}
"""Dependencies and caches that their name alone gives away: never searched, reviewed or stored for undo."""


def is_venv(folder: str | Path) -> bool:
    """Whether this folder is a virtual environment, made by venv or by conda."""
    return any(os.path.lexists(f"{folder}/{mark}") for mark in VENV_MARKS)
