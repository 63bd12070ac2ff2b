"""Reading a project as it is, or as it was before a request, without touching it."""

import os
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from sai.core.decoding import read_text
from sai.core.folders import GENERATED_FOLDERS, OUTPUT_FOLDERS, PACKAGE_FOLDERS, VENDORED_FOLDERS
from sai.workspace.changes import Change
from sai.workspace.workspace import Workspace

MAX_FILE_BYTES = 1_000_000
_NOT_THE_PROJECTS = GENERATED_FOLDERS | PACKAGE_FOLDERS | OUTPUT_FOLDERS | VENDORED_FOLDERS | {"docs", "examples"}


def join(folder: str, *names: str) -> str:
    """A project-relative path. The project's root is ""."""
    path = posixpath.normpath(posixpath.join(folder, *names))
    return "" if path == "." else path


def is_within(path: str, folder: str) -> bool:
    """Whether `path` is `folder`, or lies in it."""
    return not folder or path == folder or path.startswith(f"{folder}/")


def upwards(folder: str) -> Iterator[str]:
    """`folder`, then each folder above it, ending with the project's root."""
    while folder:
        yield folder
        folder = posixpath.dirname(folder)
    yield ""


class Files:
    """The files under `root`, except that each path in `texts` holds that text, or does not exist if it is None."""

    def __init__(self, root: Path, texts: Mapping[str, str | None] | None = None) -> None:
        self.root = root
        self._texts = texts or {}
        self.lacking: frozenset[str] = frozenset()
        """Tools that seemed to be installed, and that a run then did not find."""
        self._listings: dict[str, tuple[list[str], list[str]]] = {}

    @classmethod
    def before(cls, root: Path, changes: Sequence[Change]) -> Files:
        """The project without these changes."""
        return cls(root, {change.path: (change.old_text() or "") if change.before else None for change in changes})

    @classmethod
    def now(cls, workspace: Workspace) -> Files:
        """The project as the request has it, with any changes that are not yet written."""
        supposed = workspace.supposed.values()
        return cls(workspace.root, {each.path: (each.new_text() or "") if each.after else None for each in supposed})

    def has(self, folder: str, *names: str) -> bool:
        """Whether `folder` holds a file with one of these names."""
        paths = (join(folder, name) for name in names)
        return any(
            self._texts[path] is not None if path in self._texts else os.path.isfile(self.root / path) for path in paths
        )

    def text(self, *parts: str) -> str:
        """Empty for what is absent, unreadable, huge or no plain file."""
        path = join(*parts)
        if path in self._texts:
            return self._texts[path] or ""
        file = self.root / path
        try:
            return read_text(file) if file.is_file() and file.stat().st_size <= MAX_FILE_BYTES else ""
        except OSError:
            return ""

    def names(self, folder: str) -> list[str]:
        """The names of the files in `folder`."""
        return self._listing(folder)[0]

    def folders(self, folder: str) -> list[str]:
        """The paths of the folders in `folder` that may hold the project's own code."""
        names = self._listing(folder)[1]
        return [join(folder, name) for name in names if not name.startswith(".") and name not in _NOT_THE_PROJECTS]

    def _listing(self, folder: str) -> tuple[list[str], list[str]]:
        if folder not in self._listings:
            files, folders = self._on_disk(folder)
            for path, text in self._texts.items():
                if not is_within(path, folder):
                    continue
                name, slash, _ = path[len(folder) :].lstrip("/").partition("/")
                if text is not None:
                    (folders if slash else files).add(name)
                elif not slash:
                    files.discard(name)
            self._listings[folder] = sorted(files), sorted(folders)
        return self._listings[folder]

    def _on_disk(self, folder: str) -> tuple[set[str], set[str]]:
        files: set[str] = set()
        folders: set[str] = set()
        with suppress(OSError), os.scandir(f"{self.root}/{folder}") as entries:
            for entry in entries:
                (folders if entry.is_dir(follow_symlinks=False) else files).add(entry.name)
        return files, folders
