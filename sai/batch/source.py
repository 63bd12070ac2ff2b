"""The repository that a task starts from, and where its branch lands."""

import fcntl
import hashlib
import re
from collections.abc import Callable, Collection
from functools import cached_property
from pathlib import Path
from typing import override

from sai.core.places import state_folder
from sai.git.command import GitError, git, succeeds


class Source:
    """`git_dir` holds the objects and branches. `prefix` is the task's folder within the repository."""

    def __init__(self, git_dir: Path, prefix: str = "", folder: Path | None = None, base: str = "") -> None:
        self.git_dir = git_dir
        self.prefix = prefix
        self.folder = folder
        self._base = base

    def base(self) -> str:
        """The commit that tasks start from."""
        return self._base

    @cached_property
    def identity(self) -> dict[str, str]:
        """The variables that put the user's name on a commit."""
        return {
            f"GIT_{role}_{key.upper()}": value
            for key, default in (("name", "sai"), ("email", "sai@localhost"))
            for value in [git(self.git_dir, "config", "--default", default, f"user.{key}")]
            for role in ("AUTHOR", "COMMITTER")
        }

    def movable_tip(self, branch: str, ours: Collection[str]) -> str:
        """Where the branch is, or "" if there is none. Raises unless it is at one of `ours` and not checked out."""
        parent = branch.partition("/")[0]
        if succeeds(self.git_dir, "show-ref", "--verify", f"refs/heads/{parent}"):
            raise GitError(f"git cannot make {branch} while there is a branch {parent}; rename that, and run again")
        found = git(self.git_dir, "for-each-ref", "--format=%(objectname) %(worktreepath)", f"refs/heads/{branch}")
        tip, _, checkout = found.partition(" ")
        if tip and tip not in ours:
            raise GitError(f"branch {branch} holds work that this batch did not make; rename it, or change the id")
        if checkout:
            raise GitError(f"branch {branch} is checked out in {checkout}; switch to another there, and run again")
        return tip

    def land(self, branch: str, base: str, commit: str, pack: Callable[[], bytes], ours: Collection[str]) -> None:
        """Put `commit` on the branch, unless it is there. Several workers may do so at once."""
        ref = f"refs/heads/{branch}"
        landed = ("merge-base", "--is-ancestor", commit, ref)
        if succeeds(self.git_dir, *landed):
            return
        if not succeeds(self.git_dir, "cat-file", "-e", base) and not succeeds(
            self.git_dir, "merge-base", "--is-ancestor", base, self.base()
        ):
            raise GitError(f"the work starts from commit {base[:12]}, which is not here; fetch it, and run again")
        try:
            tip = self.movable_tip(branch, ours)
            git(self.git_dir, "unpack-objects", "-q", given=pack())
            git(self.git_dir, "update-ref", "--no-deref", "--create-reflog", "-m", "sai batch", ref, commit, tip)
        except GitError:
            if not succeeds(self.git_dir, *landed):
                raise


class Remote(Source):
    """A git URL. Its branches land in a bare copy that sai keeps; nothing is pushed."""

    def __init__(self, url: str) -> None:
        name = re.sub(r"[^\w.-]", "", re.split("[/:]", url.rstrip("/"))[-1]).removesuffix(".git")[:60]
        key = hashlib.sha256(url.encode()).hexdigest()[:12]
        super().__init__(state_folder("batch", "repositories") / f"{name}-{key}.git")
        self._url = url

    @override
    def base(self) -> str:
        """Fetched when first needed in a run."""
        with open(self.git_dir.with_suffix(".lock"), "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not self._base:
                git(self.git_dir.parent, "init", "-q", "--bare", "--template=", "-b", "upstream", str(self.git_dir))
                git(self.git_dir, "fetch", "-q", "--no-tags", "--", self._url, "+HEAD:refs/heads/upstream")
                self._base = git(self.git_dir, "rev-parse", "refs/heads/upstream")
        return self._base


def local_source(folder: Path) -> Source:
    """The repository that holds this folder, which may be one of its subfolders."""
    if not folder.is_dir():
        raise GitError(f"{folder} is not a folder or a git URL")
    try:
        found = git(folder, "rev-parse", "--path-format=absolute", "--git-common-dir", "--show-prefix")
    except GitError as error:
        raise GitError(f"{folder} is not in a usable git repository ({error})") from None
    git_dir, _, prefix = found.partition("\n")
    try:
        base = git(folder, "rev-parse", "HEAD", f"HEAD:{prefix}").split()[0]
    except GitError:
        raise GitError(f"nothing in {folder} is committed, and tasks start from HEAD; commit it first") from None
    return Source(Path(git_dir), prefix, folder, base)
