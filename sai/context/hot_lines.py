"""Single lines that a traced run points to, for a model that is poor at finding a fault but can mend a line."""

from collections.abc import Callable
from heapq import nlargest

from sai.context.clues import place_at, stacks_in
from sai.context.evidence import Excerpt
from sai.context.sources import Source, Sources
from sai.context.suspects import SHARPNESS, Heat
from sai.workspace.workspace import Workspace

MOST_LINES = 10
BEFORE, AFTER = 10, 5
IN_TRACEBACK = 3


def hot_lines(
    workspace: Workspace, failure: str, heat: Heat, is_test: Callable[[str], bool]
) -> list[tuple[Excerpt, str, int]]:
    """The code around each, its function and its number, likeliest first."""
    sources = Sources(workspace)
    raised = {(stack[0].place.source.path, stack[0].line) for stack in stacks_in(failure, sources)}
    scores = {}
    for (path, line), value in heat.items():
        if not is_test(path) and (source := sources.read(path)) and 0 < line <= len(source.lines):
            words = len(source.lines[line - 1].partition("#")[0].split())  # More code has more room for a fault.
            if words and line != place_at(source, line).about.line:
                scores[source, line] = value**SHARPNESS * words * (IN_TRACEBACK if (path, line) in raised else 1)
    found: list[tuple[Excerpt, str, int]] = []
    for source, line in nlargest(MOST_LINES, scores, key=scores.__getitem__):
        # Lines share an excerpt where they can, since a server keeps the last prompt in its cache.
        shared = (each for each, *_ in found if each.path == source.path and each.start < line <= each.end)
        found.append((next(shared, None) or _around(source, line), place_at(source, line).about.full_name, line))
    return found


def _around(source: Source, line: int) -> Excerpt:
    about = place_at(source, line).about
    start, end = max(about.start, line - BEFORE), min(about.end, line + AFTER)
    return Excerpt(source.path, start, end, "\n".join(source.lines[start - 1 : end]), "...", is_test=False)
