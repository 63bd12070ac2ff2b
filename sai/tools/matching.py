"""Finds the lines that match a pattern. It runs as a process of its own, because `re` cannot be interrupted.

Reads [root, pattern, paths, limit] as JSON; writes [path, number of matching lines, [[line number, text], ...]] for
each file, with the text of `limit` lines in all.
"""

import json
import re
import sys
from pathlib import Path

from sai.core.decoding import decode, with_lf
from sai.workspace.tree import Tree

MAX_FILE_BYTES = 50_000_000
WIDTH = 240


def main() -> None:
    root, pattern, paths, limit = json.load(sys.stdin.buffer)
    tree, search = Tree(Path(root)), re.compile(pattern).search
    results = []
    for path in paths:
        try:
            text = decode(tree.read(path, MAX_FILE_BYTES)[0])[0]
        except OSError:
            continue
        lines = with_lf(text).removesuffix("\n").split("\n") if text and "\0" not in text else []
        if found := [(number, match) for number, match in enumerate(map(search, lines), 1) if match]:
            shown = [(number, _around(match)) for number, match in found[:limit]]
            results.append((path, len(found), shown))
            limit -= len(shown)
    json.dump(results, sys.stdout)


def _around(match: re.Match[str]) -> str:
    line = match.string
    start = max(match.start() - WIDTH // 2, 0) if len(line) > WIDTH else 0
    return "…" * (start > 0) + line[start : start + WIDTH] + "…" * (start + WIDTH < len(line))
