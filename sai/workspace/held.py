"""Changes that are held back from the project until their attempt has passed the check."""

import os
import time
from collections.abc import Iterable
from contextlib import suppress

from sai.workspace.changes import Change, State, is_folder
from sai.workspace.states import stamped_time, state_for
from sai.workspace.tree import Tree

MAX_FILE_BYTES = 50_000_000
MAX_BYTES = 500_000_000


class Held:
    """Each is the net change of one path from the project's version, with its content in memory."""

    def __init__(self, project: Tree) -> None:
        self.project = project
        self.sources: dict[str, Change] = {}
        """What the user would review, and the folders that came or went with it."""
        self.outputs: dict[str, Change] = {}
        """What commands built. Later commands see it, and the check does not."""
        self._times: dict[str, int] = {}

    @property
    def files(self) -> dict[str, Change]:
        """The sources that are not mere folders."""
        return {path: change for path, change in self.sources.items() if not change.is_structural}

    @property
    def everything(self) -> list[Change]:
        """The sources and the outputs."""
        return [*self.sources.values(), *self.outputs.values()]

    def find(self, path: str) -> Change | None:
        """The change to this path, if there is one."""
        return self.sources.get(path) or self.outputs.get(path)

    def edit(self, change: Change) -> None:
        """Add a file tool's change."""
        path, earlier = change.path, self.find(change.path)
        self._drop(path)
        net = earlier.followed_by(change) if earlier else change
        if net.before != net.after:
            self.sources[path], self._times[path] = net, time.time_ns()

    def take_from(self, view: Tree, sources: Iterable[Change], outputs: Iterable[Change]) -> list[str]:
        """Hold all by which a command's view differs from the project. Returns the paths too large to hold."""
        room, too_large = MAX_BYTES, []
        self.sources, self.outputs = {}, {}
        for changes, kept in ((sources, self.sources), (outputs, self.outputs)):
            for change in filter(_can_be_shown, changes):
                status = view.stat(change.path) if change.after else None
                size = status.st_size if status else 0
                if size > min(room, MAX_FILE_BYTES):
                    too_large.append(change.path)
                    continue
                room -= size
                kept[change.path] = _in_memory(change, view)
                self._times[change.path] = status.st_mtime_ns if status else 0
        return too_large

    def set_times(self, view: Tree, paths: Iterable[str]) -> None:
        """Give these files in a view the times at which they were written, by which a build tells what is fresh."""
        for path in paths:
            change = self.find(path)
            if change and change.after and change.after.kind == "file":
                mtime = stamped_time(change.after) or self._times[path]
                os.utime(view.root / path, ns=(mtime, mtime))

    def drop_clashes(self) -> list[str]:
        """Give up each change to a path that someone else has changed since. Returns the sources among them."""
        dropped = []
        # The innermost go first, since a folder cannot be deleted once anything in it has to stay.
        for change in sorted(self.everything, key=lambda change: change.path, reverse=True):
            if self._clashes(change):
                dropped += [change.path] if change.path in self.sources and not change.is_structural else []
                self._drop(change.path)
        return sorted(dropped)

    def _clashes(self, change: Change) -> bool:
        if state_for(change, self.project) != change.before:
            return True
        if not is_folder(change.before):
            return False
        with suppress(OSError):
            names = set(os.listdir(self.project.root / change.path)) - {"__pycache__"}
            return not all(self.find(f"{change.path}/{name}") for name in names)
        return True

    def _drop(self, path: str) -> None:
        self.sources.pop(path, None)
        self.outputs.pop(path, None)


def _can_be_shown(change: Change) -> bool:
    """A view can be given files, links and folders, but not a folder's new mode."""
    kinds = [state.kind for state in change.states]
    return set(kinds) <= {"file", "link", "folder"} and kinds != ["folder", "folder"]


def _in_memory(change: Change, view: Tree) -> Change:
    """The same change, which can still be read once its view is gone."""
    contents = {state.digest: change.content(state.digest) for state in change.states if not is_folder(state)}
    after: State | None = change.after
    if after and stamped_time(after):
        with suppress(OSError):
            contents[after.digest] = view.read(change.path, MAX_FILE_BYTES)[0]
    return Change(change.path, change.before, after, contents.get, change.secret)
