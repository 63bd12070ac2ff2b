"""Finding the state of a path on disk."""

import os
import stat

from sai.workspace.changes import Change, State, digest_of
from sai.workspace.tree import Tree, name_of

MAX_STORED_BYTES = 5_000_000
"""A larger file is never read: its size and time stand for its content, and it is moved rather than copied."""


def look(tree: Tree, path: str) -> tuple[State | None, bytes | None]:
    """The state of a path, and its content if it has any that is small enough."""
    status = tree.stat(path)
    if status is None or stat.S_ISCHR(status.st_mode):  # An overlay marks what was deleted with a device.
        return None, None
    mode = stat.S_IMODE(status.st_mode)
    if stat.S_ISLNK(status.st_mode):
        target = tree.link_target(path)
        return State("link", 0, digest_of(target)), target
    if stat.S_ISREG(status.st_mode):
        try:
            data = tree.read(path, MAX_STORED_BYTES)[0]
        except OSError:
            return State("file", mode, f"{status.st_size}@{status.st_mtime_ns}"), None
        return State("file", mode, digest_of(data)), data
    if stat.S_ISFIFO(status.st_mode):
        return State("fifo", mode), None
    if stat.S_ISDIR(status.st_mode):
        return State("folder", mode), None
    return opaque_state(path, status), None


def opaque_state(path: str, status: os.stat_result, packages: bool = False) -> State:
    """The state of something that is only ever moved whole."""
    return State("opaque", 0, f"{status.st_ino} {name_of(path)}", packages)


def state_for(change: Change, tree: Tree, at: str | None = None) -> State | None:
    """What is at the change's path now, or at `at`, in the form that its own two states have."""
    path = at or change.path
    opaque = [state for state in (change.before, change.after) if state and state.kind == "opaque"]
    status = tree.stat(path) if opaque else None
    if status is None:
        return None if opaque else look(tree, path)[0]
    found = opaque_state(change.path, status, opaque[0].packages)
    known = [state for state in opaque if state.digest.partition("/")[0] == found.digest]
    if known:
        return known[0]
    return found if stat.S_ISDIR(status.st_mode) else look(tree, path)[0]


def retired(state: State) -> State:
    """An opaque state that no later thing will equal, although a disk may give that thing the same inode."""
    return state._replace(digest=f"{state.digest}/{os.urandom(4).hex()}")


def with_inode(state: State, status: os.stat_result) -> State:
    """An opaque thing's state once it has been copied to another disk."""
    return state._replace(digest=f"{status.st_ino} {state.digest.partition(' ')[2]}")


def stamped_time(state: State) -> int | None:
    """The time that is part of a large file's state."""
    if state.kind != "file" or "@" not in state.digest:
        return None
    return int(state.digest.partition("@")[2] or 0)


def signature(status: os.stat_result) -> int:
    """Changes whenever the file does, since no program can set a ctime back."""
    return hash((status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino, status.st_mode))


def changed_since(status: os.stat_result, moment: int) -> bool:
    """Whether the file was touched after `moment`, in nanoseconds."""
    keeps_whole_seconds = status.st_ctime_ns % 10**9 == 0
    return status.st_ctime_ns > moment - (10**9 if keeps_whole_seconds else 0)
