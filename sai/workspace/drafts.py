"""Replacing a path in one step. The new version waits beside it as a draft, and the two change places."""

import os
import sys
import zlib
from contextlib import suppress
from pathlib import Path

from sai.workspace import system
from sai.workspace.tree import Tree, name_of

_OVERLAY_ATTRIBUTES = "user.overlay."


def draft_of(path: str) -> str:
    """It is always the same place, so that what a crash left can be found."""
    name = name_of(path)
    return f"{path.removesuffix(name)}.sai-{zlib.crc32(os.fsencode(name)):08x}.tmp"


class Drafts:
    """Each method takes the path that the draft is for."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree

    def location(self, path: str) -> Path:
        """Where the path's draft lies."""
        return self._tree.root / draft_of(path)

    def write_file(self, path: str, data: bytes, mode: int, mtime_ns: int | None) -> None:
        """Draft a file, with what it inherits from the one that it will replace."""
        with self._tree.beside(draft_of(path)) as (folder, draft):
            descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
        with open(descriptor, "wb") as file:
            file.write(data)
        self.inherit(path, mode, mtime_ns)

    def write_link(self, path: str, target: bytes) -> None:
        """Draft a symbolic link."""
        with self._tree.beside(draft_of(path)) as (folder, draft):
            os.symlink(target, draft, dir_fd=folder)

    def write_fifo(self, path: str, mode: int) -> None:
        """Draft a named pipe."""
        with self._tree.beside(draft_of(path)) as (folder, draft):
            os.mkfifo(draft, dir_fd=folder)
            os.chmod(draft, mode, dir_fd=folder)

    def fetch(self, path: str, source: Path) -> None:
        """Make `source` the draft. It is moved if it is on the same disk, and otherwise copied."""
        with self._tree.beside(draft_of(path)) as (folder, draft):
            try:
                os.rename(source, draft, dst_dir_fd=folder)
            except OSError as error:
                if error.errno not in system.NOT_RENAMEABLE:
                    raise
                system.copy_tree(source, self.location(path))
        for name in _attributes(self.location(path)):
            if name.startswith(_OVERLAY_ATTRIBUTES):
                with suppress(OSError):
                    os.removexattr(self.location(path), name)

    def place(self, path: str) -> None:
        """Give the draft its real name. Raises FileExistsError if something has taken it."""
        with self._tree.beside(path) as (folder, name):
            system.rename_to_free_name(folder, draft_of(name), name)

    def exchange(self, path: str) -> None:
        """Swap the path and its draft, so that the draft now holds the old version."""
        with self._tree.beside(path) as (folder, name):
            system.exchange(folder, draft_of(name), name)

    def withdraw(self, path: str) -> None:
        """Make what is at `path` the draft."""
        with self._tree.beside(path) as (folder, name):
            os.rename(name, draft_of(name), src_dir_fd=folder, dst_dir_fd=folder)

    def discard(self, path: str) -> None:
        """Remove the path's draft, if there is one."""
        if self._tree.stat(draft_of(path)):
            system.remove_tree(self.location(path))

    def inherit(self, path: str, mode: int, mtime_ns: int | None) -> None:
        """The draft takes the owner and extended attributes of the file that it will replace."""
        draft, original, old = self.location(path), self._tree.root / path, self._tree.stat(path)
        if old:
            with suppress(OSError):
                os.chown(draft, old.st_uid, old.st_gid)
            for name in _attributes(original):
                with suppress(OSError):
                    os.setxattr(draft, name, os.getxattr(original, name, follow_symlinks=False))
            # Python trusts bytecode whose source has the same size and the same whole second.
            second = (mtime_ns or draft.stat().st_mtime_ns) // 10**9
            is_suspect = second == int(old.st_mtime) or (second < old.st_mtime and not mtime_ns)
            if path.endswith(".py") and is_suspect:
                mtime_ns = (int(old.st_mtime) + 1) * 10**9
        with suppress(PermissionError):  # Some shared folders have no modes.
            os.chmod(draft, mode)
        if mtime_ns:
            os.utime(draft, ns=(mtime_ns, mtime_ns))


def _attributes(path: Path) -> list[str]:
    if sys.platform == "linux":
        with suppress(OSError):
            return os.listxattr(path, follow_symlinks=False)
    return []
