"""What the ways of running a command have in common: a folder of its own, and two sides to compare afterwards."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

from sai.core.places import cache_folder, project_key
from sai.core.view import View
from sai.workspace import system
from sai.workspace.changes import State
from sai.workspace.tree import Tree

PROJECT_LINK = "project"
MAX_IDLE_SECONDS = 7 * 86400


class Touched(NamedTuple):
    """A path that may differ. Unless `whole` is set it is a folder on both sides, and only its mode is in question."""

    path: str
    whole: bool = True
    existed: bool = False
    """The command is known to have found something there."""


class Slot:
    """A folder in sai's cache, locked while in use. The next run takes it over, with whatever it holds."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(self._lock)
            raise

    @classmethod
    def first_free(cls, root: Path, name: str) -> Slot:
        """Lock the first slot of this name that no other run is using."""
        for number in count():
            with suppress(BlockingIOError):
                slot = cls(cache_folder("views", project_key(root), f"{name}-{number}"))
                break
        with suppress(FileExistsError):
            (slot.folder / PROJECT_LINK).symlink_to(root)
        os.utime(slot.folder)
        return slot

    def release(self) -> None:
        """Let another run use the slot."""
        fcntl.flock(self._lock, fcntl.LOCK_UN)  # A forked child may share the descriptor.
        os.close(self._lock)


def remove_abandoned_slots() -> None:
    """Those of projects that are gone, or that sai has not worked in for a week."""
    for link in cache_folder("views").glob(f"*/*/{PROJECT_LINK}*"):
        with suppress(OSError):
            if not link.exists() or link.parent.stat().st_mtime < time.time() - MAX_IDLE_SECONDS:
                slot = Slot(link.parent)
                try:
                    system.remove_tree(slot.folder)
                finally:
                    slot.release()
                link.parent.parent.rmdir()


class Stage:
    """Where one command runs. `original` has the files as it found them, and `written` what it made of them."""

    in_place = False
    """It runs in the project itself, so that someone else's writes look like its own."""
    original: Tree
    written: Tree
    view: View

    def __init__(self, root: Path, slot: Slot) -> None:
        self.root = root
        self.slot = slot
        self.started = time.time_ns()

    def prepare(self) -> None:
        """Make it show the project as it is now, and set `view`."""
        raise NotImplementedError

    def resume(self) -> None:
        """Take it over as a killed sai left it."""

    def make_room(self, path: str) -> None:
        """Hide what is at `path`, and see that `written` has the folders above it."""
        raise NotImplementedError

    def touched(self) -> Iterator[Touched]:
        """Where the two sides may differ, each folder before its contents."""
        raise NotImplementedError

    def unread_before(self, path: str) -> State | None:
        """The earlier state of something that has no copy."""
        return None

    def unread_after(self, path: str, status: os.stat_result) -> State | None:
        """The state of what is at `path` in `written`, if it is something that has no copy."""
        return None

    def close(self) -> None:
        """Give back its slot."""
        self.slot.release()
