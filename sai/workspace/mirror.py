"""A copy of the project that is kept between runs, so that bringing it up to date copies only what differs."""

import json
import os
import shutil
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sai.core.errors import ToolError
from sai.core.text import size_in_words
from sai.workspace import system
from sai.workspace.stage import Touched
from sai.workspace.states import changed_since, signature
from sai.workspace.tree import Tree

VERSION = 1
MAX_BYTES = 10_000_000_000
_FOLDER = 0
_UNSETTLED = 1
"""In place of the signature of a file stamped so recently that a further write might get the same stamp."""
_TICK_NS = 20_000_000


class Signatures(NamedTuple):
    """A path's, in the project and in the copy, when it was copied."""

    project: int
    copy: int


class Mirror:
    """`folder` holds the copy and its index. `leaves_out` tells what gets no copy, given its path and status."""

    def __init__(self, root: Path, folder: Path) -> None:
        self.project = Tree(root)
        self.copy = Tree(folder / "files")
        self.left_out: dict[str, os.stat_result] = {}
        self._index_file = folder / "index.json"
        self._index: dict[str, Signatures] = {}
        self._closed: dict[str, int] = {}
        with suppress(OSError, ValueError):  # Without it, everything is copied again.
            saved = json.loads(self._index_file.read_bytes())
            if saved["version"] == VERSION:
                self._index = {path: Signatures(*pair) for path, pair in saved["paths"].items()}

    def update(self, leaves_out: Callable[[str, os.stat_result], bool]) -> None:
        """Make the copy the same as the project, whatever has happened to either. Then call `close_folders`."""
        self.copy.root.mkdir(exist_ok=True)
        self.copy.root.chmod(self.project.root.stat().st_mode | 0o700)
        wanted = self.survey(leaves_out)
        self._closed = {path: each.st_mode for path, each in wanted.items() if _is_closed_folder(each)}
        earlier, self._index = self._index, self._remove_stale(wanted)
        missing = {path: status for path, status in wanted.items() if path not in self._index}
        self._require_room(sum(status.st_size for status in missing.values()))
        for path, status in missing.items():
            # The user may delete a file at any moment, and some cannot be read.
            try:
                self._index[path] = self._copy(path, status)
            except (FileNotFoundError, NotADirectoryError, IsADirectoryError, PermissionError) as error:
                # A half-made copy is in no index, so it would pass for a file that the command made.
                system.remove_tree(self.copy.root / path)
                if isinstance(error, PermissionError):
                    self.left_out[path] = status
        if self._index != earlier:
            unfinished = self._index_file.with_suffix(".part")
            unfinished.write_text(json.dumps({"version": VERSION, "paths": self._index}))
            unfinished.replace(self._index_file)

    def close_folders(self) -> None:
        """Give read-only folders their modes, once all that belongs in them is there."""
        for path, mode in self._closed.items():
            with suppress(FileNotFoundError):
                os.chmod(self.copy.root / path, mode)

    def survey(self, leaves_out: Callable[[str, os.stat_result], bool]) -> dict[str, os.stat_result]:
        """What is to have a copy, each folder before its contents."""
        wanted, folders = {}, [""]
        self.left_out = {}
        for folder in folders:
            for name, status in _listing(self.project.root / folder):
                path = folder + name
                if not stat.S_ISLNK(status.st_mode) and leaves_out(path, status):
                    self.left_out[path] = status
                    continue
                wanted[path] = status
                if stat.S_ISDIR(status.st_mode):
                    folders.append(f"{path}/")
        return wanted

    def touched(self, side: Tree, is_as_left: Callable[[str, os.stat_result], bool]) -> Iterator[Touched]:
        """Where `side`, the project or the copy, has changed since `update`. `is_as_left` judges what has no copy."""
        field = 0 if side is self.project else 1
        other = self.copy if side is self.project else self.project
        unseen = dict.fromkeys([*self._index, *self.left_out])
        folders = [""]
        for folder in folders:
            for name, status in _listing(side.root / folder):
                path, known = folder + name, self._index.get(folder + name)
                unseen.pop(path, None)
                if known and known.copy == _FOLDER and stat.S_ISDIR(status.st_mode):
                    if _is_closed_folder(status) or _mode_in(other, path) != status.st_mode:
                        yield Touched(path, whole=False)
                    folders.append(f"{path}/")
                elif not (known[field] == signature(status) if known else is_as_left(path, status)):
                    yield Touched(path, existed=bool(known))
        entered = set(folders)
        yield from (Touched(path) for path in unseen if path[: path.rfind("/") + 1] in entered)

    def _remove_stale(self, wanted: dict[str, os.stat_result]) -> dict[str, Signatures]:
        """Leave in the copy only what is right, and return its index. No link that a command made survives this."""
        kept, folders = {}, [""]
        for folder in folders:
            for name, status in _listing(self.copy.root / folder, bytecode=True):
                path = folder + name
                known, original = self._index.get(path), wanted.get(path)
                if original and stat.S_ISDIR(original.st_mode) and stat.S_ISDIR(status.st_mode):
                    if status.st_mode != original.st_mode | stat.S_IRWXU:
                        os.chmod(self.copy.root / path, original.st_mode | stat.S_IRWXU)
                    kept[path] = Signatures(_FOLDER, _FOLDER)
                    folders.append(f"{path}/")
                elif known and original and known == (signature(original), signature(status)):
                    kept[path] = known
                else:
                    system.remove_tree(self.copy.root / path)
        return kept

    def _copy(self, path: str, status: os.stat_result) -> Signatures:
        source, target = f"{self.project.root}/{path}", f"{self.copy.root}/{path}"
        if stat.S_ISDIR(status.st_mode):
            os.mkdir(target)
            os.chmod(target, status.st_mode | stat.S_IRWXU)
            return Signatures(_FOLDER, _FOLDER)
        is_settled = not changed_since(status, time.time_ns() - _TICK_NS)
        if stat.S_ISFIFO(status.st_mode):
            os.mkfifo(target)
            os.chmod(target, status.st_mode)
        else:
            shutil.copy2(source, target, follow_symlinks=False)
        return Signatures(signature(status) if is_settled else _UNSETTLED, signature(os.lstat(target)))

    def _require_room(self, size: int) -> None:
        room = min(MAX_BYTES, int(shutil.disk_usage(self.copy.root).free * 0.9))
        if size > room:
            raise ToolError(
                f"Nothing was run: it needs a copy of the project, which takes {size_in_words(size)} where"
                f" {size_in_words(room)} can be had in {self.copy.root}. Free some space, or add large data folders to"
                " .gitignore, which keeps them read-only instead."
            )


def _listing(folder: Path, bytecode: bool = False) -> Iterator[tuple[str, os.stat_result]]:
    """The names and statuses in a folder. Python's bytecode is not worth copying."""
    with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
        for entry in list(os.scandir(folder)):
            if bytecode or entry.name != "__pycache__":
                with suppress(FileNotFoundError):
                    yield entry.name, entry.stat(follow_symlinks=False)


def _is_closed_folder(status: os.stat_result) -> bool:
    return stat.S_ISDIR(status.st_mode) and status.st_mode & stat.S_IRWXU != stat.S_IRWXU


def _mode_in(tree: Tree, path: str) -> int | None:
    try:
        return os.lstat(f"{tree.root}/{path}").st_mode
    except OSError:
        return None
