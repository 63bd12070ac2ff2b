"""A task's private working tree."""

import base64
import os
import re
import shutil
from pathlib import Path

from sai.batch.source import Source
from sai.core.folders import DEPENDENCY_FOLDERS, GENERATED_FOLDERS
from sai.core.messages import Json
from sai.git.command import NO_SETTINGS, GitError, git_bytes

MAX_PACK_BYTES = 50_000_000


class Worktree:
    """It borrows the source's objects but has its own .git: `git worktree` would share branches, stash and hooks.

    That .git is the agent's. sai's git uses a copy, made beforehand and out of the agent's reach.
    """

    def __init__(self, source: Source, branch: str, scratch: Path) -> None:
        self.base = source.base()
        self._source = source
        self._top = scratch / "tree"
        self._git_dir = scratch / "git"
        self._lent: list[Path] = []
        self.root = self._top / source.prefix
        self.readable = [str(source.git_dir / "objects")]
        """What commands must be able to read outside `root`."""
        self._top.mkdir()
        self._git("init", "-q", "--template=", f"--object-format={'sha1' if len(self.base) == 40 else 'sha256'}")
        (self._git_dir / "objects/info/alternates").write_bytes(os.fsencode(self.readable[0]) + b"\n")
        (self._git_dir / "info").mkdir()
        theirs = source.git_dir / "info/exclude"
        ignored = "\n".join([*GENERATED_FOLDERS, "*.pyc", ""]).encode()
        (self._git_dir / "info/exclude").write_bytes(ignored + (theirs.read_bytes() if theirs.is_file() else b""))
        if (source.git_dir / "shallow").exists():
            shutil.copy(source.git_dir / "shallow", self._git_dir)
        self._git("checkout", "-q", "-b", branch, self.base)
        shutil.copytree(self._git_dir, self._top / ".git")

    def lend_dependencies(self) -> None:
        """Link the checkout's installed packages. Only a sandbox keeps them read-only."""
        if not self._source.folder:
            return
        for name in DEPENDENCY_FOLDERS:
            theirs, link = self._source.folder / name, self.root / name
            if theirs.is_dir() and not theirs.is_symlink() and not os.path.lexists(link):
                link.symlink_to(theirs)
                self._lent.append(link)
                self.readable.append(str(theirs))

    def commit(self, message: str) -> Json:
        """All changes as one `commit` on `base`, and the `pack` of its objects. Empty if nothing changed."""
        for link in filter(Path.is_symlink, self._lent):
            link.unlink()
        # Else `add` would run `git status` in each submodule, under settings that the agent wrote.
        if submodules := re.findall(rb"(?:^|\0)160000 [^\t]*\t([^\0]*)", self._git("ls-files", "-sz")):
            self._git("update-index", "--assume-unchanged", "-z", "--stdin", given=b"\0".join(submodules))
        self._git("add", "-A")
        if not self._git("diff-index", "--cached", "--name-only", self.base):
            return {}
        tree = self._git("write-tree").decode().strip()
        commit = self._git("commit-tree", tree, "-p", self.base, given=message.encode()).decode().strip()
        pack = self._git("pack-objects", "-q", "--revs", "--stdout", given=f"{commit}\n^{self.base}\n".encode())
        if len(pack) > MAX_PACK_BYTES:
            raise GitError(f"the changes exceed {MAX_PACK_BYTES:,} bytes compressed; put build output in .gitignore")
        return {"base": self.base, "commit": commit, "pack": base64.b64encode(pack).decode()}

    def _git(self, *arguments: str, given: bytes = b"") -> bytes:
        places = {"GIT_DIR": str(self._git_dir), "GIT_WORK_TREE": str(self._top)}
        return git_bytes(self._top, *arguments, given=given, variables=NO_SETTINGS | places | self._source.identity)
