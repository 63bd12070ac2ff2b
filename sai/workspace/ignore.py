"""Git's ignore rules. They are read without git, since they also hold outside a repository and for earlier states."""

import os
import re
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

lazy from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

from sai.core.decoding import decode
from sai.git.repository import find_repository
from sai.git.state import tracked_files
from sai.workspace.tree import Tree, parents

MAX_RULES_BYTES = 1_000_000

_END = "\0"
"""Added to each pattern and each path, so that they must end together. No path can hold this character.

pathspec matches whatever lies below a match too, which would let `!folder/` free all that is in the folder.
"""


class _Rule(NamedTuple):
    """One line of an ignore file."""

    match: Callable[[str], object]
    ignores: bool
    """False for a line that starts with `!`."""
    only_folders: bool
    literal: str
    """Text that every match contains. Looking for it is far quicker than matching."""


class _RuleFile(NamedTuple):
    """An ignore file's rules, strongest first. They apply to paths that start at the file's own folder."""

    rules: list[_Rule]
    folder: str = ""
    """That folder, for a file inside the project."""
    way_down: str = ""
    """The path from that folder to the project, for a file above it."""

    def verdict(self, path: str) -> bool | None:
        """Whether it ignores this project-relative path. None if no rule speaks of it."""
        inner = self.way_down + path[len(self.folder) :]
        is_folder = inner.endswith("/")
        marked = inner.removesuffix("/") + _END
        for match, ignores, only_folders, literal in self.rules:
            if literal in marked and (is_folder or not only_folders) and match(marked):
                return ignores
        return None


class Ignore:
    """What git would ignore in a project. A folder's path is given with a final slash.

    `earlier` stands in for .gitignore files that have changed.
    """

    def __init__(self, tree: Tree, earlier: Mapping[str, bytes] | None = None) -> None:
        self._tree = tree
        self._earlier = dict(earlier or {})
        self._files_by_folder: dict[str, list[_RuleFile]] = {}

    def assume(self, path: str, data: bytes) -> None:
        """Take this for the text of a .gitignore, unless an earlier one was given."""
        if path not in self._earlier:
            self._earlier[path] = data
            self._files_by_folder.clear()

    def ignores(self, path: str) -> bool:
        """Whether this path, or a folder above it, is ignored."""
        return any(self.matches(f"{folder}/") for folder in parents(path.rstrip("/"))) or self.matches(path)

    def matches(self, path: str) -> bool:
        """Like `ignores`, for a path whose folder is known not to be ignored."""
        for file in self._in_force(_folder_of(path)):
            if (verdict := file.verdict(path)) is not None:
                return verdict
        return False

    def tracks(self, folder: str) -> bool:
        """Whether git tracks any file in this folder."""
        return f"\0{folder}/" in self._tracked

    @cached_property
    def _tracked(self) -> str:
        """Each tracked path after a NUL. One string is quicker to make and to search than a set of all folders."""
        return "\0" + tracked_files(self._tree.root, self._top) if self._top else ""

    @cached_property
    def _top(self) -> Path | None:
        """The top of the repository that holds the project."""
        root = self._tree.root
        return next((folder for folder in (root, *root.parents) if os.path.exists(folder / ".git")), None)

    def _in_force(self, folder: str) -> list[_RuleFile]:
        """The files whose rules hold for a folder's entries, strongest first."""
        if folder not in self._files_by_folder:
            outer = self._in_force(_folder_of(folder)) if folder else self._outer_files
            own = _parse(self._read(f"{folder}.gitignore"))
            self._files_by_folder[folder] = [_RuleFile(own, folder), *outer] if own else outer
        return self._files_by_folder[folder]

    def _read(self, path: str) -> bytes:
        return self._earlier[path] if path in self._earlier else _bytes(self._tree, path)

    @cached_property
    def _outer_files(self) -> list[_RuleFile]:
        """The .gitignore files above the project, nearest first, and then the repository's info/exclude."""
        root, top = self._tree.root, self._top
        if not top:
            return []
        above = [(folder, _bytes(Tree(folder), ".gitignore")) for folder in root.parents if folder.is_relative_to(top)]
        # A worktree shares the info/exclude of its main checkout.
        repository = find_repository(top)
        git_folder = Path(repository.common) if repository else top / ".git"
        above.append((top, _bytes(Tree(git_folder), "info/exclude")))
        files = [_RuleFile(_parse(data), way_down=_way_down(folder, root)) for folder, data in above]
        # A project that the repository around it ignores whole has nothing to do with that repository.
        is_disowned = root != top and any(file.verdict("") for file in files)
        return [] if is_disowned else files


def _folder_of(path: str) -> str:
    """With a final slash, or empty for the project itself."""
    return path[: path.rfind("/", 0, -1) + 1]


def _way_down(folder: Path, root: Path) -> str:
    return "".join(f"{name}/" for name in root.relative_to(folder).parts)


def _bytes(tree: Tree, path: str) -> bytes:
    # Most folders have no such file, and the careful way to find that out opens every folder above.
    if not os.access(f"{tree.root}/{path}", os.F_OK):
        return b""
    try:
        return tree.read(path, MAX_RULES_BYTES)[0]
    except OSError:
        return b""


def _parse(data: bytes) -> list[_Rule]:
    """Strongest first, which is the last line."""
    lines = reversed(decode(data)[0].splitlines())
    return [rule for line in lines if (rule := _rule(line))]


def _rule(line: str) -> _Rule | None:
    """None for a comment, a blank line, or a pattern that git would pass over as invalid."""
    glob = line if line.endswith("\\ ") else line.rstrip()
    if glob.startswith("#") or not glob.strip("!/"):
        return None
    only_folders = glob.endswith("/")
    glob = glob.removesuffix("/")
    if glob.endswith("/**"):
        glob += "/*"  # `**` has its meaning only as a whole name, so the mark needs a name of its own.
    try:
        pattern = GitIgnoreSpecPattern(glob + _END)
    except ValueError, re.error:
        return None
    literal = max(re.split(r"\[.*\]|[*?/\\!\s]", glob), key=len)
    return _Rule(pattern.match_file, bool(pattern.include), only_folders, literal)
