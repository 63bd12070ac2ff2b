"""sai's own git commands, which run outside the sandbox and so must start no program that a project names."""

import os
import subprocess
from pathlib import Path

from sai.core.errors import SaiError
from sai.core.paths import trusted_program
from sai.core.text import one_line

TIMEOUT = 900
NO_SETTINGS = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_COUNT": "0"}
"""Without the user's settings no filter is defined, so no .gitattributes can start one."""

_FIXED = {"GIT_TERMINAL_PROMPT": "0", "GIT_ALLOW_PROTOCOL": "file:git:http:https:ssh"}
_INHERITED = ("GIT_SSH", "GIT_SSL", "GIT_ASKPASS", "GIT_EXEC_PATH", "GIT_CONFIG_", "GIT_AUTHOR_", "GIT_COMMITTER_")
_QUIET = ("-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=false", "-c", "maintenance.auto=false")


class GitError(SaiError):
    pass


def program(folder: Path) -> str:
    """The user's git, and never one that a command could have put in the project."""
    found = trusted_program("git", Path(os.path.realpath(folder)))
    if not found:
        raise GitError("git is not installed; install it")
    return found


def git_bytes(
    folder: Path, *arguments: str, given: bytes = b"", variables: dict[str, str] | None = None, seconds: float = TIMEOUT
) -> bytes:
    # Under a hook or `git rebase -x`, GIT_DIR and GIT_INDEX_FILE would aim every command at the user's checkout.
    kept = {name: value for name, value in os.environ.items() if name[:4] != "GIT_" or name.startswith(_INHERITED)}
    try:
        ended = subprocess.run(
            [program(folder), "-C", folder, *_QUIET, *arguments],
            input=given,
            env=kept | _FIXED | (variables or {}),
            capture_output=True,
            timeout=seconds,
        )
    except subprocess.TimeoutExpired:
        raise GitError(f"git {arguments[0]} took more than {seconds:g} s") from None
    if ended.returncode:
        raise GitError(f"git {arguments[0]}: {one_line(os.fsdecode(ended.stderr), 400)}")
    return ended.stdout


def git(folder: Path, *arguments: str, given: bytes = b"", variables: dict[str, str] | None = None) -> str:
    return os.fsdecode(git_bytes(folder, *arguments, given=given, variables=variables)).removesuffix("\n")


def succeeds(folder: Path, *arguments: str) -> bool:
    try:
        git(folder, *arguments)
    except GitError:
        return False
    return True
