"""Where a project's git data lives."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from sai.core.paths import small_file


class Repository(NamedTuple):
    """`top` is the working tree, at or above the project. `common` holds `git_dir`, or is the same folder."""

    top: str
    git_dir: str
    common: str


def find_repository(root: Path) -> Repository | None:
    """A repository around the home folder does not count. A `.git` file counts only if its target points back."""
    for top in (root, *root.parents):
        entry = f"{top}/.git"
        if not os.path.lexists(entry):
            continue
        if Path.home().resolve().is_relative_to(top) or os.path.islink(entry):
            return None
        if os.path.isdir(entry):
            return Repository(str(top), entry, entry)
        git_dir = pointed_at(entry)
        if pointed_at(f"{git_dir}/gitdir") == entry and os.path.basename(os.path.dirname(git_dir)) == "worktrees":
            return Repository(str(top), git_dir, os.path.dirname(os.path.dirname(git_dir)))
        worktree = re.search(rb"(?m)^\s*worktree = ([^\0\n]+)", small_file(f"{git_dir}/config"))
        if worktree and os.path.realpath(os.path.join(git_dir, os.fsdecode(worktree[1]))) == str(top):
            return Repository(str(top), git_dir, git_dir)
        return None
    return None


def pointed_at(file: str) -> str:
    """The path in a file such as a worktree's `.git`."""
    target = os.fsdecode(small_file(file)[:4096]).replace("\0", "").removeprefix("gitdir:").strip()
    return os.path.realpath(os.path.join(os.path.dirname(file), target))


def main_checkout(root: Path) -> Path:
    """The folder that corresponds to `root` in the repository's first working tree; outside a worktree, `root`."""
    repository = find_repository(root)
    if not repository or repository.git_dir == repository.common or os.path.basename(repository.common) != ".git":
        return root
    return Path(repository.common).parent / root.relative_to(repository.top)
