"""Markers for Go: `_sai_ran_0(7); total++`."""

import json
from collections.abc import Iterator
from typing import override

lazy from tree_sitter import Node

from sai.checks.coverage.language import Insertion, Language, Recorder, around, at, before

# Two goroutines may both leave a mark, which does no harm, so the race detector is told to look away.
_RECORDER = """
var {name}_seen [{count}]bool

//go:norace
func {name}(number int, name string) {{
	if !{name}_seen[number-{first}] {{
		{name}_syscall.Mkdir({folder}+"/"+name, 0700)
		{name}_seen[number-{first}] = true
	}}
}}
"""
_NAMED_BY_BREAK = frozenset(
    {"for_statement", "expression_switch_statement", "type_switch_statement", "select_statement"}
)
_INERT = frozenset({"comment", "empty_statement", "type_declaration", "import_declaration"})


class Go(Language):
    """Statements are those in functions, as for `go test -cover`."""

    blocks = frozenset({"source_file", "block", "statement_list"})
    runs_from_copies = False

    @override
    def is_statement(self, node: Node, parent: Node, field: str | None) -> bool:
        if not node.is_named or node.type in ("block", "label_name"):
            return False
        # A marker goes after a label, for `goto`, unless `break` and `continue` need the label on the statement itself.
        if node.type == "labeled_statement":
            return node.named_children[-1].type in _NAMED_BY_BREAK
        if parent.type == "labeled_statement":
            return node.type not in _NAMED_BY_BREAK
        return parent.type == "statement_list" or field == "alternative"

    @override
    def is_inert(self, node: Node, parent: Node) -> bool:
        return node.type in _INERT

    @override
    def marker(self, node: Node, source: bytes, recorder: Recorder, number: int) -> Insertion:
        marker = f'{recorder.name}({number}, "{number}"); '
        if node.parent and node.parent.type == "if_statement":
            return around(node, f"{{ {marker}", " }")
        return before(node, marker)

    @override
    def recorder(self, root: Node, source: bytes, recorder: Recorder) -> Iterator[Insertion]:
        name, numbers = recorder.name, recorder.numbers
        for clause in root.named_children:
            if clause.type == "package_clause":
                yield at(clause.end_byte, f'; import {name}_syscall "syscall"')
        folder = json.dumps(recorder.folder, ensure_ascii=False)
        yield at(len(source), _RECORDER.format(name=name, count=len(numbers), first=numbers.start, folder=folder))
