"""The few tests that are likeliest to notice a change. It is a guess from names, so it only decides what runs first."""

import math
import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sai.checks.selection import MAX_SELECTED, Selection
from sai.checks.spans import blocks, spans, words_in
from sai.checks.suite_sources import SuiteSources
from sai.code.languages import is_code
from sai.code.map.words import parts_of
from sai.code.outline import Definition, definitions
from sai.code.test_files import is_test_path
from sai.workspace.changes import Change

SHARE = 0.08
"""Of the source of all the tests."""
MAX_CHANGED_FILES = 30
# A name counts for less with each step from the changed code: its class, what calls it, and what calls that.
_ONE_STEP = 0.4


class _Test(NamedTuple):
    place: str
    name: str
    size: int
    clues: set[str]
    """The names near the change that it mentions, or that its own name, class or file is named after."""


def nearest_tests(changes: Sequence[Change], sources: SuiteSources) -> Selection | None:
    """New and edited tests, then those that mention the rarest names near the change. None if that is no saving."""
    code = [change for change in changes if is_code(change.path)][:MAX_CHANGED_FILES]
    weights: dict[str, float] = {}
    for change in code:
        if is_test_path(change.path):
            continue
        for name, weight in _names_near(change):
            weights[name] = max(weight, weights.get(name, 0))
    edited = edited_tests(code)
    edited_files = {path for path, _ in edited}
    tests = [test for path, text in sources.texts() for test in _tests_in(path, text, weights, path in edited_files)]
    frequency = Counter(clue for test in tests for clue in test.clues)

    def closeness(test: _Test) -> float:
        if (test.place, test.name) in edited:
            return math.inf
        return sum(weights[clue] / math.log(2 + frequency[clue]) for clue in test.clues)

    everything = sum(len(text) for _, text in sources.texts())
    chosen: list[_Test] = []
    size = 0
    for test in sorted(filter(closeness, tests), key=closeness, reverse=True)[:MAX_SELECTED]:
        if size > SHARE * everything:
            break
        chosen.append(test)
        size += test.size
    if not chosen or size > everything / 2:
        return None
    return Selection.of({test.name for test in chosen}, {test.place for test in chosen})


def edited_tests(changes: Sequence[Change]) -> set[tuple[str, str]]:
    """The file and the name of each test that is new, or whose source differs."""
    found = set()
    for change in changes:
        if is_test_path(change.path):
            old, new = blocks(change.old_text() or ""), blocks(change.new_text() or "")
            found |= {(change.path, name) for name, lines in new.items() if lines != old.get(name)}
    return found


def _names_near(change: Change) -> Iterator[tuple[str, float]]:
    old, new = (_bodies(change.path, text or "") for text in (change.old_text(), change.new_text()))
    yield posixpath.basename(change.path).partition(".")[0], _ONE_STEP
    near = [each for name, (each, body) in (old | new).items() if old.get(name, (0, ""))[1] != body or name not in new]
    weight = 1.0
    for _ in range(3):
        names = {_public_name(each) for each in near}
        yield from ((name, weight) for name in names)
        weight *= _ONE_STEP
        yield from ((each.owner, weight) for each in near if each.owner)
        near = [each for each, body in new.values() if not names.isdisjoint(words_in(body))]


def _bodies(path: str, text: str) -> dict[str, tuple[Definition, str]]:
    """Each definition with its source. A class that has members is left to them."""
    lines, found = text.split("\n"), definitions(path, text)
    owners = {each.owner for each in found}
    inner = [each for each in found if each.full_name not in owners]
    return {each.full_name: (each, "\n".join(lines[each.start - 1 : each.end])) for each in inner}


def _public_name(definition: Definition) -> str:
    """Nobody calls a constructor or an operator by its own name."""
    is_special = definition.name.endswith("__") or definition.name == "constructor"
    return definition.owner if is_special and definition.owner else definition.name


def _tests_in(path: str, text: str, weights: dict[str, float], is_edited: bool) -> Iterator[_Test]:
    """Nothing for a file that mentions none of the names, since most do not and finding tests takes time."""
    in_title = _named_after(posixpath.basename(path), weights)
    if not (is_edited or in_title or any(name in text for name in weights)):
        return
    lines = text.split("\n")
    classes = [(number, line) for number, line in enumerate(lines) if re.match(r"class |describe\b", line)]
    for name, places in spans(lines).items():
        for place in places:
            body = "\n".join(lines[place])
            if name.isidentifier() and not re.search(r"(?i)test", name) and not re.search(r"@Test|\b(it|test)\b", body):
                continue
            owner = next((line for number, line in reversed(classes) if number < place.start), "")
            titles = f"{name} {owner if lines[place.start][:1].isspace() else ''}"
            yield _Test(
                path, name, len(body), (words_in(body) & weights.keys()) | _named_after(titles, weights) | in_title
            )


def _named_after(title: str, weights: dict[str, float]) -> set[str]:
    """`test_parse_dates` and `ParseDateTests` are both named after `parse_date`."""
    parts = f" {' '.join(parts_of(title))}"
    return {name for name in weights if len(name) > 2 and f" {' '.join(parts_of(name))}" in parts}
