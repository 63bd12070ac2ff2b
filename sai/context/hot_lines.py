"""Single lines that a traced run points to, for a model that is poor at finding a fault but can mend a line."""

from collections.abc import Callable

from sai.context.clues import place_at, stacks_in
from sai.context.evidence import Excerpt
from sai.context.sources import Sources
from sai.context.suspects import SHARPNESS, Heat
from sai.workspace.workspace import Workspace

BEFORE, AFTER = 10, 4
IN_TRACEBACK = 3


def hot_lines(
    workspace: Workspace, failure: str, heat: Heat, is_test: Callable[[str], bool]
) -> list[tuple[Excerpt, int]]:
    """Each line's number, with the code around it, likeliest first. A longer line has more room for a fault."""
    sources = Sources(workspace)
    raised = {(stack[0].place.source.path, stack[0].line) for stack in stacks_in(failure, sources)}
    scores = {}
    for (path, line), value in heat.items():
        if not is_test(path) and (source := sources.read(path)) and 0 < line <= len(source.lines):
            about = place_at(source, line).about
            start, end = max(about.start, line - BEFORE), min(about.end, line + AFTER)
            excerpt = Excerpt(path, start, end, "\n".join(source.lines[start - 1 : end]), "...", is_test=False)
            words = len(source.lines[line - 1].partition("#")[0].split()) * (line != about.line)
            scores[excerpt, line] = value**SHARPNESS * words * (IN_TRACEBACK if (path, line) in raised else 1)
    return sorted(filter(scores.get, scores), key=lambda each: -scores[each])
