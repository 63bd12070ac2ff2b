"""What undo keeps without reading it: large files, build output and whole folders of packages."""

import os
from pathlib import Path

from sai.workspace import system
from sai.workspace.changes import State, digest_of

SHELVES = "shelves"


class Shelf:
    """The shelf of one entry of the history, in the state folder `store`."""

    def __init__(self, store: Path, entry_id: str) -> None:
        self.folder = store / SHELVES / entry_id
        self.added_bytes = 0
        self._copies: list[Path] = []

    def place_of(self, path: str, state: State) -> Path:
        """Where this version of a path is kept. An opaque thing is the same one wherever it has moved."""
        key = state.digest if state.kind == "opaque" else f"{path}\0{state.digest}"
        return self.folder / digest_of(os.fsencode(key))

    def holds(self, path: str, state: State) -> bool:
        """Whether this version of the path is on the shelf."""
        return os.path.lexists(self.place_of(path, state))

    def put(self, source: Path, path: str, state: State) -> None:
        """Move `source` here. From another disk it is copied, and must stay until `sync` has returned."""
        place = self.place_of(path, state)
        self.folder.mkdir(parents=True, exist_ok=True)
        system.remove_tree(place)
        try:
            os.rename(source, place)
        except OSError as error:
            if error.errno not in system.NOT_RENAMEABLE:
                raise
            self._copy(source, place)
        self.added_bytes += system.size_of(place)

    def sync(self) -> None:
        """Wait until what was shelved is safely on disk."""
        copied = [*self._copies, *(inner for copy in self._copies if copy.is_dir() for inner in copy.rglob("*"))]
        if copied or self.added_bytes:
            system.sync([*copied, self.folder, self.folder.parent], self.folder)
        self._copies.clear()

    def _copy(self, source: Path, place: Path) -> None:
        """Under another name at first, so that half a copy is never taken for the whole."""
        unfinished = place.with_suffix(".part")
        try:
            system.remove_tree(unfinished)
            system.copy_tree(source, unfinished)
            unfinished.rename(place)
        finally:
            system.remove_tree(unfinished)
        self._copies.append(place)
