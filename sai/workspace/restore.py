"""Moving paths from one state to another, without ever destroying what could not be brought back."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from sai.workspace.changes import Change, State, is_folder
from sai.workspace.snapshot import Snapshot, stamped_time
from sai.workspace.tree import parents

MAX_RESCUED_BYTES = 100_000_000
"""A file too large for a snapshot is still saved, up to this size, so that it can be replaced or removed."""


class Outcome(NamedTuple):
    made: list[Change]
    conflicts: list[str]
    """Paths that were not as expected."""
    uncovered: list[str]
    """Paths whose content, old or new, is not in the store."""
    failed: dict[str, str]


def current(snapshot: Snapshot, change: Change) -> State | None:
    """What is at the change's path now. Its content is saved."""
    opaque = any(state and state.kind == "opaque" for state in (change.before, change.after))
    state, data = snapshot.look(change.path, snapshot.tree.stat(change.path), opaque)
    if state and data is not None:
        snapshot.store.keep(state.digest, data)
    return state


def restore(snapshot: Snapshot, changes: Sequence[Change]) -> Outcome:
    """Take each path that is still in its `before` state to its `after` state. Safe to repeat after a crash."""
    return _Restoration(snapshot).run(sorted(changes, key=lambda change: change.path))


class _Restoration:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.tree = snapshot.tree
        self.outcome = Outcome([], [], [], {})
        self.sources: dict[str, str] = {}
        """Where to fetch what was moved, and is not in the store."""
        self.modes: dict[str, int] = {}
        """Folders stay open to their owner until the end, and then get these."""

    def run(self, changes: list[Change]) -> Outcome:
        due = self._covered([ready for change in changes if (ready := self._due(change))])
        moved = set(self.sources.values())
        last = {folder for path in moved for folder in parents(path)}
        leaving = [change for change in reversed(due) if _must_leave(change) and change.path not in moved]
        self._remove([change for change in leaving if change.path not in last])
        for change in due:
            if change.after and change.path not in self.outcome.failed:
                try:
                    self._create(change, change.after)
                except OSError as error:
                    self.outcome.failed[change.path] = error.strerror or str(error)
        self._remove([change for change in leaving if change.path in last])
        for path, mode in sorted(self.modes.items(), reverse=True):
            with suppress(OSError):
                self.tree.set_mode(path, mode)
        left = {*self.outcome.failed, *self.outcome.conflicts}
        self.outcome.made.extend(change for change in due if change.path not in left)
        return self.outcome

    def _due(self, change: Change) -> Change | None:
        try:
            state = current(self.snapshot, change)
            if state and is_folder(state) and state.mode & 0o700 != 0o700:
                self.tree.set_mode(change.path, state.mode | 0o700)
                self.modes[change.path] = state.mode
        except OSError as error:
            self.outcome.failed[change.path] = error.strerror or str(error)
            return None
        if state == change.after:
            return None
        halfway = state is None and _must_leave(change)
        if state == change.before or halfway:
            return change.to(state, change.after)
        self.outcome.conflicts.append(change.path)
        return None

    def _covered(self, changes: list[Change]) -> list[Change]:
        leaving = {change.before: change.path for change in changes if change.before and not change.after}
        for change in changes:
            if change.after and not change.before and not self._stored(change.after) and change.after in leaving:
                self.sources[change.path] = leaving.pop(change.after)
        moves = {*self.sources, *self.sources.values()}
        covered = []
        for change in changes:
            if change.path in moves or (self._stored(change.after) and self._rescued(change)):
                covered.append(change)
            else:
                self.outcome.uncovered.append(change.path)
        return covered

    def _stored(self, state: State | None) -> bool:
        return state is None or state.kind in ("folder", "fifo") or self.snapshot.store.has(state.digest)

    def _rescued(self, change: Change) -> bool:
        if change.before and change.before.kind == "file" and not self._stored(change.before):
            with suppress(OSError):
                self.snapshot.store.keep(change.before.digest, self.tree.read(change.path, MAX_RESCUED_BYTES)[0])
        return self._stored(change.before)

    def _remove(self, changes: list[Change]) -> None:
        for change in changes:
            try:
                self.tree.remove(change.path)
                self.modes.pop(change.path, None)
            except OSError as error:
                if is_folder(change.before) and not change.after:
                    self.outcome.conflicts.append(change.path)
                else:
                    self.outcome.failed[change.path] = error.strerror or str(error)

    def _create(self, change: Change, state: State) -> None:
        path = change.path
        for folder in parents(path):
            with suppress(FileExistsError):
                self.tree.make_folder(folder)
        if path in self.sources:
            self.tree.move(self.sources[path], path)
        elif state.kind == "folder":
            if not is_folder(change.before):
                self.tree.make_folder(path)
            self.modes[path] = state.mode
        elif state.kind == "fifo":
            self.tree.make_fifo(path, state.mode)
        elif state.kind == "link":
            self.tree.link(path, change.content(state.digest) or b"")
        else:
            self.tree.write(path, change.content(state.digest) or b"", state.mode, stamped_time(state))


def _must_leave(change: Change) -> bool:
    """Whether what is there has to be removed, since a rename cannot replace it."""
    return change.before is not None and (not change.after or is_folder(change.before) != is_folder(change.after))
