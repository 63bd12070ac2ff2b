"""What each of a small model's attempts works on."""

from itertools import chain, repeat

from sai.code.sources import Sources
from sai.code.test_files import is_test_path
from sai.repair.asking import Suspect
from sai.repair.clues import Heat
from sai.repair.evidence import SMALL_LIMIT, gather
from sai.repair.hot_lines import hot_lines
from sai.workspace.workspace import Workspace

QUICK_EXCERPT = 900
"""Characters. A slow model reads and rewrites a longer one in the time that it takes to try six lines."""
_FUNCTION_RANKS = (0, 0, 0, 1, 0, 2, 0, 1, 0, 3, 1, 2, 0, 4, 0, 1, 0, 2, 0, 0)
_LINE_RANKS = ((0, 0, 1, 1, 2), (0, 2, 3, 3, 4, 4, 1), (5, 6, 7, 0, 2), (8, 9, 5, 6, 7))
"""After a traced run, the lines to try before each of the first few functions."""


def schedule(workspace: Workspace, failure: str, request: str, heat: Heat) -> list[Suspect]:
    """The suspect of each attempt, in order. Empty if the failure points to no code."""
    sources = Sources(workspace)
    found = gather(sources, failure, request, SMALL_LIMIT, is_test_path, heat)
    functions = [Suspect(each, name) for each in found if not each.is_test for name in each.functions or (None,)]
    if not functions:
        return []
    lines = [Suspect(*each) for each in hot_lines(sources, failure, heat, is_test_path)]
    plan = []
    for rank, line_ranks in zip(_FUNCTION_RANKS, chain(_LINE_RANKS, repeat(())), strict=False):
        first, function = [lines[each] for each in line_ranks if each < len(lines)], functions[rank % len(functions)]
        plan += first if first and len(function.excerpt.text) > QUICK_EXCERPT else [*first, function]
    return plan
