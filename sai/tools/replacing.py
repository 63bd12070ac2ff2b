"""Replacing text in a file while every other byte stays as it is."""

import re
from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Iterator
from difflib import SequenceMatcher

from sai.core.decoding import with_lf
from sai.core.errors import ToolError
from sai.workspace.changes import split_lines

MAX_LISTED = 10
TAB_WIDTH = 4

_ODD_SPACES = re.compile("[\u00a0\u1680\u2000-\u200a\u202f\u205f\u3000]")
_TOKEN = re.compile(r"\s+|\w+|.")

Replacement = tuple[int, int, str]
"""Where a match starts and stops, and the text to put there."""


class NoMatch(ToolError):
    """The text to replace is not there."""


def replace(text: str, old: str, new: str, everywhere: bool = False) -> str:
    """`text` with `old` replaced by `new`, in its own line ends. Raises ToolError unless there is one match.

    If nothing matches exactly, whitespace may differ from `old`; words may not. `everywhere` allows several matches.
    """
    plain, old, new = with_lf(text), old.replace("\r\n", "\n"), new.replace("\r\n", "\n")
    found = _matches(plain, old, new)
    if not found:
        raise NoMatch(_nearest(plain, old))
    if len(found) > 1 and not everywhere:
        lines = ", ".join(str(plain.count("\n", 0, start) + 1) for start, _, _ in found[:MAX_LISTED])
        raise ToolError(f"`old` matches {len(found)} places (lines {lines}); include more context, or set all")
    # Where each dropped CR's line feed is in `plain`, to find the same places in `text`.
    crlfs = [each.start() - number for number, each in enumerate(re.finditer("\r\n", text))]
    pieces, done, usual = [], 0, _usual_end(text)
    for start, stop, replacement in found:
        start, stop = start + bisect_left(crlfs, start), stop + bisect_left(crlfs, stop)
        if start >= done:
            pieces += [text[done:start], _with_ends(replacement, text[start:stop], usual)]
            done = stop
    return "".join([*pieces, text[done:]])


def _matches(text: str, old: str, new: str) -> list[Replacement]:
    """The matches of the strictest kind that has any."""
    for find in (_exact_matches, _loose_matches, _matches_but_for_odd_spaces):
        if found := list(find(text, old, new)):
            return found
    return []


def _exact_matches(text: str, old: str, new: str) -> Iterator[Replacement]:
    for at in _occurrences(text, old):
        yield at, at + len(old), new


def rewrite(text: str, new: str) -> str:
    """`new`, with the line ends that `text` has."""
    if not re.search("[\r\n]", text):
        return new
    return _with_ends(new.replace("\r\n", "\n"), text, _usual_end(text))


def _usual_end(text: str) -> str:
    if "\n" not in text and "\r" in text:
        return "\r"
    return "\r\n" if text.count("\r\n") * 2 > text.count("\n") else "\n"


def _with_ends(new: str, replaced: str, usual: str) -> str:
    """A line keeps the end that it had, or takes that of the line that it replaces."""
    old = [(line.removesuffix("\r"), "\r\n" if line.endswith("\r") else "\n") for line in replaced.split("\n")[:-1]]
    *lines, last = new.split("\n")
    if len(old) == len(lines):
        return "".join(line + end for line, (_, end) in zip(lines, old, strict=True)) + last
    ends: dict[str, deque[str]] = defaultdict(deque)
    for line, end in old:
        ends[line].append(end)
    return "".join(line + (ends[line].popleft() if ends.get(line) else usual) for line in lines) + last


def _occurrences(text: str, part: str) -> Iterator[int]:
    at = text.find(part)
    while at >= 0:
        yield at
        at = text.find(part, at + 1)


def _words(line: str) -> str:
    return " ".join(line.split())


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def _loose_matches(text: str, old: str, new: str) -> Iterator[Replacement]:
    """Runs of whole lines that have the same words as `old`."""
    while old.startswith("\n") and new.startswith("\n"):
        old, new = old[1:], new[1:]
    while old.endswith("\n") and new.endswith("\n"):
        old, new = old[:-1], new[:-1]
    if not old.strip():
        return
    lines, wanted = text.split("\n"), old.removesuffix("\n").split("\n")
    words, wanted_words = [_words(line) for line in lines], [_words(line) for line in wanted]
    start = 0
    for at, line in enumerate(lines):
        if words[at] == wanted_words[0] and words[at : at + len(wanted)] == wanted_words:
            actual = lines[at : at + len(wanted)]
            if (fitted := _fitted(new, wanted, actual)) is not None:
                if new != old:  # Else the spacing is all that the edit can be about.
                    fitted = _with_own_spaces(fitted, old, "\n".join(actual) + "\n" * old.endswith("\n"))
                yield start, min(start + len("\n".join(actual)) + old.endswith("\n"), len(text)), fitted
        start += len(line) + 1


def _matches_but_for_odd_spaces(text: str, old: str, new: str) -> Iterator[Replacement]:
    """A model sees a no-break space as a plain one, and sends it back as one."""
    for at in _occurrences(_ODD_SPACES.sub(" ", text), _ODD_SPACES.sub(" ", old)):
        yield at, at + len(old), new if new == old else _with_own_spaces(new, old, text[at : at + len(old)])


def _with_own_spaces(new: str, old: str, actual: str) -> str:
    """`new`, with the file's own spacing between those words that it takes over from `old`."""
    given, real, result = _tokens(old), _tokens(actual), _tokens(new)
    if len(given) != len(real):
        return new
    respaced = {at for at, token in enumerate(real) if token != given[at] and not _is_margin(real, at)}
    if not respaced:
        return new
    for start, new_start, size in SequenceMatcher(None, given, result, len(given) > 2000).get_matching_blocks():
        for at in respaced.intersection(range(start, start + size)):
            result[new_start + at - start] = real[at]
    return "".join(result)


def _tokens(text: str) -> list[str]:
    """Each line gives its indent, its words and the gaps between them, its trailing space, and its end."""
    tokens = []
    for line in text.split("\n"):
        rest = line.lstrip()
        tokens += [line[: len(line) - len(rest)], *_TOKEN.findall(rest.rstrip()), rest[len(rest.rstrip()) :], "\n"]
    return tokens[:-1]


def _is_margin(tokens: list[str], at: int) -> bool:
    """Whether this is plain space at either end of a line, which `_fitted` has settled."""
    is_at_an_end = at in (0, len(tokens) - 1) or "\n" in (tokens[at - 1], tokens[at + 1])
    return is_at_an_end and not _ODD_SPACES.search(tokens[at])


def _fitted(new: str, wanted: list[str], actual: list[str]) -> str | None:
    """`new` in the file's indentation; None if `wanted` nests its lines otherwise than the file does."""
    pairs = {(_indent(given), _indent(real)) for given, real in zip(wanted, actual, strict=True) if given.strip()}
    indents = dict(sorted(pairs, key=lambda pair: _width(pair[0])))
    widths = [_width(real) for real in indents.values()]
    if len(indents) < len(pairs) or widths != sorted(set(widths)):
        return None
    tabs = any("\t" in real for real in indents.values())
    # How many of the model's spaces make one of the file's tabs.
    depths = [(0, 0), *((_width(given), real.count("\t")) for given, real in indents.items())]
    (outer, outer_tabs), (inner, inner_tabs) = depths[-2:]
    step = (inner - outer) // max(inner_tabs - outer_tabs, 1) or TAB_WIDTH
    # Lines that `new` repeats are not being changed, so they keep their own spacing.
    kept = {} if new == "\n".join(wanted) else dict(zip(wanted, actual, strict=True))

    def fit(line: str) -> str:
        if line in kept or not line.strip():
            return kept.get(line, line)
        given = _indent(line)
        base = min(indents, key=lambda known: abs(_width(known) - _width(given)))
        real, extra = indents[base], _width(given) - _width(base)
        if tabs:
            levels, spaces = divmod(extra, step)
            real = (real + "\t" * levels if levels >= 0 else real[:levels]) + " " * spaces
        else:
            real = " " * (len(real) + extra)
        return real + line[len(given) :]

    return "\n".join(map(fit, new.split("\n")))


def _width(indent: str) -> int:
    return len(indent.expandtabs(TAB_WIDTH))


def _nearest(text: str, old: str) -> str:
    """Say that `old` is absent, and show the lines most like it."""
    lines, wanted = split_lines(text), [set(re.findall(r"\w+", line)) for line in old.strip("\n").split("\n")[:30]]
    words = [set(re.findall(r"\w+", line[:500])) for line in lines[:50_000]]

    def likeness(at: int) -> float:
        pairs = zip(wanted, words[at : at + len(wanted)], strict=False)
        return sum(len(given & real) / len(given | real) for given, real in pairs if given)

    best = max(range(len(words)), key=likeness, default=0)
    if not likeness(best):
        return "`old` is not in the file, nor anything like it; read the file again"
    shown = "".join(lines[best : best + len(wanted) + 1])[:3000]
    tabs = " (→ is a tab)" if "\t" in shown else ""
    return f"`old` is not in the file. The nearest text, from line {best + 1}{tabs}:\n" + shown.replace("\t", "→")
