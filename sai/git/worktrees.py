"""`--worktree`: a branch in a folder of its own, beside the repository."""

import fcntl
import os
from pathlib import Path
from typing import NamedTuple

from sai.core.errors import ConfigError
from sai.core.text import one_line
from sai.git.command import GitError, as_variables, git, succeeds
from sai.git.dependencies import bring_dependencies
from sai.git.repository import find_repository, main_checkout
from sai.git.settings import only_the_users_filters
from sai.git.state import Reader


class Worktree(NamedTuple):
    """`root` is the project's folder in it. `left_behind` counts the uncommitted files that it does not have."""

    source: Path
    top: Path
    root: Path
    branch: str
    left_behind: int = 0


def worktree_for(folder: Path, branch: str | None) -> Worktree:
    """The one that has this branch, or a new one. A new branch starts at the commit that `folder` is on."""
    repository = find_repository(folder)
    if not repository or not succeeds(folder, "rev-parse", "--verify", "HEAD"):
        raise ConfigError("--worktree needs a git repository with a commit; make one first")
    branch = branch or f"sai/{os.urandom(3).hex()}"
    if branch.startswith("-") or not succeeds(folder, "check-ref-format", f"refs/heads/{branch}"):
        raise ConfigError(f"`{one_line(branch)}` cannot name a branch; use letters, digits, - and /")
    source = Path(repository.top)
    main, inner = main_checkout(source), folder.relative_to(source)
    if top := _holder_of(source, branch):
        if top == main:
            raise ConfigError(f"{branch} is checked out in {main} itself; name another branch")
        return Worktree(source, top, top / inner, branch)
    top = main.with_name(f"{main.name}.worktrees") / branch.replace("/", "-")
    _add(source, top, branch, repository.common)
    (top / inner).mkdir(parents=True, exist_ok=True)
    bring_dependencies(source, top, top / inner)
    return Worktree(source, top, top / inner, branch, len(Reader(source).uncommitted()))


def _add(source: Path, top: Path, branch: str, git_folder: str) -> None:
    is_known = succeeds(source, "show-ref", "--verify", f"refs/heads/{branch}")
    arguments = [str(top), branch] if is_known else ["-b", branch, str(top), "HEAD"]
    lock = os.open(git_folder, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)  # git fails if it meets another's worktree half made.
        git(source, "worktree", "add", *arguments, variables=as_variables(only_the_users_filters(source)))
    except GitError as error:
        raise ConfigError(f"cannot make a worktree in {top}: {error}") from None
    finally:
        os.close(lock)


def _holder_of(source: Path, branch: str) -> Path | None:
    """The working tree in which this branch is checked out."""
    for entry in git(source, "worktree", "list", "--porcelain").split("\n\n"):
        first, *lines = entry.split("\n")
        top = Path(first.removeprefix("worktree "))
        if f"branch refs/heads/{branch}" in lines and top.is_dir():
            return top
    return None
