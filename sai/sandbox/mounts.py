"""Turns the policy and one command's access into rules for paths."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from sai.core.errors import ToolError
from sai.core.paths import inside
from sai.core.view import View
from sai.git.repository import Repository
from sai.sandbox.layout import Access, Mount
from sai.sandbox.masks import Masks
from sai.sandbox.packages import package_mounts
from sai.sandbox.repository import control_files, git_dirs
from sai.sandbox.survey import Found

MAX_MOUNTS = 1000  # bwrap's time grows with the square of their number
_MAX_HARD_LINKS = 50  # more than this are a package store or a backup scheme, which must stay usable


def project_mounts(root: str, repository: Repository | None, found: Found, access: Access, masks: Masks) -> list[Mount]:
    """The rules for the project and its repository, with all that `found` names protected or masked."""
    mounts = _view_mounts(root, access.view) if access.view else [Mount("write" if access.write else "read", root)]
    top = root
    if repository:
        mounts += _repository_mounts(root, repository, access)
        top = repository.top if access.git else root
    mounts += package_mounts(Path(root), found.packages, access)
    # A mount follows links, so a link is judged by its target: one that leads out of the project leads nowhere.
    for path in map(os.path.realpath, found.protected if access.write else ()):
        if inside(path, root) and os.path.exists(path):
            granted = access.git and os.path.basename(path) == ".git" and os.path.isdir(path)
            mounts += _writable_git(path) if granted else [Mount("read", path)]
    names = Counter(inode for _, inode, _ in found.linked)
    shared = [path for path, inode, count in found.linked if count > names[inode] and inside(path, root)]
    if len(shared) <= _MAX_HARD_LINKS:
        # Writing to a file that has another name outside the project would change that one too.
        mounts += [Mount("read", path) for path in shared]
    # A mount point cannot be deleted, and some published packages hold a .env file.
    mounts += masks.mounts(found.secrets, top, access)
    mounts += masks.mounts([] if access.packages else found.buried, top, Access(git=access.git))
    return mounts + [Mount("hide", path) for path in (*found.sealed, *found.hidden) if inside(path, top)]


def hiding(folders: list[str], mounts: list[Mount]) -> Iterator[Mount]:
    """Hide each folder that `mounts` would show."""
    for folder in folders:
        for mount in mounts:
            if mount.kind != "hide" and inside(folder, mount.path):
                os.makedirs(folder, mode=0o700, exist_ok=True)
                yield Mount("hide", folder)
                if mount.kind == "write":
                    # A mount point cannot be renamed, so the folder cannot be swapped by moving a parent.
                    for parent in map(str, Path(folder).parents):
                        if inside(parent, mount.path):
                            source = mount.source and mount.source + parent.removeprefix(mount.path)
                            yield Mount("write", parent, source)


def in_order(mounts: list[Mount], root: str) -> list[Mount]:
    """Parents first, one rule for each path (the last given), and nothing below a hidden or replaced folder."""
    rules = {mount.path: mount for mount in mounts}
    if len(rules) > MAX_MOUNTS:
        raise ToolError(
            f"The sandbox can protect at most {MAX_MOUNTS:,} secret files, repositories and sockets, and this project"
            " has more. Work in a subfolder, or unmask test data with the allow_secrets setting."
        )
    view = rules[root].source if root in rules else ""

    def covers(mount: Mount) -> bool:
        is_view = bool(view) and inside(mount.source, view)
        return mount.kind == "hide" or (bool(mount.source) and not is_view)

    hidden = tuple(f"{mount.path}/" for mount in rules.values() if covers(mount))
    return [rules[path] for path in sorted(rules) if not path.startswith(hidden)]


def _view_mounts(root: str, view: View) -> list[Mount]:
    if view.stands_apart:
        mounts = [Mount("read", root), Mount("write", view.folder)]
    else:
        mounts = [Mount("write", root, "" if view.folder == root else view.folder)]
    mounts += [Mount("read", path) for path in view.read_only]
    return mounts + [Mount("write", path) for path in view.writable]


def _repository_mounts(root: str, repository: Repository, access: Access) -> Iterator[Mount]:
    if repository.top != root:
        if access.git:
            # Otherwise `git commit -a` would record every file outside the project as deleted.
            yield Mount("read", repository.top)
        parents = [parent for parent in map(str, Path(root).parents) if inside(parent, repository.top)]
        rules = [f"{parent}/{name}" for parent in parents for name in (".gitignore", ".gitattributes")]
        for path in (*rules, f"{repository.top}/.git"):
            if os.path.isfile(path) and not os.path.islink(path):
                yield Mount("read", path)
        # Where the package managers of a monorepo install what its packages need.
        for path in (f"{parent}/node_modules" for parent in parents):
            if os.path.isdir(path) and not os.path.islink(path):
                yield Mount("read", path)
    if access.git:
        yield from _writable_git(repository.common)
    elif not inside(repository.common, root):
        yield Mount("read", repository.common)


def _writable_git(folder: str) -> Iterator[Mount]:
    for git_dir in git_dirs(folder):
        yield Mount("write", git_dir)
        yield from (Mount("read", path) for path in control_files(git_dir) if not os.path.islink(path))
