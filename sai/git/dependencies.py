"""Giving a new worktree the packages and ignored files of the checkout that it came from.

A link to the checkout's own folder would be quicker, but an editable install or a workspace's package would then lead
back there, and the tests would run the wrong code. So each is copied, with hard links, and its paths are moved.
"""

import os
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from sai.core.folders import CACHES_IN_NODE_MODULES, VENVS, is_venv
from sai.git.state import Reader

MAX_LOOSE_BYTES = 100_000_000
MAX_REWRITTEN_BYTES = 2_000_000

_HOLDS_PATHS = re.compile(
    r"""(?x) # The files that hold the project's path, or that a package manager rewrites in place.
      /\.?bin/[^/]+$                                       # .venv/bin/pytest, node_modules/.bin/tsc
    | \.(?:pth|egg-link)$ | \.egg-info/                    # an editable install
    | /__editable__[^/]*\.py$ | /_editable_[^/]*\.py$
    | /direct_url\.json$ | /pyvenv\.cfg$
    | /node_modules/\.[^/]+$                               # node_modules/.package-lock.json
    | /node_modules/\.pnpm/lock\.yaml$
    | /vendor/composer/[^/]+$
    """
)


def bring_dependencies(source: Path, target: Path, project: Path) -> None:
    """Copy packages and ignored files from the tree at `source` to the one at `target`, which holds `project`."""
    reader, moves = Reader(source), {str(source): str(target)}
    ignored = reader.run("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory").split("\0")
    unlisted = reader.run("ls-files", "-z", "--others", "--exclude-standard", "--directory").split("\0")
    for name in sorted(filter(None, {*ignored, *unlisted})):
        old, new = source / name, target / name
        if not _is_free(new):
            continue
        if _holds_packages(old, is_ignored=name in ignored):
            _copy(old, new, moves)
        elif name in ignored and old.is_file() and old.stat().st_size <= MAX_LOOSE_BYTES:
            shutil.copy2(old, new, follow_symlinks=False)  # Such as .env, a generated version file or a database.
    _bring_active_venv(source, project, moves)


def _is_free(path: Path) -> bool:
    """Whether nothing is there yet, and its folder is reached through no link."""
    return not os.path.lexists(path) and path.parent.is_dir() and path.parent.resolve() == path.parent


def _holds_packages(path: Path, is_ignored: bool) -> bool:
    if not path.is_dir():
        return False
    if path.name == "vendor" and is_ignored:
        return True
    return path.name == "node_modules" or path.name.endswith(".egg-info") or is_venv(path)


def _bring_active_venv(source: Path, project: Path, moves: dict[str, str]) -> None:
    """One outside the checkout would still import the checkout's code, so the project gets a copy as its own."""
    active = Path(os.environ.get("VIRTUAL_ENV") or source)
    has_its_own = any(os.path.lexists(project / name) for name in VENVS)
    if has_its_own or not _installs(active, source):
        return
    copy = project / VENVS[0]
    _copy(active, copy, {str(active): str(copy)} | moves)
    (copy / ".gitignore").unlink(missing_ok=True)  # It may be a hard link to the original's.
    (copy / ".gitignore").write_text("*\n")


def _installs(venv: Path, source: Path) -> bool:
    """Whether a venv outside the checkout has an editable install of it."""
    if venv.is_relative_to(source):
        return False
    marks = [*venv.glob("lib/*/site-packages/*.pth"), *venv.glob("lib/*/site-packages/__editable__*.py")]
    return any(bytes(source) in mark.read_bytes() for mark in marks)


def _copy(old: Path, new: Path, moves: dict[str, str]) -> None:
    """Copy a folder. In links and scripts, each path that is a key of `moves` becomes its value."""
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
            elif entry.is_file():
                _copy_file(entry.path, twin, moved)
            elif entry.is_dir() and not _is_cache(folder, entry.name):
                waiting.append((entry.path, twin))


def _is_cache(folder: str, name: str) -> bool:
    return folder.endswith("/node_modules") and name.startswith(CACHES_IN_NODE_MODULES)


def _copy_file(file: str, twin: str, moved: Callable[[bytes], bytes]) -> None:
    if _HOLDS_PATHS.search(twin) and os.path.getsize(file) <= MAX_REWRITTEN_BYTES:
        data = Path(file).read_bytes()
        is_binary = b"\0" in data
        Path(twin).write_bytes(data if is_binary else moved(data))
        shutil.copymode(file, twin)
        return
    with suppress(OSError):  # Another disk, or another's file.
        os.link(file, twin)
        return
    shutil.copy2(file, twin)
