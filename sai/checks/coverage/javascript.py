"""Markers for JavaScript and TypeScript: `_sai_ran_0(7); total += 1`, and `(a) => (_sai_ran_0(8), a + 1)`."""

import json
from collections.abc import Iterator
from typing import override

lazy from tree_sitter import Node

from sai.checks.coverage.language import Insertion, Language, Recorder, around, at, before

# It is hoisted, imports nothing and sets no global, so it serves every kind of module, and outlives any transpiler.
_RECORDER = """
;{name}({number});
// @ts-ignore
function {name}(n) {{ if ({name}[n]) return; var fs = globalThis.process.getBuiltinModule("fs"); \
fs.closeSync(fs.openSync({folder} + "/" + n, "a")); {name}[n] = true; }}
"""
PRELOAD = r"""
// Node has this from 20.16.
process.getBuiltinModule = process.getBuiltinModule || require;
// A test script may lint first, and would stop at the markers. SAI_RESULTS is gone by the time that tests run.
const linters = /\/node_modules\/(.*\/)?(eslint|prettier|xo|standard|semistandard|biome|oxlint|jshint|tslint)(\/|$)/;
if (process.env.SAI_RESULTS && linters.test(process.argv[1])) process.exit(0);
"""
"""A module for every node process of a marked run to load first."""

_LISTS = frozenset({"program", "statement_block", "switch_case", "switch_default"})
_VARIABLES = frozenset({"lexical_declaration", "variable_declaration", "using_declaration"})
_FUNCTIONS = frozenset({"arrow_function", "function_expression", "generator_function"})
_FIELDS = frozenset({"field_definition", "public_field_definition"})
_INERT = frozenset(
    {
        *("comment", "empty_statement", "import_statement"),
        *("ambient_declaration", "interface_declaration", "type_alias_declaration"),
    }
)


class JavaScript(Language):
    """Statements are those that Istanbul counts. They include the body of `(a) => a + 1`, and the value of a field."""

    blocks = _LISTS | {"switch_body", "class_body"}
    declarations = frozenset({"function_declaration", "generator_function_declaration", "class_declaration"})
    entries = ("index.js", "index.mjs", "index.cjs", "index.ts", "index.tsx")

    @override
    def is_statement(self, node: Node, parent: Node, field: str | None) -> bool:
        if parent.type == "arrow_function":
            return field == "body" and node.type != "statement_block"
        if parent.type in _FIELDS:
            # A function would lose its name if it were enclosed.
            return field == "value" and node.type not in _FUNCTIONS
        if parent.type in ("labeled_statement", "export_statement") or field in ("initializer", "condition"):
            return False
        if node.type == "export_statement":
            return _exports_a_value(node)
        return node.type in _VARIABLES or node.type.endswith("_statement")

    @override
    def is_inert(self, node: Node, parent: Node) -> bool:
        is_directive = node.type == "expression_statement" and node.children[0].type == "string"
        return is_directive or node.type in _INERT

    @override
    def marker(self, node: Node, source: bytes, recorder: Recorder, number: int) -> Insertion:
        marker = f"{recorder.name}({number})"
        place = node.parent.type if node.parent else ""
        if place in _LISTS:
            return before(node, f"{marker}; ")
        if place == "arrow_function" or place in _FIELDS:
            return around(node, f"({marker}, ", ")")
        return around(node, f"{{ {marker}; ", " }")

    @override
    def recorder(self, root: Node, source: bytes, recorder: Recorder) -> Iterator[Insertion]:
        folder = json.dumps(recorder.folder)
        yield at(len(source), _RECORDER.format(name=recorder.name, number=recorder.numbers.start, folder=folder))


def _exports_a_value(node: Node) -> bool:
    """As `export const a = 1` and `export default a` do. A function or a list of names is only declared."""
    if declaration := node.child_by_field_name("declaration"):
        return declaration.type in _VARIABLES
    return any(each.type in ("default", "=") for each in node.children)
