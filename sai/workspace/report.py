"""What an undo or a redo came to, in words."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sai.core.folders import OUTPUT_FOLDERS, PACKAGE_FOLDERS
from sai.core.text import printable
from sai.git.head import Head
from sai.workspace.request import Role, Row
from sai.workspace.tree import name_of, parents

_MOST_NAMED_IN_A_BUILD_FOLDER = 5


class UndoReport(NamedTuple):
    """`conflicts` changed since and were left alone; `uncovered` could not be put back, or not wholly."""

    label: str = ""
    restored: Sequence[str] = ()
    conflicts: Sequence[str] = ()
    uncovered: Sequence[str] = ()
    summary: str = ""
    notes: Sequence[str] = ()

    def __bool__(self) -> bool:
        return bool(self.restored or self.conflicts or self.uncovered)

    def __str__(self) -> str:
        lines = [
            *(f"restored {path}" for path in self.restored),
            *(f"conflict: {path} has changed since, or is in use, and was left as it is" for path in self.conflicts),
            *(f"not covered: {path} could not be put back as it was" for path in self.uncovered),
            *self.notes,
        ]
        return "\n  ".join(printable(line).replace("\n", "\\n") for line in (self.summary, *lines))


class Names:
    """What to call the paths of some rows: nothing for a quiet one, and its folder for one of thousands."""

    def __init__(self, rows: Sequence[Row]) -> None:
        named = {row.path: row for row in rows if row.role}
        for folder in {folder for path in named for folder in parents(path)}.intersection(named):
            if all(state is None or state.kind != "opaque" for state in named[folder][1:3]):
                del named[folder]
        homes = {path: _home_of(path) for path, row in named.items() if row.role == Role.NAMED}
        crowds = Counter(homes.values())
        self._names = {path: path for path in named}
        for path, home in homes.items():
            if name_of(home) in PACKAGE_FOLDERS or crowds[home] > _MOST_NAMED_IN_A_BUILD_FOLDER:
                self._names[path] = home

    def of(self, paths: Iterable[str]) -> list[str]:
        """The names under which these paths are shown, each once and in order."""
        return sorted({self._names[path] for path in paths if path in self._names})


def about_head(moved_from: Head | None, left_at: Head | None, now: Head | None) -> list[str]:
    """What to say of git. The request left HEAD at `left_at`, having moved it there if `moved_from` is set."""
    if moved_from and now and now != moved_from:
        stays = f"git's HEAD stays on {now}, since undo changes only files. Before the request it was on {moved_from}."
        return [f"{stays} To take that back too: {moved_from.way_back_from(now)}" if now == left_at else stays]
    if not moved_from and left_at and now and now != left_at:
        return [f"git's HEAD has moved from {left_at} to {now} since the request, and undo leaves it there."]
    return []


def _home_of(path: str) -> str:
    homes = PACKAGE_FOLDERS | OUTPUT_FOLDERS | {".cache"}
    return next((folder for folder in parents(path) if name_of(folder) in homes), path)
