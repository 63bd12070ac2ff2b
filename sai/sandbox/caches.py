"""Package and build caches. Each starts as the user's own, and no command can change the user's copy."""

import contextlib
import fcntl
import glob
import os
import re
import shutil
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from sai.core.paths import inside
from sai.core.places import cache_folder, project_key
from sai.core.secrets.files import text_of
from sai.sandbox import user_paths
from sai.sandbox.layout import Mount, bundled_table
lazy from sai.sandbox.holder import Holder

MOST_COPIED_BYTES = 2 * 10**9


class Cache(NamedTuple):
    """The user's cache at `path`. What this project's commands add to it is kept under `name`."""

    name: str
    path: str
    is_store: bool
    markers: tuple[str, ...]
    variable: str
    """The one that moves it, if there is one."""


class Caches:
    """`overlays` gives the holder that can mount them, or None. Any thread may call."""

    def __init__(self, root: Path, workspace: str | None, scratch: str, overlays: Callable[[], Holder | None]) -> None:
        self._root = root
        self._scratch = scratch
        self._overlays = overlays
        self._caches = list(_find(root, workspace))
        self._sources: dict[Cache, str] = {}
        self._mounted: list[str] = []
        # Not below the cache that commands see, where one could swap a folder for a link to the host's files.
        self._store = f"{cache_folder('warm')}/{project_key(root)}"
        self._has_store: bool | None = None
        self._held = contextlib.ExitStack()
        self._lock = threading.Lock()

    @property
    def paths(self) -> dict[str, str]:
        """Where each of the user's caches is, by its name in the table."""
        return {cache.name: cache.path for cache in reversed(self._caches) if os.path.isdir(cache.path)}

    @property
    def variables(self) -> dict[str, str]:
        """The same by the variables that name them, for a backend that must lead tools elsewhere."""
        return {cache.variable: cache.path for cache in self._sources if cache.variable}

    def mounts(self, installs: bool) -> list[Mount]:
        """For a command that runs programs. It needs the holder's mounts if `is_mounted` is then true."""
        with self._lock:
            mounts = [mount for cache in self._caches if (mount := self._mount(cache, installs))]
            if self._mounted and (holder := self._overlays()):
                for target in self._mounted:
                    holder.refresh(target)
            return mounts

    @property
    def is_mounted(self) -> bool:
        """Whether any overlay is in use."""
        return bool(self._mounted)

    def close(self) -> None:
        """Let another sai use this project's private part."""
        self._held.close()

    def _mount(self, cache: Cache, installs: bool) -> Mount | None:
        writable = installs or not cache.is_store
        if cache not in self._sources:
            private = f"{self._store}/{cache.name}-{project_key(Path(cache.path))}"
            exists = os.path.isdir(cache.path)
            is_used = os.path.isdir(f"{private}/upper") and bool(os.listdir(f"{private}/upper"))
            if not exists and not ((installs or is_used) and inside(cache.path, str(Path.home()))):
                return None
            if not (writable or is_used):
                return Mount("read", cache.path)
            os.makedirs(f"{private}/upper", exist_ok=True)
            self._sources[cache] = self._warm(cache, private) if exists else f"{private}/upper"
        return Mount("write" if writable else "read", cache.path, self._sources[cache])

    def _warm(self, cache: Cache, private: str) -> str:
        _drop_outdated_indexes(cache.path, f"{private}/upper")
        if holder := self._overlays():
            name = os.path.basename(private)
            # Two overlays cannot share an upper folder, so a second sai in this project keeps its own for the time.
            layers = private if self._lock_store() else f"{self._scratch}/layers/{name}"
            with contextlib.suppress(OSError):
                holder.mount_overlay(cache.path, f"{layers}/upper", f"{layers}/work", f"{self._scratch}/{name}")
                self._mounted.append(f"{self._scratch}/{name}")
                return self._mounted[-1]
        patterns = [f"{glob.escape(str(self._root))}/{depth}{name}" for name in cache.markers for depth in ("", "*/")]
        if any(map(glob.glob, patterns)):
            _copy_what_is_missing(cache.path, f"{private}/upper")
        return f"{private}/upper"

    def _lock_store(self) -> bool:
        if self._has_store is None:
            lock = os.open(self._store, os.O_RDONLY)
            self._held.callback(os.close, lock)
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                self._has_store = True
            except OSError:
                self._has_store = False
        return self._has_store


def _find(root: Path, workspace: str | None) -> Iterator[Cache]:
    variables = _moved_by_settings() | os.environ
    variables["WORKSPACE"] = workspace if workspace and os.path.exists(f"{workspace}/Cargo.toml") else ""
    private = [*user_paths.private_folders(), str(root)]
    table: dict[str, dict[str, Any]] = bundled_table("mounts")["caches"]
    for name, entry in table.items():
        choices = [paths for template in entry["at"] if (paths := user_paths.expand(template, variables))]
        is_store, variable = entry.get("store", False), "".join(re.findall(r"^\$(\w+)$", entry["at"][0]))
        # Java finds its store in the account's home folder, whatever HOME says.
        candidates = [
            path for paths in choices for path in paths if is_store or not user_paths.is_in_another_home(path)
        ]
        is_moved = bool(choices) and bool(user_paths.expand(entry["at"][0], variables)) and len(entry["at"]) > 1
        present = [path for path in (choices[0] if is_moved else candidates) if os.path.isdir(path)]
        for path in present or candidates[:1]:
            if not inside(os.path.realpath(path), str(root)) and not user_paths.is_too_broad(path, private):
                yield Cache(name, path, is_store, tuple(entry.get("for", ())), variable)


def _moved_by_settings() -> dict[str, str]:
    """The places that the user's own settings give to caches, each under the name that the table has for it."""
    moved = {}
    for name, setting in bundled_table("mounts")["moved_caches"].items():
        texts = [os.environ.get(setting.get("options", ""), ""), *map(text_of, user_paths.existing(setting["files"]))]
        uncommented = re.sub(r"(?s)<!--.*?-->", "", "\n".join(texts))
        if found := re.search(setting["before"] + r"""\s*["']?([^"'<\s]+)""", uncommented, re.MULTILINE):
            moved[name] = os.path.expanduser(re.sub(r"^\$\{(HOME|user\.home)\}", "~", found[1]))
    return moved


def _drop_outdated_indexes(users: str, private: str) -> None:
    """A private copy of a list of contents, such as pre-commit's db.db, would hide what the user has added since."""
    for entry in os.scandir(private):
        with contextlib.suppress(OSError):
            theirs = os.stat(f"{users}/{entry.name}")
            if entry.is_file(follow_symlinks=False) and theirs.st_mtime > entry.stat().st_mtime:
                os.unlink(entry.path)


def _copy_what_is_missing(users: str, private: str) -> None:
    """A cache that is too large to copy starts cold. Links that a command left in the copy are never followed."""
    wanted, size, folders = [], 0, [""]
    for folder in folders:
        with contextlib.suppress(OSError):
            for entry in os.scandir(f"{users}/{folder}"):
                name = folder + entry.name
                is_missing = not os.path.lexists(f"{private}/{name}")
                if is_missing:
                    wanted.append(name)
                    size += entry.stat(follow_symlinks=False).st_size
                if entry.is_dir(follow_symlinks=False) and not os.path.islink(f"{private}/{name}"):
                    folders.append(f"{name}/")
        if size > MOST_COPIED_BYTES:
            return
    for name in wanted:
        source = f"{users}/{name}"
        with contextlib.suppress(OSError):
            if os.path.isdir(source) and not os.path.islink(source):
                os.mkdir(f"{private}/{name}")
            else:
                shutil.copy2(source, f"{private}/{name}", follow_symlinks=False)
