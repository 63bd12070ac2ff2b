"""What one command may see and change, in terms that every backend can enforce."""

import functools
from typing import Any, Literal, NamedTuple

from sai.core.errors import ToolError
from sai.core.places import bundled
from sai.core.view import View


class Access(NamedTuple):
    """What a command gets beyond reading the project."""

    write: bool = False
    network: bool = False
    git: bool = False
    packages: bool = False
    """With `write`: it may change the inside of .venv and node_modules."""
    caches: bool = False
    """Without `write`: build tools still get private folders for their caches."""
    view: View | None = None
    """What it sees in the project's place."""


class Mount(NamedTuple):
    """A rule for a path and all below it. `source` is shown in its place, by backends that can."""

    kind: Literal["read", "write", "hide"]
    path: str
    source: str = ""


class Layout(NamedTuple):
    """`mounts` lists parents before children; a later rule overrides an earlier one."""

    root: str
    mounts: list[Mount]
    access: Access
    tmp: str
    cache: str


class SandboxUnavailable(ToolError):
    """No sandbox can start here, so the command did not run."""


@functools.cache
def bundled_table(name: str) -> dict[str, Any]:
    import tomllib

    return tomllib.loads((bundled("sandbox") / f"{name}.toml").read_text())
