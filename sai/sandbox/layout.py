"""What one command may see and change, in terms that every backend can enforce."""

import functools
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, Literal, NamedTuple
lazy import tomllib

from sai.core.errors import ToolError
from sai.core.grants import Address
from sai.core.places import bundled
from sai.core.view import View


class Reach(NamedTuple):
    """What a command may reach through sai's proxy, beside the hosts that the user has allowed for all."""

    hosts: Sequence[Address] = ()
    indexes: Sequence[str] = ()
    """The kinds of package index, as sandbox/commands.toml names them."""
    ask: Callable[[Address], bool] | None = None
    """Decides about any other host. It is called on a thread, and may wait for a person."""


class Access(NamedTuple):
    """What a command gets beyond reading the project."""

    write: bool = False
    network: bool = False
    """The machine's whole network."""
    git: bool = False
    packages: bool = False
    """With `write`: it may change the inside of .venv and node_modules."""
    caches: bool = False
    """Without `write`: it is a job, which gets a view of its own, or at least private folders for its caches."""
    view: View | None = None
    """What it sees in the project's place."""
    reach: Reach | None = None
    programs: bool = False
    """It does more than look at files."""

    @property
    def runs_programs(self) -> bool:
        """If so it gets what programs need: the plain settings of a .env, and the user's services."""
        return self.programs or self.view is not None

    @property
    def exceeds_a_check(self) -> bool:
        """Whether it has a right that sai's own runs of the tests lack."""
        return bool(self.network or self.packages or self.git or self.reach)


class Mount(NamedTuple):
    """A rule for a path and all below it. `source` is shown in its place, by backends that can."""

    kind: Literal["read", "write", "hide"]
    path: str
    source: str = ""


class Route(NamedTuple):
    """How a command reaches what it may. By default it has a network with nothing in it."""

    network: int | None = None
    """One of the holder's, to join."""
    names: Mapping[str, str] = MappingProxyType({})
    """The number under which each service's name is found there."""
    variables: Mapping[str, str] = MappingProxyType({})
    local_ports: Sequence[int] = ()
    """Where there is no private network: the ports of the machine's localhost to allow. 0 means all."""


class Layout(NamedTuple):
    """`mounts` lists parents before children; a later rule overrides an earlier one."""

    root: str
    mounts: list[Mount]
    access: Access
    tmp: str
    cache: str
    environment: Mapping[str, str]
    route: Route = Route()
    sockets: Sequence[str] = ()
    uses_overlays: bool = False
    """Some sources of `mounts` exist only among the holder's mounts."""


class SandboxUnavailable(ToolError):
    """No sandbox can start here, so the command did not run."""


@functools.cache
def bundled_table(name: str) -> dict[str, Any]:
    """One of the TOML files in sandbox/, read once."""
    return tomllib.loads((bundled("sandbox") / f"{name}.toml").read_text())
