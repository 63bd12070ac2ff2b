"""The changes of one request, and what undoing one came to."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from sai.core.text import one_line, printable
from sai.workspace.changes import Change, State
from sai.workspace.ignore import Ignore
from sai.workspace.tree import parents


class Row(NamedTuple):
    """The net change of one path. It is `partial` if someone else wrote the file between two of its changes."""

    path: str
    before: State | None
    after: State | None
    shown: bool = True
    partial: bool = False


class Request:
    def __init__(self, label: str) -> None:
        self.id = os.urandom(8).hex()
        self.label = one_line(label, 80)
        self.net: dict[str, Change] = {}
        """From before the request to now, for each path that it touched: folders and build output too."""
        self.shown: set[str] = set()
        """The paths among those that are more than caches and build output."""
        self.partial: set[str] = set()
        """Paths that someone else wrote between two of its changes. Their `before` is that person's version."""
        self.swapped: set[str] = set()
        self.ignore: Ignore | None = None
        self.commands = 0
        self.ended = False

    def row_for(self, change: Change, shown: bool) -> Row:
        """The path's net change, once this one is added."""
        path, earlier = change.path, self.net.get(change.path)
        shown, partial = shown or path in self.shown, path in self.partial
        if earlier and earlier.after == change.before:
            return Row(path, earlier.before, change.after, shown, partial)
        partial |= earlier is not None and earlier.before not in (earlier.after, change.before)
        return Row(path, change.before, change.after, shown, shown and partial)

    def changes(self) -> list[Change]:
        return [change for change in self._differences() if not change.is_structural]

    def with_folders(self, changes: Sequence[Change]) -> list[Change]:
        """`changes`, and the folders that came or went with them."""
        paths = {change.path for change in changes}
        holders = {folder for path in paths for folder in parents(path)}
        batches = {id(change.batch): change.batch for change in changes}.values()
        others = [each for batch in batches for each in batch or self.net.values() if each.path not in paths]
        whole = all(batches) and all(each.is_structural or each.path not in self.shown for each in others)
        whole = whole and not all(change.is_structural for change in changes)
        folders = {each.path: each for each in others if each.is_structural and (whole or each.path in holders)}
        return [*changes, *folders.values()]

    def is_idle(self) -> bool:
        return not self._differences()

    def _differences(self) -> list[Change]:
        touched = (self.net[path] for path in sorted(self.shown.intersection(self.net)))
        return [change for change in touched if change.before != change.after]


class Watched:
    """Filled in when the `watch` ends."""

    def __init__(self) -> None:
        self.everything: list[Change] = []

    @property
    def changes(self) -> list[Change]:
        """What is worth a review: all but the coming and going of folders."""
        return [change for change in self.everything if not change.is_structural]


class UndoReport(NamedTuple):
    """`conflicts` changed since and were left alone; `uncovered` could not be put back, or not wholly."""

    label: str = ""
    restored: Sequence[str] = ()
    conflicts: Sequence[str] = ()
    uncovered: Sequence[str] = ()
    summary: str = ""

    def __bool__(self) -> bool:
        return bool(self.restored or self.conflicts or self.uncovered)

    def __str__(self) -> str:
        lines = [
            *(f"restored {path}" for path in self.restored),
            *(f"conflict: {path} has changed since, and was left as it is" for path in self.conflicts),
            *(f"not covered: {path} could not be put back as it was" for path in self.uncovered),
        ]
        return "\n  ".join(printable(line).replace("\n", "\\n") for line in (self.summary, *lines))
