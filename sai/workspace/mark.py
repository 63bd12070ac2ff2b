"""A point within a request, to compare with or go back to."""

from sai.workspace.changes import Change
from sai.workspace.workspace import Workspace


class Mark:
    """It remembers the request's changes as they are when it is made."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._then = {change.path: change for change in workspace.changes()}

    def changes(self) -> list[Change]:
        """What the request has changed since."""
        now = {change.path: change for change in self._workspace.changes()}
        since = [then.reversed() for path, then in self._then.items() if path not in now]
        for path, change in now.items():
            then = self._then.get(path)
            # A different `before` is a version that the user wrote since, and the one to go back to.
            since.append(change.to(then.after, change.after) if then and then.before == change.before else change)
        return [change for change in since if change.before != change.after]
