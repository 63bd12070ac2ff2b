"""The map as the model reads it: a few files, each with the definitions that are most like the request."""

import math
from collections.abc import Iterable
from itertools import islice, pairwise

from sai.code.map.index import MAX_FILE_BYTES
from sai.code.map.words import definitions_in, terms_of
from sai.core.errors import ToolError
from sai.workspace.workspace import Workspace

HEADING = "Files that may be concerned, likeliest first (a guess), with symbol:line"
MAX_BYTES = 1500
"""Paths and line numbers run to about three bytes a token, so this stays under 600 tokens."""
MOST_FILES = 12
FILES_WITH_SYMBOLS = 6
SYMBOLS = 4


def listing(workspace: Workspace, ranked: Iterable[str], request: str) -> str:
    """Empty if no file is ranked."""
    lines = [HEADING]
    for path in islice((each for each in ranked if _is_open(workspace, each)), MOST_FILES):
        if _size([*lines, path]) <= MAX_BYTES:
            lines.append(path)
    stems = {term.replace(" ", "") if " " in term else term.removesuffix("s")[:6] for term in terms_of(request)}
    for at, path in enumerate(lines[1 : FILES_WITH_SYMBOLS + 1], 1):
        symbols = " ".join(_symbols(workspace, path, stems))
        if symbols and _size([*lines, f" {symbols}"]) <= MAX_BYTES:
            lines[at] = f"{path}: {symbols}"
    return "\n".join(lines) if lines[1:] else ""


def _is_open(workspace: Workspace, path: str) -> bool:
    try:
        return (workspace.root / workspace.resolve(path)).is_file()
    except ToolError:
        return False


def _size(lines: list[str]) -> int:
    return len("\n".join(lines).encode())


def _symbols(workspace: Workspace, path: str, stems: set[str]) -> list[str]:
    """A word counts for more in a name than in a body, and the fewer definitions have it."""
    try:
        text = workspace.read_text(path)[:MAX_FILE_BYTES]
    except ToolError:
        return []
    starts = [*definitions_in(text), ("", len(text))]
    bodies = {(name, start): _folded(text[start:stop]) for (name, start), (_, stop) in pairwise(starts)}
    scores = dict.fromkeys(bodies, 0.0)
    for stem in stems:
        having = [key for key, body in bodies.items() if stem in body]
        for name, start in having:
            scores[name, start] += math.log(1 + len(bodies) / len(having)) * (3 if stem in _folded(name) else 1)
    best = sorted(scores, key=lambda key: -scores[key])[:SYMBOLS]
    good = [key for key in best if scores[key] > scores[best[0]] / 2]
    return [name[:80] + ":" + str(text.count("\n", 0, start) + 1) for name, start in good]


def _folded(text: str) -> str:
    return text.lower().replace("_", "")
