"""What the workspace hands to the sandbox, so that a command sees a private view of the project."""

from collections.abc import Sequence
from typing import NamedTuple


class View(NamedTuple):
    """All paths are absolute. Those in `read_only` and `writable` are parts of the real project, shown as they are."""

    folder: str
    """What to show in the project's place. For a command that runs in place, it is the project."""
    written: str
    """Where the command's writes land."""
    mount: Sequence[str] = ()
    """A command that fills `folder` in a new user namespace, and then runs its arguments there as root."""
    read_only: Sequence[str] = ()
    writable: Sequence[str] = ()
    room: int | None = None
    """The most bytes that the project's own disk could take, if what is written may go there."""
    stands_apart: bool = False
    """Nothing can mount it at the project's path, so the command must go to `folder`."""
    python_path: Sequence[str] = ()
    """If it stands apart, these must come before an editable install that leads to the real project."""

    @property
    def is_overlay(self) -> bool:
        """Whether writes land apart from the files that it shows."""
        return self.written != self.folder
