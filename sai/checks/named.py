"""The tests that some words name."""

import posixpath
import re
from collections.abc import Sequence

from sai.checks.selection import Selection
from sai.checks.spans import spans
from sai.checks.suite_sources import SuiteSources


def named_tests(mentions: Sequence[str], sources: SuiteSources) -> Selection | None:
    """Single tests if any is named, else whole files. None if the words name neither."""
    words = {*mentions, *(part for mention in mentions if " " not in mention for part in mention.split("."))}
    files = {path for path in sources.paths if any(_names_file(mention, path) for mention in mentions)}
    holders: dict[str, set[str]] = {}
    classes = set()
    for path, text in sources.texts():
        present = {word for word in words if len(word) > 3 and word in text}
        if present and (names := present & spans(text.split("\n")).keys()):
            holders[path] = names
        if any(re.search(rf"\bclass {re.escape(word)}\b", text) for word in present):
            classes.add(path)
    if holders:
        places = holders.keys() & files or holders.keys() & classes or holders.keys()
        return Selection.of({name for path in places for name in holders[path]}, places)
    whole = files or classes
    return Selection.of(places=whole) if whole else None


def _names_file(mention: str, path: str) -> bool:
    """As in `tests/test_a.py`, `test_a.py`, `test_a` or `tests.test_a.Case`."""
    stem = posixpath.splitext(posixpath.basename(path))[0]
    is_path = f"/{path}".endswith(f"/{mention.removeprefix('./')}") or mention.endswith(f"/{path}")
    return is_path or ("/" not in mention and stem in mention.split(".") and stem not in ("test", "tests"))
