"""File operations that cannot be led out of a folder.

Every component of a path is opened with O_NOFOLLOW, so a link swapped in after a check fails the operation.
"""

import errno
import os
import stat
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
MAX_DEPTH = 200

Entries = list[os.DirEntry[str]]


def parents(path: str) -> list[str]:
    """The folders that hold `path`, outermost first."""
    return [path[:at] for at, character in enumerate(path) if character == "/"]


def name_of(path: str) -> str:
    return path.rpartition("/")[2]


def draft_of(path: str) -> str:
    """Where a new version waits to be renamed. It is always the same place, so that what a crash left can be found."""
    name = name_of(path)
    return f"{path.removesuffix(name)}.sai-{zlib.crc32(os.fsencode(name)):08x}.tmp"


class Tree:
    def __init__(self, root: Path) -> None:
        self.root = root

    def stat(self, path: str) -> os.stat_result | None:
        try:
            with self._beside(path) as (folder, name):
                return os.stat(name, dir_fd=folder, follow_symlinks=False)
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
                return None
            raise

    def read(self, path: str, limit: int) -> tuple[bytes, os.stat_result]:
        with self._beside(path) as (folder, name):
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
        with self._beside(path) as (folder, name):
            return os.fsencode(os.readlink(name, dir_fd=folder))

    def write(self, path: str, data: bytes, mode: int | None, mtime_ns: int | None = None) -> None:
        """Replace atomically, which also parts the file from its hard links. No mode means the umask's."""
        old = self.stat(path)
        with self._replacing(path) as (folder, draft):
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            with open(os.open(draft, flags, 0o666 if mode is None else 0o600, dir_fd=folder), "wb") as file:
                file.write(data)
                file.flush()
                if old:
                    with suppress(PermissionError):
                        os.fchown(file.fileno(), old.st_uid, old.st_gid)
                    # Python trusts bytecode whose source has the same size and the same whole second.
                    if path.endswith(".py") and int(old.st_mtime) >= int(os.fstat(file.fileno()).st_mtime):
                        mtime_ns = mtime_ns or (int(old.st_mtime) + 1) * 10**9
                if mode is not None:
                    os.fchmod(file.fileno(), mode)
                if mtime_ns:
                    os.utime(file.fileno(), ns=(mtime_ns, mtime_ns))

    def link(self, path: str, target: bytes) -> None:
        with self._replacing(path) as (folder, draft):
            os.symlink(target, draft, dir_fd=folder)

    def make_fifo(self, path: str, mode: int) -> None:
        with self._replacing(path) as (folder, draft):
            os.mkfifo(draft, dir_fd=folder)
            os.chmod(draft, mode, dir_fd=folder)

    def make_folder(self, path: str) -> None:
        with self._beside(path) as (folder, name):
            os.mkdir(name, dir_fd=folder)

    def set_mode(self, path: str, mode: int) -> None:
        with self._beside(path) as (folder, name):
            try:
                os.chmod(name, mode, dir_fd=folder, follow_symlinks=False)
            except (ValueError, NotImplementedError) as error:  # how Python reports a link here
                raise OSError(errno.ELOOP, "it is a link") from error

    def move(self, source: str, path: str) -> None:
        with self._beside(source) as (old_folder, old_name), self._beside(path) as (folder, name):
            os.rename(old_name, name, src_dir_fd=old_folder, dst_dir_fd=folder)

    def remove(self, path: str) -> None:
        """Remove a file, a link, or a folder that holds nothing but bytecode."""
        with self._beside(path) as (folder, name):
            if not stat.S_ISDIR(os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode):
                return os.unlink(name, dir_fd=folder)
            import shutil

            with self._beside(f"{path}/__pycache__") as (inside, cache):
                if os.listdir(inside) == [cache]:
                    shutil.rmtree(cache, dir_fd=inside)
            return os.rmdir(name, dir_fd=folder)

    def walk(self, enter: Callable[[str], bool], top: str = ".") -> Iterator[tuple[str, Entries]]:
        """Each readable folder's path prefix and entries, which can be asked for their `stat` until the next."""

        def visit(parent: int, name: str, prefix: str) -> Iterator[tuple[str, Entries]]:
            try:
                folder = os.open(name, _FOLDER, dir_fd=parent)
            except (FileNotFoundError, NotADirectoryError, PermissionError):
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

        with self._beside(top) as (parent, name):
            yield from visit(parent, name, "" if top == "." else f"{top}/")

    @contextmanager
    def _beside(self, path: str) -> Iterator[tuple[int, str]]:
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

    @contextmanager
    def _replacing(self, path: str) -> Iterator[tuple[int, str]]:
        with self._beside(path) as (folder, name):
            draft = draft_of(name)
            with suppress(FileNotFoundError):
                os.unlink(draft, dir_fd=folder)
            try:
                yield folder, draft
                os.rename(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(draft, dir_fd=folder)
