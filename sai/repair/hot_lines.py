"""Single lines that a traced run points to, for a model that is poor at finding a fault but can mend a line."""

from collections.abc import Callable
from heapq import nlargest

from sai.code.sources import Sources
from sai.repair.clues import Frame, Heat, frames_in, stacks_in
from sai.repair.evidence import Excerpt
from sai.repair.suspects import SHARPNESS

MOST_LINES = 10
BEFORE, AFTER = 10, 5
IN_TRACEBACK = 3


def hot_lines(
    sources: Sources, failure: str, heat: Heat, is_test: Callable[[str], bool]
) -> list[tuple[Excerpt, str, int]]:
    """The code around each, its function and its number, likeliest first."""
    raised = {(stack[0].place.source, stack[0].line) for stack in stacks_in(failure, sources)}
    scores = {}
    for frame, value in frames_in(heat, sources):
        (source, about), line = frame
        words = len(source.lines[line - 1].partition("#")[0].split())  # More code has more room for a fault.
        if words and line != about.line and not is_test(source.path):
            scores[frame] = value**SHARPNESS * words * (IN_TRACEBACK if (source, line) in raised else 1)
    found: list[tuple[Excerpt, str, int]] = []
    for frame in nlargest(MOST_LINES, scores, key=scores.__getitem__):
        (source, about), line = frame
        # Lines share an excerpt where they can, since a server keeps the last prompt in its cache.
        shared = (each for each, *_ in found if each.path == source.path and each.start < line <= each.end)
        found.append((next(shared, None) or _around(frame), about.full_name, line))
    return found


def _around(frame: Frame) -> Excerpt:
    (source, about), line = frame
    start, end = max(about.start, line - BEFORE), min(about.end, line + AFTER)
    return Excerpt(source.path, start, end, "\n".join(source.lines[start - 1 : end]), "...", is_test=False)
