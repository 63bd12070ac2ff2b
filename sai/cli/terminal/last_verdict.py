"""Whether the last verdict still speaks for the files."""

from contextlib import suppress
from pathlib import Path

from sai.core.events import Check
from sai.git.command import GitError
from sai.git.commits import stamp_of
from sai.git.head import head_of


class LastVerdict:
    """A verdict counts for a commit only while the files are as they were when it was given. The methods block."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._check: Check | None = None
        self._stamp: object = None

    def note(self, check: Check | None) -> None:
        """This is the verdict on the files as they are now."""
        self._check = None
        with suppress(GitError):
            if check and head_of(self._root):
                self._check, self._stamp = check, stamp_of(self._root)

    def current(self) -> Check | None:
        """None if there was none, or anything has changed since."""
        return self._check if self._check and self._stamp == stamp_of(self._root) else None
