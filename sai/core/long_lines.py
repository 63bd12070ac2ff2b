"""Lines that would flood a screen or a model: progress bars, and changes within one huge line."""

import re
from itertools import groupby

from sai.core.sequences import shared_length

LONGEST_LINE = 2000
AROUND = 80
"""Characters that are shown on each side of a change in a longer line."""

_BLANK = re.compile(rb"(?:\s|\x1b\[[0-?]*[ -/]*[@-~])*")


def last_states(data: bytes) -> bytes:
    """Each line that carriage returns redrew, as it was left. More output may be added, and this applied again."""
    if b"\r" not in data:
        return data
    *lines, unfinished = data.replace(b"\r\n", b"\n").split(b"\n")
    ending = unfinished.rpartition(b"\r")[2]
    if b"\r" in unfinished and _BLANK.fullmatch(ending):
        unfinished = _last_state(unfinished) + b"\r" + ending
    else:
        unfinished = ending
    return b"\n".join([*map(_last_state, lines), unfinished])


def _last_state(line: bytes) -> bytes:
    if b"\r" not in line:
        return line
    return next((state for state in reversed(line.split(b"\r")) if not _BLANK.fullmatch(state)), b"")


def shortened_diff(diff: str) -> str:
    """A diff for a person to read. Of a very long line it keeps the part that changed, and says what is left out."""
    lines = diff.split("\n")
    if max(map(len, lines)) <= LONGEST_LINE:
        return diff
    shown: list[str] = []
    for _, run in groupby(lines, lambda line: line.startswith(("-", "+", "\\"))):
        block = list(run)
        old = [at for at, line in enumerate(block) if line.startswith("-")]
        new = [at for at, line in enumerate(block) if line.startswith("+")]
        partner = dict(zip(old, new, strict=False)) | dict(zip(new, old, strict=False))
        for at, line in enumerate(block):
            other = block[partner[at]] if at in partner else ""
            shown.append(line if len(line) <= LONGEST_LINE else line[0] + _where_it_differs(line[1:], other[1:]))
    return "\n".join(shown)


def _where_it_differs(line: str, other: str) -> str:
    start = shared_length(line, other)
    stop = len(line) - shared_length(line[start:][::-1], other[start:][::-1])
    start, stop = max(start - AROUND, 0), min(stop + AROUND, len(line))
    changed = line[start:stop]
    if len(changed) > LONGEST_LINE:
        changed = changed[: 4 * AROUND] + _left_out(len(changed) - 8 * AROUND) + changed[-4 * AROUND :]
    return _left_out(start) + changed + _left_out(len(line) - stop)


def _left_out(count: int) -> str:
    return f"[… {count:,} characters …]" if count else ""
