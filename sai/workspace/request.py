"""The changes of one request."""

import os
from enum import IntEnum
from typing import NamedTuple

from sai.core.text import one_line
from sai.workspace.changes import State, is_opaque
from sai.workspace.held import Held
from sai.workspace.tree import parents


class Role(IntEnum):
    """How much a change matters to the user. Undo takes back all of them. The numbers are stored."""

    QUIET = 0
    """New build output and the like. Nothing names it."""
    REVIEWED = 1
    """It passed the gate, and is among the changed files."""
    NAMED = 2
    """An install, or build output that replaced something. Only undo names it."""
    PRESUMED = 3
    """Like REVIEWED, but it happened while a command ran in place, so it may be someone else's."""

    @property
    def is_work(self) -> bool:
        """Whether the change counts as the request's work, for diffs and the verdict."""
        return self in (Role.REVIEWED, Role.PRESUMED)


class Row(NamedTuple):
    """The net change of one path. It is `partial` if someone else wrote the file between two of its changes."""

    path: str
    before: State | None
    after: State | None
    role: Role = Role.REVIEWED
    partial: bool = False

    def after_earlier(self, earlier: Row | None) -> Row:
        """The net change, when this one follows another."""
        if earlier is None:
            return self
        role = max(self.role, earlier.role, key=lambda each: (each.is_work, each))
        if earlier.after == self.before:
            return Row(self.path, earlier.before, self.after, role, earlier.partial)
        partial = earlier.partial or earlier.before not in (earlier.after, self.before)
        return Row(self.path, self.before, self.after, role, role.is_work and partial)


class Request:
    """`rows` holds one entry for each path that it has changed. `label` is what undo calls it."""

    def __init__(self, label: str) -> None:
        self.id = os.urandom(8).hex()
        self.label = one_line(label, 80)
        self.rows: dict[str, Row] = {}
        """From before the request to now, for each path that it touched: folders and build output too."""
        self.moved_head = False
        self.held: Held | None = None
        """While an attempt runs: its changes, which are not yet in the project or among `rows`."""

    def is_idle(self) -> bool:
        """Whether undo would find nothing to name."""
        return not self.moved_head and not any(row.role and row.before != row.after for row in self.rows.values())

    def originals(self) -> set[State | None]:
        """What its paths held before it began."""
        return {row.before for row in self.rows.values()}

    def created_folder_around(self, path: str) -> bool:
        """Whether the path is inside a folder of packages that undo will take away whole."""
        around = [self.rows[folder] for folder in parents(path) if folder in self.rows]
        return any(is_opaque(row.after) and row.role == Role.NAMED for row in around)
