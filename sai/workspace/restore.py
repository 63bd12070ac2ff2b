"""Taking paths of the project from one state to another, without destroying anything that could not come back."""

import stat
import time
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from sai.workspace import system
from sai.workspace.changes import Change, State, is_folder, is_opaque
from sai.workspace.drafts import Drafts, draft_of
from sai.workspace.shelf import Shelf
from sai.workspace.states import stamped_time, state_for, with_inode
from sai.workspace.tree import Tree, parents

_TRIES_WHILE_OPEN = 3


class Outcome(NamedTuple):
    """What was changed, and what was not, by reason."""

    made: list[Change]
    conflicts: list[str]
    """Paths that someone else has changed, or holds open to write."""
    uncovered: list[str]
    """Paths whose wanted content is nowhere to be had."""
    failed: dict[str, str]

    def extend(self, other: Outcome) -> None:
        """Add another outcome to this one."""
        self.made.extend(other.made)
        self.conflicts.extend(other.conflicts)
        self.uncovered.extend(other.uncovered)
        self.failed.update(other.failed)


class Keeping(NamedTuple):
    """Where new versions come from, and where the old ones go."""

    is_stored: Callable[[str], bool]
    """Whether the store has the content with this digest. All else that is replaced goes to the shelf."""
    shelf: Shelf
    view: Tree | None = None
    disposable: Container[str] = ()
    """Paths whose old version need not be kept."""


def restore(tree: Tree, changes: Sequence[Change], keeping: Keeping) -> Outcome:
    """Take each path that is still in its `before` state to its `after` state. Safe to repeat after a crash."""
    return _Restoration(tree, keeping).run(sorted(changes, key=lambda change: change.path))


def clear_drafts(tree: Tree, changes: Sequence[Change], keeping: Keeping) -> None:
    """After a crash, a draft may be the only copy of either version. Those go to the shelf, and the others away."""
    drafts = Drafts(tree)
    for change in changes:
        state = state_for(change, tree, draft_of(change.path))
        if state and state in (change.before, change.after) and not _is_at_hand(state, keeping):
            keeping.shelf.put(drafts.location(change.path), change.path, state)
            keeping.shelf.sync()
        drafts.discard(change.path)


class _Restoration:
    def __init__(self, tree: Tree, keeping: Keeping) -> None:
        self.tree = tree
        self.drafts = Drafts(tree)
        self.keeping = keeping
        self.outcome = Outcome([], [], [], {})
        self.left: set[str] = set()
        self.sources: dict[str, str] = {}
        """For each opaque thing that only moves, where it is now."""
        self.modes: dict[str, int] = {}
        """Folders stay open to their owner until the end, and then get these."""
        self.arrived: dict[str, State | None] = {}

    def run(self, changes: list[Change]) -> Outcome:
        due = self._obtainable([ready for change in changes if (ready := self._if_due(change))])
        moved = set(self.sources.values())
        emptied_last = {folder for path in moved for folder in parents(path)}
        leaving = [change for change in reversed(due) if _must_leave(change) and change.path not in moved]
        folders = [change for change in leaving if is_folder(change.before)]
        self._put_away([change for change in leaving if not is_folder(change.before) and self._withdraw(change)])
        self._remove_folders([change for change in folders if change.path not in emptied_last])

        drafted = [change for change in due if change.path not in self.left and self._prepare(change)]
        system.sync([self.drafts.location(change.path) for change in drafted], self.tree.root)
        self._put_away([change for change in drafted if self._swap_in(change)])
        self._remove_folders([change for change in folders if change.path in emptied_last])

        for path, mode in sorted(self.modes.items(), reverse=True):
            with suppress(OSError):
                self.tree.set_mode(path, mode)
        system.sync({(self.tree.root / change.path).parent for change in due}, self.tree.root)
        for change in due:
            if change.path not in self.left:
                self.outcome.made.append(change.to(change.before, self.arrived.get(change.path, change.after)))
        return self.outcome

    def _if_due(self, change: Change) -> Change | None:
        with self._attempt(change):
            for folder in parents(change.path)[-1:]:
                self._open_up(folder)
            state = state_for(change, self.tree)
            if is_folder(state):
                self._open_up(change.path)
            if state == change.after:
                return None
            was_cut_short = state is None and _must_leave(change)
            if was_cut_short or (state == change.before and not self._is_in_use(change.path, state)):
                return change.to(state, change.after)
            self._conflict(change)
        return None

    def _obtainable(self, changes: list[Change]) -> list[Change]:
        leaving = {change.before: change.path for change in changes if is_opaque(change.before) and not change.after}
        obtainable = []
        for change in changes:
            if change.after in leaving and not change.before:
                self.sources[change.path] = leaving.pop(change.after)
            if change.path in self.sources or not change.after or self._can_get(change, change.after):
                obtainable.append(change)
            else:
                self.outcome.uncovered.append(change.path)
        return obtainable

    def _can_get(self, change: Change, state: State) -> bool:
        if _is_at_hand(state, self.keeping):
            return True
        if view := self.keeping.view:
            # A view has only a stand-in for what was too large to copy.
            return state.kind != "opaque" or state_for(change, view) == state
        return self.keeping.shelf.holds(change.path, state)

    def _withdraw(self, change: Change) -> bool:
        """Whether the old version is now the draft."""
        with self._attempt(change):
            self.drafts.withdraw(change.path)
            if self._displaced_is_as_expected(change):
                return True
            self.drafts.place(change.path)
            self._conflict(change)
        return False

    def _prepare(self, change: Change) -> bool:
        """Make a folder, move what only moves, or write a draft. Returns whether there is a draft."""
        path, state = change.path, change.after
        if state is None:
            return False
        with self._attempt(change):
            self.tree.make_parents(path)
            if path in self.sources:
                self.tree.move(self.sources[path], path)
                return False
            if state.kind == "folder":
                self.tree.make_parents(f"{path}/")
                self.modes[path] = state.mode
                return False
            self._write_draft(change, state)
            return True
        if path in self.sources:
            self.left.add(self.sources[path])
        with suppress(OSError):
            self.drafts.discard(path)
        return False

    def _write_draft(self, change: Change, state: State) -> None:
        path, view = change.path, self.keeping.view
        self.drafts.discard(path)
        if state.kind == "fifo":
            self.drafts.write_fifo(path, state.mode)
        elif view and state.kind == "file" and change.before:
            # Moving it spares a write and a deletion, which count when a command changes thousands of files.
            self.drafts.fetch(path, view.root / path)
            self.drafts.inherit(path, state.mode, self.drafts.location(path).stat().st_mtime_ns)
        elif not _is_at_hand(state, self.keeping):
            self.drafts.fetch(path, view.root / path if view else self.keeping.shelf.place_of(path, state))
        elif state.kind == "link":
            self.drafts.write_link(path, change.content(state.digest) or b"")
        else:
            # A command's build output is only fresh while its sources keep the times that they had.
            written = view.stat(path) if view else None
            mtime = written.st_mtime_ns if written else stamped_time(state)
            self.drafts.write_file(path, change.content(state.digest) or b"", state.mode, mtime)
        # Another disk gives it another inode, and may keep coarser times, or no modes.
        status = self.tree.stat(draft_of(path))
        has_other_mode = state.kind == "file" and status and stat.S_IMODE(status.st_mode) != state.mode
        if state.kind == "opaque" and status:
            self.arrived[path] = with_inode(state, status)
        elif stamped_time(state) or has_other_mode:
            self.arrived[path] = state_for(change, self.tree, draft_of(path))

    def _swap_in(self, change: Change) -> bool:
        """Put the draft in place. Returns whether the draft now holds the old version."""
        with self._attempt(change):
            if change.before is None or _must_leave(change):
                with suppress(FileExistsError):
                    self.drafts.place(change.path)
                    return False
            else:
                with suppress(FileNotFoundError):
                    self.drafts.exchange(change.path)
                    if self._displaced_is_as_expected(change):
                        return True
                    self.drafts.exchange(change.path)
            self._conflict(change)
        with suppress(OSError):
            clear_drafts(self.tree, [change], self.keeping)
        return False

    def _displaced_is_as_expected(self, change: Change) -> bool:
        """It was, a moment ago. Only now that it has lost its name can nobody else start to write to it."""
        draft = draft_of(change.path)
        return not self._is_in_use(draft, change.before) and state_for(change, self.tree, draft) == change.before

    def _put_away(self, changes: list[Change]) -> None:
        """Their drafts hold the old versions. One that cannot be kept goes back to its place."""
        for change in changes:
            assert change.before
            if _is_at_hand(change.before, self.keeping) or change.path in self.keeping.disposable:
                continue
            try:
                self.keeping.shelf.put(self.drafts.location(change.path), change.path, change.before)
            except OSError as error:
                self._fail(change, f"its old version cannot be kept for undo ({error.strerror or error})")
                (self.drafts.place if _must_leave(change) else self.drafts.exchange)(change.path)
        self.keeping.shelf.sync()
        clear_drafts(self.tree, [change for change in changes if change.path in self.left], self.keeping)
        for change in changes:
            self.drafts.discard(change.path)

    def _remove_folders(self, changes: list[Change]) -> None:
        for change in changes:
            try:
                self.tree.remove_folder(change.path)
                self.modes.pop(change.path, None)
            except OSError:
                self._conflict(change)

    def _open_up(self, folder: str) -> None:
        status = self.tree.stat(folder)
        if status and stat.S_ISDIR(status.st_mode) and status.st_mode & 0o700 != 0o700:
            self.tree.set_mode(folder, status.st_mode | 0o700)
            self.modes[folder] = status.st_mode & 0o7777

    def _is_in_use(self, path: str, state: State | None) -> bool:
        """A program that has a file open, as a server has its database, would go on writing to the replaced one."""
        if state is None or state.kind != "file":
            return False
        with self.tree.beside(path) as (folder, name):
            for _ in range(_TRIES_WHILE_OPEN):
                if not system.is_open_for_writing(folder, name):
                    return False
                time.sleep(0.01)  # A child that sai is starting holds sai's own files for a moment.
        return True

    @contextmanager
    def _attempt(self, change: Change) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._fail(change, error.strerror or str(error))

    def _conflict(self, change: Change) -> None:
        self.outcome.conflicts.append(change.path)
        self.left.add(change.path)

    def _fail(self, change: Change, reason: str) -> None:
        self.outcome.failed[change.path] = reason
        self.left.add(change.path)


def _is_at_hand(state: State, keeping: Keeping) -> bool:
    """Whether this state can be made again without the thing itself."""
    return state.kind in ("folder", "fifo") or keeping.is_stored(state.digest)


def _must_leave(change: Change) -> bool:
    """Whether what is there has to go first, since only files and links can change places with a draft."""
    if change.before is None or (is_folder(change.before) and is_folder(change.after)):
        return False
    return change.after is None or any(state.kind in ("folder", "opaque") for state in (change.before, change.after))
