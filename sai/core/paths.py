"""Careful looks at paths that a command may have written."""

import os
from pathlib import Path


def inside(path: str, folder: str) -> bool:
    """Whether `path` is `folder` or lies below it, by name alone."""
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
