"""The two ways that do without overlays. Both rest on a mirror of the project."""

import os
import re
import shutil
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, override

from sai.core.folders import VENVS
from sai.core.paths import inside, small_file
from sai.core.policy import READ_ONLY_NAMES, Policy
from sai.core.view import View
from sai.workspace import system
from sai.workspace.changes import State
from sai.workspace.ignore import Ignore
from sai.workspace.kinds import Kinds
from sai.workspace.mirror import Mirror
from sai.workspace.stage import Slot, Stage, Touched
from sai.workspace.states import opaque_state, signature
from sai.workspace.tree import name_of, parents

MAX_COPIED_BYTES = 200_000_000
MAX_COPIED_FILES = 20_000
"""A file, or a folder that git ignores, gets no copy if it is larger than these."""


class Needs(NamedTuple):
    """What one run asks of its copy."""

    mounted: bool
    """The sandbox can show it at the project's path, and the real thing wherever there is no copy."""
    packages: bool = False
    """Installed packages may change, so they are copied too."""
    other_files: bool = False
    """It will show files that the project does not have, so nothing that it builds may reach the project."""


class _Mirrored(Stage):
    def __init__(self, policy: Policy, slot: Slot, needs: Needs, is_private: Callable[[str], bool]) -> None:
        super().__init__(policy.root, slot)
        self.mirror = Mirror(policy.root, slot.folder)
        self.policy = policy
        self.needs = needs
        self._is_private = is_private
        self._ignore = Ignore(self.mirror.project)
        self._kinds = Kinds(policy, self._ignore)

    @override
    def resume(self) -> None:
        self.mirror.survey(self._leaves_out)

    @override
    def unread_before(self, path: str) -> State | None:
        status = self.mirror.left_out.get(path)
        return status and opaque_state(path, status)

    def _leaves_out(self, path: str, status: os.stat_result) -> bool:
        if name_of(path).lower() in READ_ONLY_NAMES or self._is_private(path):
            return True
        if not stat.S_ISDIR(status.st_mode):
            is_special = not (stat.S_ISREG(status.st_mode) or stat.S_ISFIFO(status.st_mode))
            is_large = status.st_size > MAX_COPIED_BYTES
            return is_special or ((is_large or self._is_secret(path)) and not self._is_among_packages(path))
        if status.st_mode & 0o500 != 0o500:
            return True
        if self._is_among_packages(path):
            return False
        if self.policy.holds_packages(path):
            return not self.needs.packages
        if self._kinds.of_folder(path.rpartition("/")[0]) != "source":
            return False  # It was measured with the folder around it.
        is_source = self._kinds.of_folder(path) == "source" and not self._ignore.matches(f"{path}/")
        return not is_source and _is_large(self.root / path)

    def _is_secret(self, path: str) -> bool:
        return self.policy.is_secret(path)

    def _is_among_packages(self, path: str) -> bool:
        return self._kinds.of_folder(path.rpartition("/")[0]) == "packages"

    def _is_built(self, path: str) -> bool:
        """A build must be able to write to its folder, however large that is."""
        return stat.S_ISDIR(self.mirror.left_out[path].st_mode) and self._kinds.of_folder(path) in ("cache", "output")

    def _absolute(self, paths: list[str]) -> list[str]:
        return [f"{self.root}/{path}" for path in paths]


class Clone(_Mirrored):
    """The command runs in the mirror. What has no copy there is the real thing, mounted read-only or linked to."""

    def __init__(self, policy: Policy, slot: Slot, needs: Needs, is_private: Callable[[str], bool]) -> None:
        super().__init__(policy, slot, needs, is_private)
        self.original = self.mirror.project
        self.written = self.mirror.copy
        self._stand_ins: dict[int, str] = {}
        """By inode, the path that each stands for."""

    @override
    def prepare(self) -> None:
        self.started = time.time_ns()
        self.mirror.update(self._leaves_out)
        read_only, writable = list[str](), list[str]()
        for path in self.mirror.left_out:
            if self._is_built(path) and self.needs.other_files:
                (self.written.root / path).mkdir()
                continue
            self._stand_in_for(path)
            (writable if self._is_built(path) else read_only).append(path)
        self.mirror.close_folders()
        folder = str(self.written.root)
        self.view = View(folder, folder, read_only=self._absolute(read_only), writable=self._absolute(writable))
        if not self.needs.mounted:
            python_path = [folder + inner for inner in _editable_folders(self.root)]
            self.view = self.view._replace(stands_apart=True, python_path=python_path)

    @override
    def resume(self) -> None:
        super().resume()
        self._stand_ins = {status.st_ino: path for path in self.mirror.left_out if (status := self.written.stat(path))}

    @override
    def make_room(self, path: str) -> None:
        for folder in parents(path):
            place = self.written.root / folder
            if place.is_symlink() or not place.is_dir():
                place.unlink(missing_ok=True)
                place.mkdir()
            place.chmod(place.stat().st_mode | stat.S_IRWXU)
        system.remove_tree(self.written.root / path)
        real = f"{self.root}/{path}"
        self.view = self.view._replace(read_only=[each for each in self.view.read_only if each != real])

    @override
    def touched(self) -> Iterator[Touched]:
        return self.mirror.touched(self.written, lambda path, status: self._stand_ins.get(status.st_ino) == path)

    @override
    def unread_after(self, path: str, status: os.stat_result) -> State | None:
        origin = self._stand_ins.get(status.st_ino)
        return self.unread_before(origin) if origin else None

    def _stand_in_for(self, path: str) -> None:
        real, place = self.root / path, self.written.root / path
        if not self.needs.mounted:
            _link(real, place)
        elif stat.S_ISDIR(self.mirror.left_out[path].st_mode):
            place.mkdir()
        else:
            place.touch()
        self._stand_ins[place.lstat().st_ino] = path


class InPlace(_Mirrored):
    """For where no view can have the project's path. The mirror holds the files as the command found them."""

    in_place = True

    def __init__(self, policy: Policy, slot: Slot, needs: Needs, is_private: Callable[[str], bool]) -> None:
        super().__init__(policy, slot, needs, is_private)
        self.original = self.mirror.copy
        self.written = self.mirror.project
        self._secrets: list[str] = []

    @override
    def prepare(self) -> None:
        self.mirror.update(self._leaves_out)
        for path, status in self.mirror.left_out.items():
            # An empty stand-in, so that it is met when the folder around it is compared.
            (Path.mkdir if stat.S_ISDIR(status.st_mode) else Path.touch)(self.original.root / path)
        self.mirror.close_folders()
        unkept = [path for path in self.mirror.left_out if not self._is_built(path)]
        self.view = View(str(self.root), str(self.root), (), self._absolute(unkept))
        self.started = time.time_ns()

    @override
    def touched(self) -> Iterator[Touched]:
        return self.mirror.touched(self.written, self._is_as_left)

    @override
    def unread_before(self, path: str) -> State | None:
        state, now = super().unread_before(path), self.written.stat(path)
        if state and now and not self._is_as_left(path, now):
            # No sandbox kept it read-only. Undo finds this version nowhere, and so names it.
            return state._replace(digest="as it was before the command")
        return state

    @override
    def unread_after(self, path: str, status: os.stat_result) -> State | None:
        known = self.mirror.left_out.items()
        has_moved = any(each.st_ino == status.st_ino and name_of(origin) == name_of(path) for origin, each in known)
        if has_moved or path in self.mirror.left_out:
            return opaque_state(path, status)
        return None

    @override
    def close(self) -> None:
        for path in self._secrets:
            (self.original.root / path).unlink(missing_ok=True)
        super().close()

    @override
    def _is_secret(self, path: str) -> bool:
        """With no sandbox a command can overwrite one, so it has a copy for as long as the command runs."""
        if self.policy.is_secret(path):
            self._secrets.append(path)
        return False

    def _is_as_left(self, path: str, status: os.stat_result) -> bool:
        earlier = self.mirror.left_out.get(path)
        if earlier is None:
            return self._is_private(path)
        is_expected = self._is_built(path) or self.policy.is_read_only(path) or self._is_private(path)
        return is_expected or signature(earlier) == signature(status)


def _is_large(folder: Path) -> bool:
    size = files = 0
    for parent, _, names in os.walk(folder):
        files += len(names)
        for name in names:
            with suppress(OSError):  # A build may have deleted it, or its folder may be closed.
                size += os.lstat(f"{parent}/{name}").st_size
        if size > MAX_COPIED_BYTES or files > MAX_COPIED_FILES:
            return True
    return False


def _link(real: Path, place: Path) -> None:
    """A node_modules is linked package by package, so that the links to a workspace's members stay in the clone."""
    if not real.is_dir() or not (real.name == "node_modules" or real.name.startswith("@")):
        place.symlink_to(real)
        return
    place.mkdir()
    for package in real.iterdir():
        if package.is_symlink():
            shutil.copy2(package, place / package.name, follow_symlinks=False)
        else:
            _link(package, place / package.name)


def _editable_folders(root: Path) -> list[str]:
    """Where in the project editable installs send Python, each as `/src`, or empty for the project itself."""
    pythons = filter(None, map(shutil.which, ("python3", "python")))
    prefixes = {*(root / name for name in VENVS), *(Path(python).parent.parent for python in pythons)}
    folders = []
    for packages in (found for prefix in prefixes for found in prefix.glob("lib/python*/site-packages")):
        for file in packages.glob("*.pth"):
            folders += os.fsdecode(small_file(file)).splitlines()
        for file in packages.glob("__editable__*finder.py"):
            # setuptools writes: MAPPING: dict[str, str] = {'shop': '/home/me/shop/src/shop'}
            mapping = re.search(r"(?m)^MAPPING.*", os.fsdecode(small_file(file)))
            folders += map(os.path.dirname, re.findall(r"'(/[^']+)'", mapping[0]) if mapping else ())
    return sorted({folder.removeprefix(str(root)) for folder in folders if inside(folder, str(root))})
