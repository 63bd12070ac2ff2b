"""The one place that runs git on the host. That is outside the sandbox, so git must start no program of a project's.

Hooks and the file monitor are off for every command. `state.Reader` turns filters off too.
"""

import functools
import os
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sai.core.errors import SaiError
from sai.core.paths import trusted_program
from sai.core.text import one_line

if TYPE_CHECKING:
    from git import Git

TIMEOUT = 900
NO_SETTINGS = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_COUNT": "0"}
"""Without the user's settings no filter is defined, so no .gitattributes can start one."""

_FIXED = {"GIT_TERMINAL_PROMPT": "0", "GIT_ALLOW_PROTOCOL": "file:git:http:https:ssh"}
_INHERITED = ("GIT_SSH", "GIT_SSL", "GIT_ASKPASS", "GIT_EXEC_PATH", "GIT_CONFIG_", "GIT_AUTHOR_", "GIT_COMMITTER_")
_NO_PROGRAMS = ("-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=false", "-c", "maintenance.auto=false")


class GitError(SaiError):
    """git is missing, failed, or took too long."""


def program(folder: Path) -> str:
    """The user's git, and never one that a command could have put in the project."""
    found = trusted_program("git", Path(os.path.realpath(folder)))
    if not found:
        raise GitError("git is not installed; install it")
    return found


def git_bytes(
    folder: Path,
    *arguments: str,
    given: bytes = b"",
    variables: Mapping[str, str] | None = None,
    seconds: float = TIMEOUT,
    direct: bool = False,
) -> bytes:
    """What `git ARGUMENTS` prints in `folder`, with `given` as its input. Raises GitError if it fails.

    GitPython starts the command, unless it is `direct`. That is for the reads that every request makes, each of which
    takes a tenth of the time that importing GitPython does.
    """
    # `git config` starts no program, and would report the overrides as if they were the user's settings.
    overrides = () if arguments[0] == "config" else _NO_PROGRAMS
    command = [program(folder), "-C", str(folder), *overrides, *arguments]
    start = _start_directly if direct else _start_with_gitpython
    process = start(command, _environment(variables or {}))
    try:
        output, complaint = process.communicate(given, timeout=seconds)
    except subprocess.TimeoutExpired:
        raise GitError(f"git {arguments[0]} took more than {seconds:g} s") from None
    finally:
        process.kill()  # This does nothing to a process that has ended.
        process.poll()
    if process.returncode:
        raise GitError(f"git {arguments[0]}: {one_line(os.fsdecode(complaint), 400)}")
    return bytes(output)


def git(folder: Path, *arguments: str, given: bytes = b"", variables: Mapping[str, str] | None = None) -> str:
    """Like `git_bytes`, as text without its last newline."""
    return os.fsdecode(git_bytes(folder, *arguments, given=given, variables=variables)).removesuffix("\n")


def succeeds(folder: Path, *arguments: str) -> bool:
    """Whether the command exits with 0."""
    try:
        git(folder, *arguments)
    except GitError:
        return False
    return True


def as_variables(settings: Mapping[str, str]) -> dict[str, str]:
    """The variables that override these git settings. Unlike `-c`, they can name a key that has `=` in it."""
    first = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
    variables = {"GIT_CONFIG_COUNT": str(first + len(settings))}
    for number, (key, value) in enumerate(settings.items(), first):
        variables[f"GIT_CONFIG_KEY_{number}"] = key
        variables[f"GIT_CONFIG_VALUE_{number}"] = value
    return variables


def _environment(variables: Mapping[str, str]) -> dict[str, str]:
    # Under a hook or `git rebase -x`, GIT_DIR and GIT_INDEX_FILE would aim every command at the user's checkout.
    kept = {name: value for name, value in os.environ.items() if _is_inherited(name)}
    return {**kept, **_FIXED, **variables}


def _is_inherited(name: str) -> bool:
    return not name.startswith("GIT_") or name.startswith(_INHERITED)


def _start_directly(command: list[str], environment: dict[str, str]) -> Any:
    pipe = subprocess.PIPE
    return subprocess.Popen(command, env=environment, stdin=pipe, stdout=pipe, stderr=pipe)


def _start_with_gitpython(command: list[str], environment: dict[str, str]) -> Any:
    # GitPython adds `env` to the process's own variables, and leaves out those that are None.
    changes: dict[str, Any] = dict.fromkeys(os.environ) | environment
    # Its own timeout is a timer thread, which would keep sai alive after Ctrl-C. So the caller waits for the process.
    return _gitpython(command[0]).execute(
        command, istream=subprocess.PIPE, as_process=True, env=changes, allow_unsafe_options=True
    )


@functools.cache
def _gitpython(executable: str) -> Git:
    # On import, GitPython runs the first `git` on PATH unless this names one. That could be in the project's venv.
    variable = "GIT_PYTHON_GIT_EXECUTABLE"
    is_set_by_user = variable in os.environ
    os.environ.setdefault(variable, executable)
    try:
        from git import Git
    finally:
        if not is_set_by_user:
            os.environ.pop(variable, None)
    return Git()
