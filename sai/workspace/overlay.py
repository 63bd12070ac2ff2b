"""A view that costs nothing to make: an overlay mount, whose upper folder takes all that the command writes."""

import os
import shutil
import stat
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import override

from sai.core.text import one_line
from sai.core.view import View
from sai.workspace import system
from sai.workspace.stage import PROJECT_LINK, Slot, Stage, Touched
from sai.workspace.tree import Tree, parents

_PARTS = ("upper", "work", "merged")
# The names are relative, since a comma or a colon in a path would split the options.
# Without `volatile`, unmounting would sync the whole disk.
_OPTIONS = f"userxattr,volatile,lowerdir={PROJECT_LINK},upperdir=upper,workdir=work"
_SCRIPT = f'cd "$1" && "$2" -nci -t overlay -o {_OPTIONS} overlay merged && shift 2 && exec "$@"'


class Overlay(Stage):
    """bubblewrap mounts overlays only from version 0.10, so util-linux does it, in a user namespace around it."""

    def __init__(self, root: Path, slot: Slot) -> None:
        super().__init__(root, slot)
        self.original = Tree(root)
        self.written = Tree(slot.folder / "upper")

    @override
    def prepare(self) -> None:
        self._clear()
        for name in _PARTS:
            (self.slot.folder / name).mkdir()
        shutil.copymode(self.root, self.written.root)
        unshare, mount = (shutil.which(name, path=os.defpath) or f"/bin/{name}" for name in ("unshare", "mount"))
        command = [unshare, "-Urm", "/bin/sh", "-c", _SCRIPT, "sh", str(self.slot.folder), mount]
        self.view = View(str(self.slot.folder / "merged"), str(self.written.root), command)
        self.started = time.time_ns()

    @override
    def make_room(self, path: str) -> None:
        for folder in parents(path):
            status = self.written.stat(folder)
            if not (status and stat.S_ISDIR(status.st_mode)):
                (self.written.root / folder).unlink(missing_ok=True)
                (self.written.root / folder).mkdir()
        system.remove_tree(self.written.root / path)
        if self.original.stat(path):
            os.mknod(self.written.root / path, stat.S_IFCHR, 0)

    @override
    def touched(self) -> Iterator[Touched]:
        copied_up, may_have_renamed = [], False
        folders = [""]
        for folder in folders:
            for entry in list(os.scandir(self.written.root / folder)):
                path = folder + entry.name
                if entry.is_dir(follow_symlinks=False) and self._is_merged(path):
                    yield Touched(path, whole=False)
                    folders.append(f"{path}/")
                elif _attribute(entry.path, "origin") is not None and entry.stat(follow_symlinks=False).st_nlink == 1:
                    copied_up.append(path)
                else:
                    may_have_renamed |= self.original.stat(path) is not None
                    yield Touched(path)
        # These came from the project, but from the same path only if nothing was moved or deleted there.
        for path in copied_up:
            yield Touched(path, existed=not may_have_renamed)

    @override
    def close(self) -> None:
        with suppress(OSError):
            self._clear()
        super().close()

    def problem(self) -> str:
        """Why this machine cannot lay an overlay over this project; empty if it can."""
        status = self.root.stat()
        if (status.st_uid, status.st_gid) != (os.getuid(), os.getgid()):
            return "the project belongs to another user or group"
        try:
            self.prepare()
            # Without these attributes, a folder that was deleted and made again would look untouched.
            if sys.platform == "linux":
                os.setxattr(self.slot.folder / "work", "user.sai", b"")
            trial = subprocess.run([*self.view.mount, "test", "-w", "merged"], env={}, capture_output=True, text=True)
        except OSError as error:
            return one_line(str(error))
        return one_line(trial.stderr.partition("\n")[0] or "the mount is read-only") if trial.returncode else ""

    def _is_merged(self, path: str) -> bool:
        """Whether the project's own folder shows through this one."""
        below, upper = self.original.stat(path), self.written.root / path
        if not (below and stat.S_ISDIR(below.st_mode)):
            return False
        mode = upper.stat().st_mode
        upper.chmod(mode | stat.S_IRUSR)  # Attributes cannot be read on a closed folder.
        is_opaque = _attribute(str(upper), "opaque") == b"y"
        upper.chmod(mode)
        return not is_opaque

    def _clear(self) -> None:
        for name in _PARTS:
            system.remove_tree(self.slot.folder / name)


def _attribute(path: str, name: str) -> bytes | None:
    if sys.platform == "linux":
        with suppress(OSError):
            return os.getxattr(path, f"user.overlay.{name}", follow_symlinks=False)
    return None
