"""The files in a repository that make the user's own git run programs."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from sai.core.paths import small_file
from sai.core.places import state_folder
from sai.git.repository import pointed_at

_CONTROL_NAMES = ("hooks", "config", "config.worktree", "commondir")
# All that `git init` and `git clone` write.
_PLAIN_CONFIG_LINE = (
    rb'(?i)\[(core|user|extensions|(remote|branch) "[^"\\]*")\]|(url\s*=\s*(?!ext::)[^\\]*)|(repositoryformatversion'
    rb"|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks|worktree|fetch|remote|merge|tagopt"
    rb"|promisor|partialclonefilter|objectformat|refstorage|name|email)\s*=[^\\]*|"
)


def git_dirs(folder: str) -> Iterator[str]:
    """`folder`, and the git folders of its submodules and linked worktrees."""
    yield folder
    for group in ("modules", "worktrees"):
        for parent, folders, files in os.walk(f"{folder}/{group}"):
            if "HEAD" in files:
                folders.clear()
                yield from git_dirs(parent)


def control_files(git_dir: str) -> list[str]:
    """The hooks and settings in this git folder, which the user's own git would obey."""
    return [path for name in _CONTROL_NAMES if os.path.lexists(path := f"{git_dir}/{name}")]


def inventory(entries: Iterable[str]) -> dict[tuple[int, int | str], str]:
    """What the host would obey in these .git and .sai entries, under keys that survive the renaming of a parent."""
    found: dict[tuple[int, int | str], str] = {}
    for entry in filter(os.path.lexists, entries):
        status = os.lstat(entry)
        if os.path.islink(entry) or not os.path.isdir(entry):
            found[status.st_ino, status.st_ctime_ns] = entry
        elif os.path.basename(entry).lower() == ".sai":
            found[status.st_ino, ""] = entry
        else:
            for git_dir in git_dirs(entry):
                links = filter(os.path.islink, (f"{git_dir}/modules", f"{git_dir}/worktrees"))
                for path in (*control_files(git_dir), *links):
                    found[os.stat(git_dir).st_ino, os.path.basename(path)] = path
    return found


def quarantine(paths: Iterable[str]) -> list[str]:
    """Move away those of these new files that could run something. Returns a line about each."""
    notes = []
    for path in paths:
        if os.path.lexists(path) and not _is_harmless(path):
            os.chmod(os.path.dirname(path), os.stat(os.path.dirname(path)).st_mode | 0o700)
            kept = shutil.move(path, tempfile.mkdtemp(dir=state_folder("quarantine")))
            notes.append(f"Commands may not create {path}, which acts outside the sandbox; it was moved to {kept}.")
    return notes


def _is_harmless(path: str) -> bool:
    name = os.path.basename(path).lower()
    if os.path.islink(path) or name == ".sai" or not os.access(path, os.R_OK):
        return False
    if name == "hooks":
        return os.path.isdir(path) and all(hook.endswith(".sample") for hook in os.listdir(path))
    if name == "commondir":
        return small_file(path).strip() == b"../.." and Path(path).parent.parent.name == "worktrees"
    if name == ".git":
        target = pointed_at(path)
        return not os.path.getsize(path) or (
            bool(re.search(r"/\.git/(modules|worktrees)/", target))
            and target in git_dirs(target[: target.rindex("/.git/") + 5])
        )
    text = small_file(path)
    lines = (line.strip() for line in text.splitlines())
    return len(text) == os.path.getsize(path) and all(re.fullmatch(_PLAIN_CONFIG_LINE, line) for line in lines)
