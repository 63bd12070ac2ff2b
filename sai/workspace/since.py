"""A workspace whose changes are not a request's, but all that differs from a commit."""

import os
from collections.abc import Sequence
from typing import override

from sai.core.errors import ConfigError, ToolError
from sai.core.policy import Policy
from sai.git.differences import differences
from sai.workspace.changes import Change, between
from sai.workspace.tree import parents
from sai.workspace.workspace import Workspace

MAX_FILES = 20_000


class ChangedWorkspace(Workspace):
    """`base` is a branch or commit, whose merge base with HEAD is the starting point. None means HEAD."""

    def __init__(self, policy: Policy, overlay: bool, reports: Sequence[str], base: str | None) -> None:
        super().__init__(policy, overlay, reports)
        found = differences(self.root, base, self._is_work, MAX_FILES)
        changes = (self._change(path, old, mode) for path, (old, mode) in sorted(found.items()))
        self._changes = [change for change in changes if change]

    @override
    def changes(self) -> list[Change]:
        return list(self._changes)

    def _is_work(self, path: str) -> bool:
        """Not a secret, a link, or part of the packages and caches that nobody thought to ignore."""
        is_aside = self.policy.is_secret(path) or any(map(self.policy.is_generated, parents(path)))
        return not (is_aside or os.path.islink(self.root / path))

    def _change(self, path: str, old: bytes | None, mode: int) -> Change | None:
        try:
            new = self.read_bytes(path) if os.path.isfile(self.root / path) else None
        except ToolError as error:
            raise ConfigError(f"{error}; commit it to the base, or have git ignore it") from None
        # git lists a file that was only touched, and may have converted its line ends.
        if new == old or (new and new.replace(b"\r\n", b"\n") == old):
            return None
        return between(path, old, new, mode)
