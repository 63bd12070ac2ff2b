"""What one command may see and change, in terms that every backend can enforce."""

import functools
import os
from pathlib import Path
from typing import Any, Literal, NamedTuple

from sai.core.errors import ToolError
from sai.core.places import bundled


class Access(NamedTuple):
    """What a command gets beyond reading the project."""

    write: bool = False
    network: bool = False
    git: bool = False
    packages: bool = False
    """With `write`: it may change the inside of .venv and node_modules."""
    caches: bool = False
    """Without `write`: build tools still get private folders for their caches."""


class Mount(NamedTuple):
    """A rule for a path and all below it. `source` is shown in its place, by backends that can."""

    kind: Literal["read", "write", "hide"]
    path: str
    source: str = ""


class Layout(NamedTuple):
    """`mounts` lists parents before children; a later rule overrides an earlier one."""

    root: str
    mounts: list[Mount]
    access: Access
    tmp: str
    cache: str


class SandboxUnavailable(ToolError):
    """No sandbox can start here, so the command did not run."""


@functools.cache
def bundled_table(name: str) -> dict[str, Any]:
    import tomllib

    return tomllib.loads((bundled("sandbox") / f"{name}.toml").read_text())


def inside(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def trusted_program(name: str, root: Path) -> str | None:
    """The first `name` on PATH that no command could have written."""
    for folder in (*os.get_exec_path(), "/usr/bin", "/bin"):
        path = os.path.join(folder, name)
        if os.path.isabs(folder) and os.access(path, os.X_OK):
            places = (path, os.path.realpath(folder), os.path.realpath(path))
            in_venv = os.path.exists(os.path.join(folder, "..", "pyvenv.cfg"))
            if not in_venv and not any(inside(place, str(root)) for place in places):
                return path
    return None


def small_file(path: str | Path) -> bytes:
    """The first megabyte of a regular file, else nothing: a command may have left a pipe or a dead link there."""
    try:
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return file.read(min(os.fstat(file.fileno()).st_size, 1 << 20))
    except OSError:
        pass
    return b""
