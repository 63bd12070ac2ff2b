"""Finding the statements that a change touched, and giving each a marker."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

lazy from tree_sitter import Node

from sai.checks.coverage.go import Go
from sai.checks.coverage.javascript import JavaScript
from sai.checks.coverage.language import Language, Recorder, inserted
from sai.checks.coverage.python import Python
from sai.code.outline import grammar_of, last_line, parse
from sai.workspace.changes import between

_BY_GRAMMAR = {"python": Python(), "javascript": JavaScript(), "typescript": JavaScript(), "go": Go()}
# A line of these alone, such as `} else {`, changes no statement.
_FRAMING = frozenset({*"{}()[],;:", "\n", "else", "finally", "except", "default"})


class MarkedFile(NamedTuple):
    """A source file in which each changed statement leaves a numbered mark when it runs."""

    path: str
    text: str
    numbers: range
    """Those that it uses. The first is left when the file is loaded."""
    lines: dict[int, int]
    """For the number of each statement, its first line in the real file."""


class Touched(NamedTuple):
    """Where a file's new text differs from its old. Lines count from 1."""

    lines: frozenset[int]
    gaps: frozenset[int]
    """The lines just before which some were deleted, with none in their place."""


def language_of(path: str) -> Language | None:
    """None if sai cannot mark this file's statements."""
    return _BY_GRAMMAR.get((grammar_of(path) or "").partition(".")[0])


def mark(path: str, old: str, new: str, folder: str, first_number: int) -> MarkedFile | None:
    """None if the language is unknown, or the text does not parse. The marks will be left in `folder`."""
    language = language_of(path)
    root = parse(path, new) if language else None
    if not language or not root or root.has_error:
        return None
    statements = sorted(set(_changed_statements(root, language, touched(old, new))), key=lambda node: node.start_byte)
    recorder = Recorder(folder, range(first_number, first_number + len(statements) + 1))
    numbered = dict(zip(recorder.numbers[1:], statements, strict=True))
    source = new.encode(errors="replace")
    markers = [language.marker(node, source, recorder, number) for number, node in numbered.items()]
    text = inserted(source, [*language.recorder(root, source, recorder), *markers])
    lines = {number: node.start_point[0] + 1 for number, node in numbered.items()}
    return MarkedFile(path, text, recorder.numbers, lines)


def touched(old: str, new: str) -> Touched:
    """As a diff of the two shows it."""
    lines, gaps = set(), set()
    for hunk in between("", old.encode(errors="replace"), new.encode(errors="replace")).hunks:
        line = hunk.new.start + 1
        for row in hunk.body.split("\n"):
            if row.startswith("-"):
                gaps.add(line)
            elif row.startswith("+"):
                lines.add(line)
            line += row.startswith(("+", " "))
    return Touched(frozenset(lines), frozenset(gaps - lines))


def _changed_statements(root: Node, language: Language, change: Touched) -> Iterator[Node]:
    """Those with a touched part of their own. What a nested statement holds belongs to that one."""
    of_interest = change.lines | change.gaps
    pending: list[tuple[Node, Node | None]] = [(root, None)]
    while pending:
        node, statement = pending.pop()
        if statement and _is_touched(node, language, change):
            yield statement
        for index, child in enumerate(node.children):
            if of_interest.isdisjoint(_lines(child)) or language.is_inert(child, node):
                continue
            if language.is_statement(child, node, node.field_name_for_child(index)):
                pending.append((child, child))
            else:
                pending.append((child, None if child.type in language.declarations else statement))


def _is_touched(node: Node, language: Language, change: Touched) -> bool:
    """Whether it is a word on a changed line, or has lost lines between two of its parts, as a call may an argument."""
    if not node.child_count or node.type == "string_content":
        return node.type not in _FRAMING and not change.lines.isdisjoint(_lines(node))
    if not change.gaps or _holds_statements([node, *node.children], language):
        return False
    spaces = (range(last_line(left) + 1, right.start_point[0] + 2) for left, right in pairwise(node.children))
    return any(not change.gaps.isdisjoint(space) for space in spaces)


def _holds_statements(nodes: Sequence[Node], language: Language) -> bool:
    return any(node.type in language.blocks or node.type.endswith(("_case", "_statement")) for node in nodes)


def _lines(node: Node) -> range:
    return range(node.start_point[0] + 1, last_line(node) + 1)
