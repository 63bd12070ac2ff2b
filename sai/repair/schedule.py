"""What each of a small model's attempts works on."""

from collections.abc import Iterator, Sequence
from itertools import batched

from sai.code.sources import Sources
from sai.code.test_files import is_test_path
from sai.repair.asking import FOR_LINE, Suspect
from sai.repair.clues import Heat
from sai.repair.evidence import SMALL_LIMIT, gather
from sai.repair.hot_lines import hot_lines
from sai.workspace.workspace import Workspace

QUICK_EXCERPT = 900
"""Characters. A slow model reads and rewrites a longer one in the time that it takes to try six lines."""
FUNCTION_ATTEMPTS = 20
LINES_AT_A_TIME = 3


def schedule(workspace: Workspace, failure: str, request: str, heat: Heat) -> list[Suspect]:
    """The suspect of each attempt, in order. Empty if the failure points to no code."""
    sources = Sources(workspace)
    found = gather(sources, failure, request, SMALL_LIMIT, is_test_path, heat)
    functions = [Suspect(each, name) for each in found if not each.is_test for name in each.functions or (None,)]
    if not functions:
        return []
    lines = [Suspect(*each) for each in hot_lines(sources, failure, heat, is_test_path)]
    groups = batched(lines, LINES_AT_A_TIME, strict=False)
    plan = []
    for function in _in_turns(functions):
        # A line's attempts follow one another, so that the server still has their prompt in its cache.
        group = [line for line in next(groups, ()) for _ in FOR_LINE]
        plan += group
        if not group or len(function.excerpt.text) <= QUICK_EXCERPT:
            plan.append(function)
    return plan


def _in_turns(functions: Sequence[Suspect]) -> Iterator[Suspect]:
    """The second likeliest gets half as many attempts as the first, the third a third as many, and so on."""
    tries = [0] * len(functions)
    for _ in range(FUNCTION_ATTEMPTS):
        rank = min(range(len(functions)), key=lambda rank: (tries[rank] + 1) * (rank + 1))
        tries[rank] += 1
        yield functions[rank]
