"""What a source file defines, and whether it parses."""

import importlib
import json
import posixpath
import re
import warnings
from collections.abc import Iterator
from typing import Literal, NamedTuple
lazy import tomllib

lazy from tree_sitter import Language, Node, Parser

from sai.core.text import one_line

Kind = Literal["function", "type", "variable"]

LARGEST_SOURCE = 1_000_000
"""Characters. Anything longer is generated, and is not parsed."""

# The grammar does not know `lazy import a`. It is read as `import      a`, which keeps every position.
_LAZY_IMPORT = re.compile(r"^([ \t]*)lazy (import|from)(?= )", re.MULTILINE)

GRAMMARS = {
    suffix: grammar
    for grammar, suffixes in {
        "python.language": ".py .pyi",
        "javascript.language": ".js .mjs .cjs .jsx",
        "typescript.language_typescript": ".ts .mts .cts",
        "typescript.language_tsx": ".tsx",
        "go.language": ".go",
        "rust.language": ".rs",
        "c.language": ".c .h",
        "java.language": ".java",
    }.items()
    for suffix in suffixes.split()
}

# The grammars agree on what a node type means, so one table serves them all.
_RULES = {
    "function": """function_definition function_declaration generator_function_declaration function_item
        function_signature_item method_definition method_declaration method_signature constructor_declaration
        macro_definition preproc_function_def""",
    "type": """class_definition class_declaration abstract_class_declaration interface_declaration enum_declaration
        record_declaration type_alias_declaration internal_module type_spec type_alias struct_item enum_item trait_item
        impl_item mod_item type_item struct_specifier enum_specifier union_specifier type_definition""",
    "variable": """assignment assignment_expression variable_declarator field_definition public_field_definition
        const_spec var_spec const_item static_item preproc_def init_declarator""",
    # A wrapper's lines belong to the definition inside it; a branch's do not.
    "wrapper": """decorated_definition expression_statement export_statement lexical_declaration variable_declaration
        ambient_declaration type_declaration const_declaration var_declaration field_declaration declaration""",
    "branch": """if_statement elif_clause else_clause try_statement except_clause block preproc_if preproc_ifdef
        preproc_else preproc_elif enum_body_declarations var_spec_list""",
}
_ROLES = {node_type: role for role, node_types in _RULES.items() for node_type in node_types.split()}
_LAMBDAS = ("arrow_function", "function_expression", "generator_function")
_DEEPEST = 40


class Definition(NamedTuple):
    """Lines count from 1, and include `end`. `start` covers decorators; `line` has the name."""

    name: str
    kind: Kind
    start: int
    end: int
    signature: str
    owner: str
    line: int

    @property
    def full_name(self) -> str:
        """As in `Cart.total`."""
        return f"{self.owner}.{self.name}" if self.owner else self.name


def grammar_of(path: str) -> str | None:
    """The tree-sitter package and function for this file's language; None if sai has none."""
    return GRAMMARS.get(path[path.rfind(".") :].lower())  # The map asks this of every file, and splitext is slow.


def parse(path: str, text: str) -> Node | None:
    """The syntax tree, or None if the language is unknown or the text too long."""
    grammar = grammar_of(path)
    if not grammar or len(text) > LARGEST_SOURCE:
        return None
    package, function = grammar.split(".")
    language = Language(getattr(importlib.import_module(f"tree_sitter_{package}"), function)())
    if package == "python":
        text = _LAZY_IMPORT.sub(r"\1\2     ", text)
    return Parser(language).parse(text.encode(errors="replace")).root_node


def definitions(path: str, text: str) -> list[Definition]:
    """Functions, types and variables at the top level and within types, in order. Broken code gives what it can."""
    root = parse(path, text)
    return [definition for definition, _ in declared_in(root)] if root else []


def declared_in(parent: Node, owner: str = "", depth: int = 0) -> Iterator[tuple[Definition, Node]]:
    """The definitions under a node, each with its own node. `owner` is the type that holds them."""
    if depth >= _DEEPEST:
        return
    for node in parent.named_children:
        role = _ROLES.get(node.type)
        if role in ("wrapper", "branch") or node.is_error:
            yield from declared_in(node, owner, depth + 1)
        elif role and (name := _name_node(node)):
            body = body_of(node)
            if node.type.endswith("_specifier") and not body:
                continue  # C's `struct point p;` only uses the type.
            kind: Kind = "function" if body or role == "function" else "variable"
            if role == "type":
                kind = "type"
            first, last = _extent(node)
            signature = _signature(node, body)
            line = name.start_point[0] + 1
            definition = Definition(source(name), kind, first, last, signature, _receiver(node) or owner, line)
            yield definition, node
            if kind == "type" and body:
                yield from declared_in(body, definition.full_name, depth + 1)


def source(node: Node) -> str:
    """The text that a node spans."""
    return (node.text or b"").decode(errors="replace")


def body_of(node: Node) -> Node | None:
    """The body of a definition, or of the function that is assigned to it."""
    value = node.child_by_field_name("value") or node.child_by_field_name("right")
    return (value if value and value.type in _LAMBDAS else node).child_by_field_name("body")


def docstring_of(node: Node) -> Node | None:
    """The docstring of a Python function or module, if it has one."""
    body = body_of(node) if node.type == "function_definition" else None
    first = next((each for each in (body or node).named_children if each.type != "comment"), None)
    if not first or first.type != "expression_statement":
        return None
    return first if first.children[0].type == "string" else None


def last_line(node: Node) -> int:
    """Counted from 1. A node that ends with its line break does not reach the next line."""
    row, column = node.end_point
    return row + 1 if column else row


def syntax_error(path: str, text: str) -> str | None:
    """The first error, as in "line 3: expected ':'". None if there is none, or no way to tell."""
    suffix = posixpath.splitext(path)[1].lower()
    try:
        if suffix in (".py", ".pyi"):
            with warnings.catch_warnings(action="ignore"):
                compile(text, "<edit>", "exec", dont_inherit=True)
        elif suffix == ".json":
            json.loads(text)
        elif suffix == ".toml":
            tomllib.loads(text)
        elif (node := parse(path, text)) and node.has_error:
            node = _first_error(node)
            problem = f"missing {node.type}" if node.is_missing else f"cannot parse `{one_line(source(node), 60)}`"
            return f"line {node.start_point[0] + 1}: {problem}"
    except (SyntaxError, json.JSONDecodeError) as error:
        return f"line {error.lineno or 1}: {error.msg}"
    except ValueError as error:
        return str(error)
    except RecursionError, MemoryError:
        return "nested too deeply to parse"
    return None


def _name_node(node: Node) -> Node | None:
    """Follows `int *(name)(...)`, `exports.name = ...` and `impl Name<T>` down to the name."""
    while not node.type.endswith("identifier"):
        fields = map(node.child_by_field_name, ("name", "declarator", "left", "property", "type"))
        inner = next(filter(None, fields), None)
        if not inner:
            return None
        node = inner
    return node


def _receiver(node: Node) -> str:
    """Go's `Stack`, from `func (s *Stack[T]) Pop()`."""
    receiver = node.child_by_field_name("receiver")
    return source(receiver).partition("[")[0].strip("() ").replace("*", " ").rpartition(" ")[2] if receiver else ""


def _extent(node: Node) -> tuple[int, int]:
    while (parent := node.parent) and _ROLES.get(parent.type) == "wrapper":
        if (closing := parent.child(parent.child_count - 1)) and closing.type == ")":
            break  # One of a group, in Go's `const (...)`.
        node = parent
    last = last_line(node)
    while (before := node.prev_named_sibling) and before.type in ("attribute_item", "decorator"):
        node = before
    return node.start_point[0] + 1, last


def _first_error(node: Node) -> Node:
    """The error that makes this node faulty."""
    while not node.is_error:
        faulty = [child for child in node.children if child.has_error]
        if not faulty:
            break
        node = faulty[0]
    return node


def _signature(node: Node, body: Node | None) -> str:
    """All that comes before the body, or the first line where there is none."""
    if body:
        header = (node.text or b"")[: body.start_byte - node.start_byte].decode(errors="replace")
        return one_line(header, 200).rstrip(":{ ")
    return one_line(source(node).partition("\n")[0], 80).rstrip(":{ ")
