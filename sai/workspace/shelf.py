"""New folders of installed packages. They are too large for the store, so undo moves them here whole."""

import os
import shutil
import time
from collections.abc import Sequence
from pathlib import Path

from sai.workspace import store
from sai.workspace.changes import Change, digest_of, new_packages
from sai.workspace.restore import Outcome, current, restore
from sai.workspace.snapshot import Snapshot

MAX_SHELVES = 3


class Shelf:
    """`folder` belongs to one entry of the store. Both methods also restore the changes that are no such folders."""

    def __init__(self, snapshot: Snapshot, folder: Path) -> None:
        self._snapshot = snapshot
        self._folder = folder

    def take_back(self, changes: Sequence[Change]) -> Outcome:
        packages, moved = new_packages(changes), []
        found = {change: state for change in packages if (state := current(self._snapshot, change))}
        for change, state in found.items():
            if state == change.after:
                shutil.rmtree(self._place(change), ignore_errors=True)
                self._folder.mkdir(0o700, parents=True, exist_ok=True)
                shutil.move(self._snapshot.tree.root / change.path, self._place(change))
                moved.append(change)
        if moved:
            prune_shelves(self._folder.parent)
        outcome = restore(self._snapshot, [change.reversed() for change in changes if change not in packages])
        outcome.made.extend(change.reversed() for change in moved)
        outcome.conflicts.extend(change.path for change in found if change not in moved)
        return outcome

    def bring_back(self, changes: Sequence[Change]) -> Outcome:
        packages = new_packages(changes)
        outcome = restore(self._snapshot, [change for change in changes if change not in packages])
        for change in packages:
            path, state = self._snapshot.tree.root / change.path, current(self._snapshot, change)
            if state == change.after:
                continue
            if state or path.parent != path.parent.resolve():
                outcome.conflicts.append(change.path)
            elif not self._place(change).exists():
                outcome.uncovered.append(change.path)
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                shutil.move(self._place(change), path)
                outcome.made.append(change.to(None, current(self._snapshot, change)))
        return outcome

    def _place(self, change: Change) -> Path:
        return self._folder / digest_of(os.fsencode(change.path))


def prune_shelves(folder: Path) -> None:
    """Keep the latest few of the shelves in `folder`, for as long as the store keeps an entry."""
    shelves = sorted(((each.stat().st_mtime, each) for each in folder.glob("*")), reverse=True)
    for rank, (used, shelf) in enumerate(shelves):
        if rank >= MAX_SHELVES or used < time.time() - store.MAX_AGE:
            shutil.rmtree(shelf, ignore_errors=True)
