"""Giving a new worktree the packages and ignored files of the checkout that it came from.

A link to the checkout's own folder would be quicker, but an editable install or a workspace's package would then lead
back there, and the tests would run the wrong code. So each is copied, with hard links, and its paths are moved.
"""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from sai.core.policy import VENVS, is_venv
from sai.git.state import Reader

MAX_LOOSE_BYTES = 100_000_000
MAX_REWRITTEN_BYTES = 2_000_000

_CACHES = (".cache", ".vite", ".vite-temp", ".tmp")
_NAMES_PATHS = re.compile(
    r"""(?x) # The files that hold the project's path, or that a package manager rewrites in place.
      /\.?bin/[^/]+$ | \.(?:pth|egg-link)$ | /__editable__[^/]*\.py$ | /_editable_[^/]*\.py$ | /direct_url\.json$
    | /pyvenv\.cfg$ | /node_modules/\.[^/]+$ | /node_modules/\.pnpm/lock\.yaml$ | \.egg-info/ | /vendor/composer/[^/]+$
    """
)


def bring_dependencies(source: Path, target: Path, project: Path) -> None:
    """`source` and `target` are the tops of the two trees, and `project` is the folder that sai will work in."""
    reader, moves = Reader(source), {str(source): str(target)}
    ignored = reader.run("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory").split("\0")
    unlisted = reader.run("ls-files", "-z", "--others", "--exclude-standard", "--directory").split("\0")
    for name in sorted(filter(None, {*ignored, *unlisted})):
        old, new = source / name, target / name
        if os.path.lexists(new) or not new.parent.is_dir() or new.parent.resolve() != new.parent:
            continue
        is_installed = old.name.endswith(".egg-info") or (old.name == "vendor" and name in ignored)
        if old.is_dir() and (is_installed or old.name == "node_modules" or is_venv(old)):
            _copy(old, new, moves)
        elif name in ignored and old.is_file() and old.stat().st_size <= MAX_LOOSE_BYTES:
            shutil.copy2(old, new, follow_symlinks=False)  # Such as .env, a generated version file or a database.
    active = Path(os.environ.get("VIRTUAL_ENV") or source)
    if not any(os.path.lexists(project / name) for name in VENVS) and _installs(active, source):
        _copy(active, project / VENVS[0], {str(active): str(project / VENVS[0])} | moves)
        (project / VENVS[0] / ".gitignore").unlink(missing_ok=True)
        (project / VENVS[0] / ".gitignore").write_text("*\n")


def _installs(venv: Path, source: Path) -> bool:
    """Whether a venv outside the checkout has an editable install of it."""
    if venv.is_relative_to(source):
        return False
    marks = [*venv.glob("lib/*/site-packages/*.pth"), *venv.glob("lib/*/site-packages/__editable__*.py")]
    return any(bytes(source) in mark.read_bytes() for mark in marks)


def _copy(old: Path, new: Path, moves: dict[str, str]) -> None:
    places = re.compile(b"(?:%b)(?![\\w.-])" % b"|".join(re.escape(os.fsencode(each)) for each in moves))

    def moved(data: bytes) -> bytes:
        return places.sub(lambda found: os.fsencode(moves[os.fsdecode(found[0])]), data)

    waiting = [(os.path.realpath(old), str(new))]
    while waiting:
        folder, copy = waiting.pop()
        os.mkdir(copy)
        for entry in os.scandir(folder):
            twin = f"{copy}/{entry.name}"
            if entry.is_symlink():
                os.symlink(moved(os.fsencode(os.readlink(entry))), twin)
            elif entry.is_dir() and not (entry.name in _CACHES and folder.endswith("/node_modules")):
                waiting.append((entry.path, twin))
            elif entry.is_file() and _NAMES_PATHS.search(twin) and entry.stat().st_size <= MAX_REWRITTEN_BYTES:
                data = Path(entry).read_bytes()
                Path(twin).write_bytes(data if b"\0" in data else moved(data))
                shutil.copymode(entry, twin)
            elif entry.is_file():
                _link(entry.path, twin)


def _link(file: str, twin: str) -> None:
    with suppress(OSError):  # Another disk, or another's file.
        os.link(file, twin)
        return
    shutil.copy2(file, twin)
