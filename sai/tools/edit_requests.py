"""Putting changes to the gate, and reading its answer."""

from collections.abc import Sequence

from sai.approval import ApprovalRequest, Decision
from sai.workspace.changes import Change
from sai.workspace.kinds import is_sensitive
from sai.workspace.tree import Tree


def request_for(description: str, changes: Sequence[Change], diff: str) -> ApprovalRequest:
    """What the gate is asked about these changes."""
    paths = [change.path for change in changes]
    destroys = any(change.after is None for change in changes)
    return ApprovalRequest("edit", description, diff, paths, destroys=destroys, sensitive=any(map(is_sensitive, paths)))


def chosen_hunks(changes: Sequence[Change], decision: Decision) -> dict[Change, set[int]]:
    """The accepted hunks of each change that was not accepted whole, counted from 0 within that change.

    A change without hunks, such as a binary file's, is accepted only when every hunk of the others is.
    """
    if decision.hunks is None:
        return {}
    accepted = set(decision.hunks)
    total = sum(len(change.hunks) for change in changes)
    if total and accepted.issuperset(range(total)):
        return {}
    chosen, first = {}, 0
    for change in changes:
        own = {number for number in range(len(change.hunks)) if first + number in accepted}
        if not own or len(own) < len(change.hunks):
            chosen[change] = own
        first += len(change.hunks)
    return chosen


def about_hard_links(tree: Tree, changes: Sequence[Change]) -> str:
    """What to say of the files that these changes will part from their other names. Ask before they are made."""
    linked = [change.path for change in changes if _parts_a_hard_link(tree, change)]
    if not linked:
        return ""
    return f"No longer a hard link, so its other names keep the old text: {', '.join(linked)}"


def _parts_a_hard_link(tree: Tree, change: Change) -> bool:
    if not (change.before and change.after and change.before.kind == "file"):
        return False
    status = tree.stat(change.path)
    return status is not None and status.st_nlink > 1
