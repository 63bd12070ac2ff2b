"""A background job's own view of the project. It can write there, sees later edits, and leaves nothing behind."""

import contextlib
import os
import shutil
import tempfile
import threading
from collections.abc import Iterator

from sai.core.view import View
from sai.sandbox.holder import Holder

_REFRESH_SECONDS = 0.25


@contextlib.contextmanager
def job_view(holder: Holder, root: str, scratch: str) -> Iterator[View | None]:
    """None where no overlay can be mounted."""
    with tempfile.TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True) as folder:
        upper, merged = f"{folder}/upper", f"{folder}/merged"
        try:
            os.mkdir(upper)
            shutil.copymode(root, upper)
            holder.mount_overlay(root, upper, f"{folder}/work", merged)
        except OSError:
            yield None
            return
        ended = threading.Event()

        def follow_edits() -> None:
            while not ended.wait(_REFRESH_SECONDS):
                holder.refresh(merged)

        threading.Thread(target=follow_edits, daemon=True).start()
        try:
            yield View(merged, upper)
        finally:
            ended.set()
            holder.unmount(merged)
