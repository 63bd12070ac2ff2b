"""What commands see beyond the project: toolchains, the user's settings, and the code that it is built with."""

import contextlib
import os
from collections.abc import Callable
from pathlib import Path

from sai.core.paths import inside
from sai.core.policy import Policy
from sai.core.secrets.files import is_dotenv
from sai.sandbox import environments, host, neighbours, secrets
from sai.sandbox.copies import Copies, user_settings
from sai.sandbox.git_settings import GitSettings
from sai.sandbox.layout import Access, Mount
from sai.sandbox.masks import Masks
from sai.sandbox.packages import tool_cache_mounts
from sai.sandbox.survey import Found


class Surroundings:
    """It is worked out once, so nothing that a command writes in the project can widen it meanwhile."""

    def __init__(self, policy: Policy, copies: Copies, masks: Masks, git: GitSettings) -> None:
        self._policy = policy
        self._masks = masks
        root = policy.root
        self.workspace = neighbours.workspace_of(root)
        self._tools = [*host.readable_paths(root), *environments.tool_records(), *git.named_paths()]
        self._dependencies = neighbours.path_dependencies(root, self.workspace)
        self._code = [*filter(None, [self.workspace]), *self._dependencies, *host.library_folders(root)]
        self._settings = user_settings(policy, copies)
        self._beside_programs = [path for folder in host.path_folders(root) for path in _secrets_in(folder, policy)]

    @property
    def readable(self) -> list[str]:
        """Every path that is shown as it is."""
        return [*self._tools, *self._searched()]

    @property
    def sockets(self) -> list[str]:
        """Those that the user named as services."""
        return [each for each in self._policy.grants.of("services") if each.startswith("/") and os.path.exists(each)]

    def mounts(self, access: Access, look: Callable[[str], Found], is_open: Callable[[str], bool]) -> list[Mount]:
        """`look` surveys a folder, and `is_open` tells the secret files that this command gets as they are."""
        root = str(self._policy.root)
        mounts = [Mount("read", path) for path in _outermost(self.readable) if not inside(path, root)]
        mounts += [*self._settings, *(Mount("read", path) for path in self.sockets if access.runs_programs)]
        mounts += self._masks.mounts(self._beside_programs, "/", Access())
        for folder in _outermost(self._searched()):
            if os.path.isdir(folder) and not inside(folder, root):
                found = look(folder)
                outside = [path for path in (*found.secrets, *found.buried) if not inside(path, root)]
                masked = [path for path in secrets.learn(self._policy, outside) if not is_open(path)]
                mounts += self._masks.mounts(masked, os.path.realpath(folder), access)
                closed = [*found.sealed, *found.hidden, *(found.protected if folder in self._dependencies else ())]
                closed = [path for path in closed if not (inside(path, root) or os.path.islink(path))]
                mounts += [Mount("hide", path) for path in closed if path not in self.sockets]
        if access.packages:
            mounts += self._for_an_install([mount.path for mount in mounts if mount.kind == "read"])
        elif self.workspace and access.runs_programs:
            mounts += tool_cache_mounts(self._policy.root, _folders([f"{self.workspace}/node_modules"]), True)
        return mounts + self._masks.granted_outside(access)

    def _for_an_install(self, shown: list[str]) -> list[Mount]:
        """Of a venv, only the parts that are shown anyway: it may have been made inside another project."""
        places = environments.installed_into(self._policy.root)
        parts = [path for place in places for path in (place, *(f"{place}/{name}" for name in host.PREFIX_PARTS))]
        visible = [path for path in _folders(parts) if any(inside(path, each) for each in shown)]
        return [Mount("write", path) for path in visible]

    def _searched(self) -> list[str]:
        granted = (os.path.realpath(Path(each).expanduser()) for each in self._policy.grants.of("read"))
        return [*self._code, *map(str, self._policy.readable), *granted]


def _outermost(paths: list[str]) -> list[str]:
    kept: list[str] = []
    for path in sorted(set(paths)):
        if not any(inside(path, folder) for folder in kept):
            kept.append(path)
    return kept


def _folders(paths: list[str]) -> list[str]:
    return [path for path in paths if os.path.isdir(path) and not os.path.islink(path)]


def _secrets_in(folder: str, policy: Policy) -> list[str]:
    """People keep a .env beside their scripts. The system's own folders have none, and thousands of names."""
    if inside(os.path.realpath(folder), "/usr"):
        return []
    with contextlib.suppress(OSError):
        paths = [f"{folder}/{name}" for name in os.listdir(folder) if policy.may_be_secret(f"{folder}/{name}")]
        data = [path for path in paths if is_dotenv(os.path.basename(path)) or not os.access(path, os.X_OK)]
        return secrets.learn(policy, data)
    return []
