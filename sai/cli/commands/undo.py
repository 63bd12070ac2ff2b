"""Take back the last request's changes."""

import argparse

from sai.core.policy import Policy
from sai.workspace.workspace import Workspace


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none of its own."""


def run(args: argparse.Namespace) -> int:
    report = Workspace(Policy(args.folder)).undo()
    print(report)
    return 1 if report.conflicts or report.uncovered else 0
