"""File operations that cannot be led out of a folder.

Every component of a path is opened with O_NOFOLLOW, so a link swapped in after a check fails the operation.
"""

import errno
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
lazy import shutil

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
MAX_DEPTH = 200

Entries = list[os.DirEntry[str]]


def parents(path: str) -> list[str]:
    """The folders that hold `path`, outermost first."""
    return [path[:at] for at, character in enumerate(path) if character == "/"]


def name_of(path: str) -> str:
    """The last part of a path."""
    return path.rpartition("/")[2]


def umask() -> int:
    """The permissions that a new file does not get. They can only be read by setting them."""
    mask = os.umask(0o077)
    os.umask(mask)
    return mask


class Tree:
    """Paths are relative to `root`, and no link on the way to one is followed."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def stat(self, path: str) -> os.stat_result | None:
        """Of the path itself, also if it is a link. None if nothing is there."""
        try:
            with self.beside(path) as (folder, name):
                return os.stat(name, dir_fd=folder, follow_symlinks=False)
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
                return None
            raise

    def read(self, path: str, limit: int) -> tuple[bytes, os.stat_result]:
        """A regular file's bytes and status. Anything else raises `OSError`."""
        with self.beside(path) as (folder, name):
            # Opening a FIFO would wait for a writer.
            descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
        try:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode):
                raise OSError(errno.EINVAL, "not a regular file")
            if status.st_size > limit:
                raise OSError(errno.EFBIG, f"larger than {limit:,} bytes")
            return os.read(descriptor, status.st_size), status
        finally:
            os.close(descriptor)

    def link_target(self, path: str) -> bytes:
        """What a symbolic link says."""
        with self.beside(path) as (folder, name):
            return os.fsencode(os.readlink(name, dir_fd=folder))

    def make_parents(self, path: str) -> None:
        """Make the folders above `path` that are missing."""
        missing = [] if self.stat(path.rpartition("/")[0] or ".") else parents(path)
        for each in missing:
            with self.beside(each) as (folder, name), suppress(FileExistsError):
                os.mkdir(name, dir_fd=folder)

    def set_mode(self, path: str, mode: int) -> None:
        """Change its permissions. A link is refused."""
        with self.beside(path) as (folder, name):
            try:
                os.chmod(name, mode, dir_fd=folder, follow_symlinks=False)
            except (ValueError, NotImplementedError) as error:  # how Python reports a link here
                raise OSError(errno.ELOOP, "it is a link") from error

    def move(self, source: str, path: str) -> None:
        """Rename within the tree."""
        with self.beside(source) as (old_folder, old_name), self.beside(path) as (folder, name):
            os.rename(old_name, name, src_dir_fd=old_folder, dst_dir_fd=folder)

    def remove_folder(self, path: str) -> None:
        """Remove a folder that holds nothing but bytecode."""
        with self.beside(f"{path}/__pycache__") as (inside, cache):
            if os.listdir(inside) == [cache]:
                shutil.rmtree(cache, dir_fd=inside)
        with self.beside(path) as (folder, name):
            os.rmdir(name, dir_fd=folder)

    def walk(self, enter: Callable[[str], bool], top: str = ".") -> Iterator[tuple[str, Entries]]:
        """Each readable folder's path prefix and entries, which can be asked for their `stat` until the next."""

        def visit(parent: int, name: str, prefix: str) -> Iterator[tuple[str, Entries]]:
            try:
                folder = os.open(name, _FOLDER, dir_fd=parent)
            except FileNotFoundError, NotADirectoryError, PermissionError:
                return
            try:
                entries = list(os.scandir(folder))
                yield prefix, entries
                for entry in entries:
                    if entry.is_dir(follow_symlinks=False) and prefix.count("/") < MAX_DEPTH:  # noqa: SIM102
                        if enter(prefix + entry.name):
                            yield from visit(folder, entry.name, f"{prefix}{entry.name}/")
            finally:
                os.close(folder)

        with self.beside(top) as (parent, name):
            yield from visit(parent, name, "" if top == "." else f"{top}/")

    @contextmanager
    def beside(self, path: str) -> Iterator[tuple[int, str]]:
        """The open folder that holds `path`, and its name there."""
        *names, last = path.split("/")
        folder = os.open(self.root, _FOLDER)
        try:
            for name in names:
                outer, folder = folder, os.open(name, _FOLDER, dir_fd=folder)
                os.close(outer)
            yield folder, last
        finally:
            os.close(folder)
