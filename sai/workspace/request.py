"""The changes of one request, and what undoing one came to."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from sai.core.text import one_line, printable
from sai.workspace.changes import Change
from sai.workspace.ignore import Ignore


class Request:
    def __init__(self, label: str) -> None:
        self.id = os.urandom(8).hex()
        self.label = one_line(label, 80)
        self.net: dict[str, Change] = {}
        """From before the request to now, for each path that it touched: folders and build output too."""
        self.shown: set[str] = set()
        self.partial: set[str] = set()
        """Paths that someone else wrote between two of its changes. Their `before` is that person's version."""
        self.swapped: set[str] = set()
        self.ignore: Ignore | None = None
        self.commands = 0

    def changes(self) -> list[Change]:
        net = self.net.copy()  # a thread may be adding to it
        return [net[path] for path in sorted(net) if path in self.shown and net[path].before != net[path].after]


class Watched:
    """`changes` is filled in when the `watch` ends."""

    def __init__(self) -> None:
        self.changes: list[Change] = []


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
