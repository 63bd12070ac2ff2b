"""Bring back what was last undone or reverted."""

from sai.cli.options import ProjectOptions
from sai.core.policy import Policy
from sai.workspace.workspace import Workspace


def run(options: ProjectOptions) -> int:
    """Print what came back. Exits 1 if some of it could not."""
    report = Workspace(Policy(options.folder)).redo()
    print(report)
    return 1 if report.conflicts or report.uncovered else 0
