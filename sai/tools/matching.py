"""Finds the lines that match a pattern. `re` cannot be interrupted, so all but small jobs run `main` in a process."""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from sai.core.decoding import decode, with_lf
from sai.workspace.tree import Tree

MAX_FILE_BYTES = 50_000_000
WIDTH = 240
# An escape, a class, a group's opening or one character; then what repeats it.
_TOKEN = r"""(?sx)
    ( \\. | \[ \^? \]? (?: \\. | [^\]] )* \] | \(\?: | . )  # \d, [^a-z], (?: or x
    ( (?: [*+?] | \{[\d,]*\} )* )                           # +? or {2,3}
"""
# A token that stands for one printable ASCII character, such as x or \.
_LITERAL = r"(?=[ -~]+\Z)(?:\\\W|[^\\.^$\[(])"

Found = list[tuple[str, int, list[tuple[int, str]]]]
"""For each file: its path, how many lines match, and those to show, with their numbers."""


class OverBudget(Exception):
    """The search could take too long for a thread, which cannot be stopped."""


def matches(root: str, pattern: str, paths: list[str], limit: int, budget: float = float("inf")) -> Found:
    """The matches in these files, with the text of `limit` lines in all.

    `budget` counts bytes read, and the steps that `re` might take at worst. Past it, OverBudget is raised.
    """
    tree, regex, (scale, power) = Tree(Path(root)), re.compile(pattern), _worst_case(pattern)
    flags = re.ASCII | regex.flags & re.IGNORECASE
    has_needle = re.compile("|".join(map(re.escape, needles(pattern))), flags).search
    results = []
    for path in paths:
        try:
            data = tree.read(path, MAX_FILE_BYTES)[0]
        except OSError:
            continue
        if (budget := budget - len(data)) < 0:
            raise OverBudget
        text = decode(data)[0]
        if not text or "\0" in text or not has_needle(text):
            continue
        found = []
        for number, line in enumerate(with_lf(text).removesuffix("\n").split("\n"), 1):
            if has_needle(line):
                if (budget := budget - scale * (len(line) + 1) ** power) < 0:
                    raise OverBudget
                if match := regex.search(line):
                    found.append((number, match))
        if found:
            shown = [(number, _around(match)) for number, match in found[:limit]]
            results.append((path, len(found), shown))
            limit -= len(shown)
    return results


def needles(pattern: str) -> list[str]:
    """Plain ASCII texts, one of which is in every match. The empty text is among them if nothing better is known."""
    pattern = pattern.removeprefix("(?i)")
    if re.search(r"\(\?[^:]|\\[\dxuUN]", pattern):  # flags, look-arounds and long escapes
        return [""]
    return _group_needles(iter(re.findall(_TOKEN, pattern)))


def _group_needles(tokens: Iterator[tuple[str, str]]) -> list[str]:
    """The needles of one group, whose tokens are taken up to its closing bracket.

    Each branch of the group has several candidates: a run of plain characters, or the needles of an inner group.
    """
    branches: list[list[list[str]]] = [[[""]]]
    run = ""
    for atom, repeat in tokens:
        if atom == ")":
            if repeat:  # The group may not occur at all.
                return [""]
            break
        is_plain = atom != "|" and not repeat and re.fullmatch(_LITERAL, atom)
        run = run + atom[-1] if is_plain else ""
        if atom == "|":
            branches.append([])
        branches[-1].append(_group_needles(tokens) if atom[0] == "(" else [run])
    return [text for candidates in branches for text in max(candidates, key=_shortest_length)]


def _shortest_length(texts: list[str]) -> int:
    return min(map(len, texts))


def _worst_case(pattern: str) -> tuple[int, int]:
    """`re` takes at most scale * length ** power steps on a line. If in doubt, the scale is past any budget."""
    bare = re.sub(r"\\\D", "x", pattern).removeprefix("(?i)").replace("(?:", "(")
    repeats, choices = len(re.findall(r"[*+?{]", bare)), bare.count("|")
    if repeats > 3 or bare.count("(") > 3 or re.search(r"\)[*+?{]|\(\?|\\", bare):
        return 2**60, 1
    return (choices + 1) ** max(bare.count("("), 1), repeats + 1


def _around(match: re.Match[str]) -> str:
    line = match.string
    start = max(match.start() - WIDTH // 2, 0) if len(line) > WIDTH else 0
    return "…" * (start > 0) + line[start : start + WIDTH] + "…" * (start + WIDTH < len(line))


def main() -> None:
    """Run `matches` on the JSON arguments in standard input, and print the result as JSON."""
    json.dump(matches(*json.load(sys.stdin.buffer)), sys.stdout)
