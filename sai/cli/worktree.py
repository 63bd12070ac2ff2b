"""Running a command's work in a worktree, and telling the user where it is."""

import os
import shlex
from collections.abc import Callable
from pathlib import Path

from sai.cli.options import ProjectOptions, SessionOptions
from sai.core.text import counted, printable
lazy from sai.git.worktrees import worktree_for


def enter_worktree(options: ProjectOptions, session: SessionOptions, say: Callable[[str], object]) -> str:
    """Point `options.folder` at the worktree, if one was asked for. Returns what to say at the end."""
    if not (session.worktree or session.branch):
        return ""
    tree = worktree_for(Path(options.folder).expanduser().resolve(), session.branch)
    options.folder = str(tree.root)
    # An active venv, or a node_modules/.bin, would lead back to the checkout's code.
    for name in os.environ.keys() & {"PATH", "PYTHONPATH", "NODE_PATH", "VIRTUAL_ENV"}:
        places = os.environ[name].split(os.pathsep)
        os.environ[name] = os.pathsep.join(_moved(place, tree.source, tree.top) for place in places)
    behind = f" It lacks your {counted(tree.left_behind, 'uncommitted change')}." if tree.left_behind else ""
    say(printable(f"Working on {tree.branch} in {tree.root}.{behind}"))
    return printable(
        f"The work is on {tree.branch} in {tree.root}.\n"
        f"To go on there: sai --branch {shlex.quote(tree.branch)} -c\n"
        f"To remove it: git worktree remove {shlex.quote(str(tree.top))}"
    )


def _moved(place: str, source: Path, top: Path) -> str:
    twin = top / Path(place).relative_to(source) if Path(place).is_relative_to(source) else None
    return str(twin) if twin and twin.exists() else place
