"""A sandbox's private folder. It is locked while in use, so one that a killed sai left can be told and deleted."""

import contextlib
import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

_PREFIX = "sai-sandbox-"


@contextlib.contextmanager
def scratch_folder() -> Iterator[str]:
    """The folder holds an empty `tmp`, made only once the lock is held."""
    for tmp in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/tmp"):
        with contextlib.suppress(OSError), _locked(tmp.parent) as lock:
            if os.fstat(lock).st_uid == os.getuid():
                shutil.rmtree(tmp.parent, ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True) as folder, _locked(Path(folder)):
        os.mkdir(f"{folder}/tmp")
        yield os.path.realpath(folder)


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[int]:
    lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield lock
    finally:
        os.close(lock)
