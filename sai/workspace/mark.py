"""A point within a request, to compare with or go back to."""

from sai.workspace.changes import Change
from sai.workspace.workspace import Workspace


class Mark:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._then = {change.path: change for change in workspace.changes()}

    def changes(self) -> list[Change]:
        """What the request has changed since."""
        now = {change.path: change for change in self._workspace.changes()}
        since = [change for path, change in now.items() if path not in self._then]
        since += [
            then.to(then.after, now[path].after if path in now else then.before) for path, then in self._then.items()
        ]
        return [change for change in since if change.before != change.after]
