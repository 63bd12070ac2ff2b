"""Markers for Python: `_sai_ran[7]; total += 1`, and `if _sai_ran[8] or (total > 9):`."""

import re
from collections.abc import Iterator
from typing import override

lazy from tree_sitter import Node

from sai.checks.coverage.language import Insertion, Language, Recorder, around, at, before

# A dictionary that leaves a mark when it lacks a key, so a marker costs one look-up from then on. It lives among the
# builtins, where no listing of a module shows it. Tests often replace `open` and `os`, but not `posix`.
_RECORDER = (
    "__import__('builtins').__dict__.setdefault('_sai_ran', type('Marks', (dict,), {{'__missing__': "
    "lambda marks, number, posix=__import__('posix'): marks.setdefault(number, posix.close("
    "posix.open({folder!a} + '/%d' % number, posix.O_WRONLY | posix.O_CREAT)))}})())[{number}]"
)
_FIRST_EVALUATED = {
    "if_statement": "condition",
    "elif_clause": "condition",
    "while_statement": "condition",
    "for_statement": "right",
    "except_clause": "value",
}
_NEED_A_LINE = frozenset(
    {
        *("function_definition", "class_definition", "decorated_definition"),
        *("with_statement", "try_statement", "match_statement"),
    }
)
_INERT = frozenset({"comment", "future_import_statement", "global_statement", "nonlocal_statement"})
_MERE_VALUES = frozenset({"string", "concatenated_string", "ellipsis"})


class Python(Language):
    """Statements are those that coverage.py counts."""

    blocks = frozenset({"module", "block"})
    entries = ("__init__.py",)

    @override
    def is_statement(self, node: Node, parent: Node, field: str | None) -> bool:
        if node.type in _FIRST_EVALUATED:
            return _first_evaluated(node) is not None
        return parent.type in self.blocks and node.is_named and not node.is_extra

    @override
    def is_inert(self, node: Node, parent: Node) -> bool:
        if node.type == "block" and parent.type == "if_statement":
            condition = parent.child_by_field_name("condition")
            return bool(condition and re.fullmatch(rb"(\w+\.)?TYPE_CHECKING", condition.text or b""))
        if node.type == "expression_statement":
            return node.child_count == 1 and node.children[0].type in _MERE_VALUES
        return node.type in _INERT

    @override
    def marker(self, node: Node, source: bytes, recorder: Recorder, number: int) -> Insertion:
        marker = f"_sai_ran[{number}]"
        if expression := _first_evaluated(node):
            return around(expression, f" {marker} or (", ")")
        if node.type == "case_clause":
            return before(node, f"case _ if {marker}: pass\n{_indent(node, source)}")
        return before(node, marker + (f"\n{_indent(node, source)}" if node.type in _NEED_A_LINE else "; "))

    @override
    def recorder(self, root: Node, source: bytes, recorder: Recorder) -> Iterator[Insertion]:
        code = _RECORDER.format(folder=recorder.folder, number=recorder.numbers.start)
        # A docstring and imports from `__future__` must stay first.
        first = next((each for each in root.named_children if not self.is_inert(each, root)), None)
        if not first:
            yield at(len(source), f"\n{code}\n")
        elif first.type in _NEED_A_LINE or first.type in _FIRST_EVALUATED:
            yield at(first.start_byte, f"{code}\n")
        else:
            yield at(first.start_byte, f"{code}; ")


def _first_evaluated(node: Node) -> Node | None:
    """The expression with which a compound statement starts its work. None for a bare `except`, or another node."""
    expression = node.child_by_field_name(_FIRST_EVALUATED[node.type]) if node.type in _FIRST_EVALUATED else None
    return expression.children[0] if expression and expression.type == "as_pattern" else expression


def _indent(node: Node, source: bytes) -> str:
    return source[node.start_byte - node.start_point[1] : node.start_byte].decode()
