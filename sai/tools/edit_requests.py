"""Putting changes to the gate, and reading its answer."""

from collections.abc import Sequence

from sai.approval import ApprovalRequest, Decision
from sai.workspace.changes import Change
from sai.workspace.kinds import is_sensitive
from sai.workspace.tree import Tree


def request_for(description: str, changes: Sequence[Change], diff: str) -> ApprovalRequest:
    paths = [change.path for change in changes]
    destroys = any(change.after is None for change in changes)
    return ApprovalRequest("edit", description, diff, paths, destroys=destroys, sensitive=any(map(is_sensitive, paths)))


def chosen_hunks(changes: Sequence[Change], decision: Decision) -> dict[Change, set[int]]:
    """The accepted hunks of each change that was not accepted whole. One without hunks goes only with all the rest."""
    if decision.hunks is None:
        return {}
    accepted, first, chosen = set(decision.hunks), 0, {}
    for change in changes:
        own = {number for number in range(len(change.hunks)) if first + number in accepted}
        if not own or len(own) < len(change.hunks):
            chosen[change] = own
        first += len(change.hunks)
    return {} if accepted.issuperset(range(first)) and first else chosen


def about_hard_links(tree: Tree, changes: Sequence[Change]) -> str:
    """What to say of the files that these changes will part from their other names. Ask before they are made."""
    rewritten = [change.path for change in changes if change.before and change.after and change.before.kind == "file"]
    linked = [path for path in rewritten if (status := tree.stat(path)) and status.st_nlink > 1]
    return f"No longer a hard link, so its other names keep the old text: {', '.join(linked)}" if linked else ""
