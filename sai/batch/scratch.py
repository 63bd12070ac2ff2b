"""Each worker's folder of worktrees. Its lock shows that the worker lives; what a dead one left is swept."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sai.core.places import cache_folder, project_key, state_folder


@contextmanager
def worker_folder(worker: str) -> Iterator[Path]:
    """A folder that stays locked while the worker is inside. Those of dead workers are removed first."""
    parent = cache_folder("batch").resolve()
    folder = parent / worker
    with _opened(parent) as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)  # Else another's sweep could take this folder before it is locked.
        for other in parent.iterdir():
            if not is_running(other.name):
                _sweep(other)
        folder.mkdir()
        with _opened(folder) as life:
            fcntl.flock(life, fcntl.LOCK_EX)
            fcntl.flock(turn, fcntl.LOCK_UN)
            try:
                yield folder
            finally:
                _sweep(folder)


def is_running(worker: str) -> bool:
    """Whether this worker lives on this machine."""
    try:
        with _opened(cache_folder("batch") / worker) as life:
            fcntl.flock(life, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


@contextmanager
def task_folder(worker: Path) -> Iterator[Path]:
    """A folder for one task, removed afterwards with all that it holds."""
    folder = Path(tempfile.mkdtemp(dir=worker))
    try:
        yield folder
    finally:
        _remove(folder)


@contextmanager
def passing_project(worker: Path, root: Path) -> Iterator[None]:
    """An agent keeps an undo store and caches for `root`, which must go when its task ends."""
    note = worker / f"{project_key(root.resolve())}.project"
    note.touch()  # It stays for the sweep: a kill, or a snapshot that ends late, leaves something behind.
    try:
        yield
    finally:
        _forget(note)


def _sweep(worker: Path) -> None:
    for note in worker.glob("*.project"):
        _forget(note)
    _remove(worker)


def _forget(note: Path) -> None:
    _remove(state_folder("undo") / note.stem)
    for cached in cache_folder().glob(f"*/{note.stem}*"):
        if cached.is_dir():
            _remove(cached)
        else:
            cached.unlink(missing_ok=True)


def _remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    # What is left is in folders that a tool made read-only, as Go does.
    for parent, folders, _ in os.walk(folder):
        for path in (os.path.join(parent, name) for name in folders):
            if not os.path.islink(path):
                with suppress(OSError):
                    os.chmod(path, 0o700)
    shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _opened(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
