"""What the operating system offers for writing safely, and Python's `os` does not."""

import contextlib
import errno
import fcntl
import functools
import os
import shutil
import signal
import stat
import sys
from collections.abc import Collection
from pathlib import Path
from typing import Any
lazy import ctypes

_EXCHANGE = 2
_NO_REPLACE = 4 if sys.platform == "darwin" else 1
_UNSUPPORTED = (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP)
NOT_RENAMEABLE = (errno.EXDEV, errno.EACCES)
"""A thing on another disk, or in a read-only folder, can still be copied."""
_MOST_SYNCED_SINGLY = 32


def exchange(folder: int, first: str, second: str) -> None:
    """Swap two files of an open folder in one step, so that nothing written to either can be lost in between."""
    if _rename(folder, first, second, _EXCHANGE):
        return
    # NFS and the like cannot. `second` is still replaced in one step.
    spare = f"{first}~"
    status = os.stat(second, dir_fd=folder, follow_symlinks=False)
    if stat.S_ISLNK(status.st_mode):
        os.symlink(os.readlink(second, dir_fd=folder), spare, dir_fd=folder)
    else:
        opener = functools.partial(os.open, dir_fd=folder)
        with open(second, "rb", opener=opener) as source, open(spare, "wb", opener=opener) as copy:
            shutil.copyfileobj(source, copy)
        os.chmod(spare, stat.S_IMODE(status.st_mode), dir_fd=folder)
        os.utime(spare, ns=(status.st_atime_ns, status.st_mtime_ns), dir_fd=folder)
    os.rename(first, second, src_dir_fd=folder, dst_dir_fd=folder)
    os.rename(spare, first, src_dir_fd=folder, dst_dir_fd=folder)


def rename_to_free_name(folder: int, old: str, new: str) -> None:
    """Rename within an open folder. Raises FileExistsError rather than replace anything."""
    if _rename(folder, old, new, _NO_REPLACE):
        return
    if os.access(new, os.F_OK, dir_fd=folder):
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST))
    os.rename(old, new, src_dir_fd=folder, dst_dir_fd=folder)


def is_open_for_writing(folder: int, name: str) -> bool:
    """Whether some program holds this file open to write. Linux tells, by refusing a lease on it."""
    if sys.platform != "linux":
        return False
    try:
        file = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    except OSError:
        return False
    try:
        # A writer who comes meanwhile raises this signal. The usual one, SIGIO, would end sai.
        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except OSError as error:
        # NFS refuses every lease that its server has not delegated, so its refusal says nothing.
        return error.errno == errno.EAGAIN and not _is_on_network(file)
    finally:
        os.close(file)
    return False


def sync(paths: Collection[Path], disk: Path) -> None:
    """Wait until these files and folders would survive a power cut. All are on the same disk as `disk`."""
    if len(paths) <= _MOST_SYNCED_SINGLY:
        for path in paths:
            with contextlib.suppress(FileNotFoundError, NotADirectoryError, PermissionError):
                if path.is_dir() or (path.is_file() and not path.is_symlink()):
                    _call_on(path, os.fsync)
    elif sys.platform == "linux":
        _call_on(disk, _libc().syncfs)
    else:
        os.sync()


def remove_tree(path: Path) -> None:
    """Remove whatever is at `path`, even below folders that a command has closed."""
    if not path.is_dir() or path.is_symlink():
        path.unlink(missing_ok=True)
        return
    path.chmod(0o700)
    for folder, names, _ in os.walk(path):
        for name in names:
            if not os.path.islink(f"{folder}/{name}"):
                os.chmod(f"{folder}/{name}", 0o700)
    shutil.rmtree(path)


def copy_tree(source: Path, target: Path) -> None:
    """Copy a file, a link or a whole folder, with modes and times."""
    if source.is_dir() and not source.is_symlink():
        shutil.copytree(source, target, symlinks=True)
    else:
        shutil.copy2(source, target, follow_symlinks=False)


def size_of(path: Path) -> int:
    """The bytes in a file, or in all the files below a folder."""
    if not path.is_dir() or path.is_symlink():
        return path.lstat().st_size
    return sum(os.lstat(f"{folder}/{name}").st_size for folder, _, names in os.walk(path) for name in names)


def _call_on(path: Path, function: Any) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        function(descriptor)
    finally:
        os.close(descriptor)


def _is_on_network(file: int) -> bool:
    device = os.fstat(file).st_dev
    marker = f" {os.major(device)}:{os.minor(device)} "
    mounts = Path("/proc/self/mountinfo").read_text(errors="replace").splitlines()
    return any(marker in line and line.partition(" - ")[2].startswith(("nfs", "cifs", "smb")) for line in mounts)


def _rename(folder: int, old: str, new: str, flag: int) -> bool:
    """False where the system or the disk has no such rename."""
    function = getattr(_libc(), "renameatx_np" if sys.platform == "darwin" else "renameat2", None)
    if function is None:
        return False
    if function(folder, os.fsencode(old), folder, os.fsencode(new), flag) == 0:
        return True
    code = ctypes.get_errno()
    if code in _UNSUPPORTED:
        return False
    raise OSError(code, os.strerror(code))


@functools.cache
def _libc() -> Any:
    return ctypes.CDLL(None, use_errno=True)
