"""What git knows of a working tree. Nobody approves these reads, so none starts a program that a setting names."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from sai.git.command import GitError, as_variables, git_bytes
from sai.git.settings import settings_in

_ONLY_READ = {"GIT_OPTIONAL_LOCKS": "0", "GIT_ALLOW_PROTOCOL": "none", "GIT_LITERAL_PATHSPECS": "1"}


class Uncommitted(NamedTuple):
    """A path, relative to the project, and the two letters that `git status --short` gives it."""

    code: str
    path: str

    @property
    def is_staged(self) -> bool:
        """Whether the index differs from HEAD for this path."""
        return self.code[0] not in " ?"

    @property
    def is_untracked(self) -> bool:
        """Whether git does not know the path at all."""
        return self.code == "??"

    @property
    def is_conflict(self) -> bool:
        """Whether a merge has left it unresolved."""
        return "U" in self.code or self.code in ("AA", "DD")


class Commit(NamedTuple):
    """One commit, and the project's files that it changed."""

    id: str
    subject: str
    paths: Sequence[str]


class Reader:
    """Reads the repository around `root`. Each read may take `seconds`, and raises GitError if it fails.

    `direct` is as in `git_bytes`.
    """

    def __init__(self, root: Path, seconds: float = 60, direct: bool = False) -> None:
        self.root = root
        self._seconds = seconds
        self._direct = direct
        # To compare a file, git would run the filter that its attributes name.
        no_filters = {each.key: "" for each in settings_in(root, seconds) if each.key.startswith("filter.")}
        overrides = no_filters | {"log.showSignature": "false", "core.quotePath": "false"}
        self._variables = _ONLY_READ | as_variables(overrides)

    def run(self, *arguments: str, given: str = "") -> str:
        """A command's output. `given` is its input."""
        data, variables = os.fsencode(given), self._variables
        output = git_bytes(
            self.root, *arguments, given=data, variables=variables, seconds=self._seconds, direct=self._direct
        )
        return os.fsdecode(output)

    def value(self, *arguments: str) -> str:
        """The line that a command prints, or nothing if it fails."""
        try:
            return self.run(*arguments).strip()
        except GitError:
            return ""

    def uncommitted(self, every_file: bool = False) -> list[Uncommitted]:
        """A new folder is one entry, unless `every_file` is wanted."""
        untracked = f"--untracked-files={'all' if every_file else 'normal'}"
        listing = self.run("status", "--porcelain", "-z", "--no-renames", "--ignore-submodules=dirty", untracked, ".")
        prefix = self.run("rev-parse", "--show-prefix").removesuffix("\n") if listing else ""
        return [Uncommitted(line[:2], line[3:].removeprefix(prefix) or ".") for line in listing.split("\0")[:-1]]

    def latest_commits(self, count: int) -> list[str]:
        """Their ids, newest first."""
        return self.value("rev-list", "--no-merges", f"--max-count={count}", "HEAD", "--").split()

    def commits(self, ids: Sequence[str]) -> list[Commit]:
        """What these commits say, and what they touch."""
        if not ids:
            return []
        options = ("--no-walk", "--stdin", "--no-renames", "--relative", "--name-only", "-z", "--format=%x00%x00%H %s")
        found = []
        for entry in self.run("log", *options, given="\n".join(ids) + "\n").split("\0\0"):
            title, *paths = (part.strip("\n") for part in entry.strip("\0").split("\0"))
            if title:
                commit_id, _, subject = title.partition(" ")
                found.append(Commit(commit_id, subject, list(filter(None, paths))))
        return found


def tracked_files(root: Path, top: Path) -> str:
    """The paths in the index that lie under `root`, relative to it, each ending in a NUL. Empty if git cannot tell."""
    # Only the index is read. Naming the repository lets that work in a checkout of another user's, as in CI.
    variables = _ONLY_READ | {"GIT_DIR": str(top / ".git"), "GIT_WORK_TREE": str(top)}
    try:
        return os.fsdecode(git_bytes(root, "ls-files", "-z", variables=variables, seconds=60, direct=True))
    except GitError:
        return ""
