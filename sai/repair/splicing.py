"""Putting the definitions of a piece of code into a file, and leaving the rest of the file as it is."""

import re
from difflib import SequenceMatcher
from typing import NamedTuple

lazy from tree_sitter import Node

from sai.code.outline import Definition, body_of, declared_in, docstring_of, last_line, parse, source
from sai.repair.imports import with_imports

PLACEHOLDER = re.compile(
    r"""
    ^ [ \t]* (\.\.\.|…) [ \t]* (\#.*)? $     # a line of dots
    | (\#|//|/\*|<!--) [ \t(]* (             # or a comment, as in: // rest of the file
        \.\.\. | …
        | (the\ )? rest\ of\ (the\ |your\ )? (code|file|func|meth|class|impl)
        | (existing|other|previous|your)\ (code|meth|func)
        | .{0,40} (rest|remains?|stays?)\ (unchanged|the\ same)
    )""",
    re.VERBOSE | re.IGNORECASE | re.MULTILINE,
)
_DEMONSTRATION = re.compile(r"(main|check|demo|example\w*|[tT]est\w*|\w*Tests?)")
_VISIBILITY = re.compile(r"\s*(export default |export |pub(\(\w+\))? |)")
_BARE = "Bare_"


class Piece(NamedTuple):
    """One definition, with its syntax tree and its lines."""

    about: Definition
    node: Node
    lines: list[str]

    @property
    def text(self) -> str:
        """The lines, joined."""
        return "\n".join(self.lines)

    @property
    def indent(self) -> str:
        """The white space before its first line."""
        return self.lines[0].removesuffix(self.lines[0].lstrip())

    @property
    def is_method(self) -> bool:
        """Whether it belongs to a class, or takes `self` as if it did."""
        about = self.about
        return bool(
            about.owner
            or re.search(r"\( ?(&|&mut )?(self|cls)\b", about.signature)
            or self.node.type == "method_declaration"
        )


def kinship(path: str, text: str, code: str) -> float:
    """1 or more if `code` redefines something in the file; 0.5 if it supplies something that the file lacks."""
    old, new = _pieces(path, text), _pieces(path, code)
    pairs = [(piece.about, match.about) for piece in new if (match := _counterpart(piece, old))]
    if pairs:
        return sum(1 + (ours.signature == theirs.signature) for ours, theirs in pairs)
    called = (
        rf"(?<!def )(?<![\w.]){re.escape(piece.about.name)}\("
        for piece in new
        if f"def {piece.about.name}(" not in text
    )
    return 0.5 if any(re.search(call, text) for call in called) or with_imports(path, text, code) != text else 0


def splice(path: str, original: str, text: str, code: str) -> str:
    """`text` with what `code` defines. Whatever only repeats `original`, the file before any splice, is passed over."""
    originals, old, new = _pieces(path, original), _pieces(path, text), _pieces(path, code)
    whole = ""
    for index, piece in enumerate(new):
        if (whole and piece.about.owner.startswith(whole)) or not _is_meant(piece, new, old, code):
            continue
        match, first = _counterpart(piece, old), _counterpart(piece, originals)
        if not match:
            changed = _inserted(text, piece, new[:index], new[index + 1 :], old)
            whole = piece.about.full_name if piece.about.kind == "type" else ""
        elif first and _repeats(piece, first):
            continue
        elif match.about.kind == "type" and any(each.about.owner == match.about.full_name for each in old):
            changed = _with_header(text, piece, match)
        elif _is_sketch(piece, match):
            continue
        else:
            changed = _replaced(text, match.about.start - 1, match.about.end, _successor(piece, match))
        if changed != text:
            text, old = changed, _pieces(path, changed)
    return with_imports(path, text, code)


def tokens(node: Node, skip: Node | None = None) -> list[str]:
    """What the code says, apart from layout, comments, the kind of quotes and trailing commas."""
    found, pending = [], [node]
    while pending:
        node = pending.pop()
        if node == skip or "comment" in node.type or node.type in (",", "line_continuation"):
            continue
        if node.child_count and node.type != "string_content":
            found.append(
                f"{node.type} {sum('comment' not in each.type and each != skip for each in node.named_children)}"
            )
            pending += node.children
        else:
            found.append(
                source(node)
                if node.type.startswith("string_") and node.type[7:] not in ("start", "end")
                else source(node).strip("'\"")
            )
    return found


def _pieces(path: str, text: str) -> list[Piece]:
    root = parse(path, text)
    if root and not path.endswith(".py") and not any(each.kind != "variable" for each, _ in declared_in(root)):
        # A method of JavaScript parses only within a class.
        wrapped = f"class {_BARE} {{\n{text}\n}}"
        if root.has_error and (inside := parse(path, wrapped)) and not inside.has_error:
            return _pieces(path, wrapped)[1:]
    lines = text.split("\n")
    return [Piece(each, node, lines[each.start - 1 : each.end]) for each, node in declared_in(root)] if root else []


def _counterpart(piece: Piece, old: list[Piece]) -> Piece | None:
    about = piece.about
    named = [
        each for each in old if each.about.name == about.name and (each.about.kind == "type") == (about.kind == "type")
    ]
    if about.owner != _BARE and (about.owner or about.kind == "variable"):
        named = [
            each
            for each in named
            if f".{each.about.full_name}".endswith(f".{about.full_name}")
            and bool(each.about.owner) == bool(about.owner)
        ]
    elif about.kind == "function":
        named = [each for each in named if each.is_method == piece.is_method] or [
            each for each in named if each.about.signature == about.signature
        ]
    if len(named) < 2:
        return named[0] if named else None
    words = piece.text.split()
    return max(
        named,
        key=lambda each: (
            each.about.signature == about.signature,
            SequenceMatcher(None, each.text.split(), words).ratio(),
        ),
    )


def _is_meant(piece: Piece, new: list[Piece], old: list[Piece], code: str) -> bool:
    """False for what only shows the code in use: a test, a `main`, or `result = add(2, 3)`."""
    about = piece.about
    outermost = about.full_name.partition(".")[0]
    known = [each.about.name for each in old]
    if _DEMONSTRATION.fullmatch(outermost) and not any(map(_DEMONSTRATION.fullmatch, known)):
        return any(f"{outermost}(" in each.text for each in new if each.about.name in known)
    if about.kind != "variable" or about.owner:
        return True
    if piece.indent or "." in piece.lines[0].partition("=")[0]:
        return False
    functions = [each for each in new if each.about.kind == "function"]
    if about.name in known:
        return about.name.isupper() or any(each.about.start > about.end for each in functions) or "print" not in code
    users = functions if not about.name.isupper() else [each for each in new + old if each is not piece]
    assigned = rf"\b{re.escape(about.name)}\b ?(=[^=]|[,:)].*:$)"
    precedes = any(each.about.start > about.end for each in functions)
    return precedes or any(
        re.search(rf"\b{re.escape(about.name)}\b", each.text) and not re.search(assigned, each.text, re.MULTILINE)
        for each in users
    )


def _repeats(piece: Piece, old: Piece) -> bool:
    described = docstring_of(old.node)
    same = tokens(piece.node, docstring_of(piece.node) if described else None) == tokens(old.node, described)
    return same and _decorators(piece) in ([], _decorators(old))


def _decorators(piece: Piece) -> list[str]:
    lines = piece.lines[: piece.about.line - piece.about.start]
    return [line.removeprefix(piece.indent) for line in lines] if piece.text.lstrip().startswith(("@", "#[")) else []


def _is_sketch(piece: Piece, old: Piece) -> bool:
    body = body_of(piece.node)
    statements = [each for each in body.named_children if "comment" not in each.type] if body else [piece.node]
    hollow = all(each == docstring_of(piece.node) or source(each) in ("pass", "...") for each in statements)
    return hollow or any(PLACEHOLDER.search(line) for line in piece.lines if line.strip() not in old.text)


def _shifted(piece: Piece, indent: str) -> list[str]:
    """Its lines at another depth. What is inside a string stays where it is, unless that is the docstring."""
    quoted: set[int] = set()
    pending = [piece.node]
    while pending:
        node = pending.pop()
        if "string" in node.type and node.type != "concatenated_string":
            quoted.update(range(node.start_point[0] + 2, last_line(node) + 1))
        elif node != docstring_of(piece.node):
            pending += node.children
    return [
        line if number in quoted or not line.strip() else indent + line.removeprefix(piece.indent)
        for number, line in enumerate(piece.lines, piece.about.start)
    ]


def _successor(piece: Piece, old: Piece) -> list[str]:
    """The new lines, with the docstring, decorators, annotations and `export` that the model did not repeat."""
    lines = _shifted(piece, old.indent)
    body, docstring = body_of(piece.node), docstring_of(old.node)
    if docstring and (given := docstring_of(piece.node)):
        if len(source(given).split()) < len(source(docstring).split()):  # It was shown, or wrote, only the start.
            first, last = given.start_point[0] + 1 - piece.about.start, last_line(given) - piece.about.start
            lines[first : last + 1] = [lines[first].partition(source(given).split("\n")[0])[0] + source(docstring)]
    elif body and docstring:
        row, column = body.start_point
        at = row + 1 - piece.about.start
        if before := piece.lines[at].encode()[:column].decode().strip():
            lines[at : at + 1] = [old.indent + before, f"{old.indent}    {source(body)}"]
            at += 1
        margin = lines[at].removesuffix(lines[at].lstrip())
        while lines[at - 1].lstrip().startswith("#") or not lines[at - 1].strip():
            at -= 1
        lines.insert(at, margin + source(docstring))
    ours, theirs = len(_decorators(piece)), len(_decorators(old))
    was, now = _VISIBILITY.match(old.lines[theirs]), _VISIBILITY.match(lines[ours])
    if was and now and not now[1]:
        lines[ours] = was[0] + lines[ours].lstrip()
    if piece.node.type == old.node.type == "function_definition" and piece.node.child_by_field_name("parameters"):
        given_header, old_header = _header(piece.node), _header(old.node)
        if re.sub(r"\s", "", given_header) == re.sub(r"\s", "", _unannotated(old.node)):
            lines[ours] = lines[ours].replace(given_header, old_header, 1)
    return lines if ours else old.lines[:theirs] + lines


def _header(function: Node) -> str:
    """Of a Python function: from its parameters to the end of its return type."""
    first = function.child_by_field_name("parameters") or function
    last = function.child_by_field_name("return_type") or first
    return (function.text or b"")[first.start_byte - function.start_byte : last.end_byte - function.start_byte].decode()


def _unannotated(function: Node) -> str:
    def bare(parameter: Node) -> str:
        typed = parameter.child_by_field_name("type")
        return "".join(source(each) for each in parameter.children if each != typed and each.type != ":")

    parameters = (function.child_by_field_name("parameters") or function).named_children
    return f"({','.join(bare(each) if each.type.startswith('typed') else source(each) for each in parameters)})"


def _with_header(text: str, piece: Piece, old: Piece) -> str:
    """A class's members are spliced one by one. Its first line changes only if the new one names bases."""
    line = old.about.line - 1
    if "(" not in piece.about.signature or old.about.signature not in text.split("\n")[line]:
        return text
    return _replaced(text, line, line + 1, [text.split("\n")[line].replace(old.about.signature, piece.about.signature)])


def _inserted(text: str, piece: Piece, earlier: list[Piece], later: list[Piece], old: list[Piece]) -> str:
    """Next to its neighbour in the new code, else after the last of its siblings."""
    owner = piece.about.owner
    neighbours = [(each, True) for each in reversed(earlier)] + [(each, False) for each in later]
    places = [(match, after) for each, after in neighbours if (match := _counterpart(each, old))]
    if piece.is_method:
        places += [(each, True) for each in reversed(old) if owner in ("", _BARE, each.about.owner)]
        places = [
            (each, after) for each, after in places if each.about.owner and owner in ("", _BARE, each.about.owner)
        ]
    if not places or not piece.is_method:
        tops = [each for each in old if not each.about.owner and not each.indent]
        places = [
            (top, after)
            for each, after in places
            for top in tops
            if top.about.start <= each.about.start <= top.about.end
        ]
        places += [(each, True) for each in reversed(tops)]
    if not places:
        return "\n".join([text.rstrip("\n"), "", *_shifted(piece, ""), ""])
    anchor, after = places[0]
    gap = [""] * (2 if anchor.node.type.endswith("_definition") and not anchor.indent else 1)
    gap = [] if anchor.about.kind == piece.about.kind == "variable" else gap
    lines = _shifted(piece, anchor.indent)
    if after:
        return _replaced(text, anchor.about.end, anchor.about.end, gap + lines)
    at, above = anchor.about.start - 1, text.split("\n")
    while at and above[at - 1].lstrip().startswith(("# ", "//", "/*", "*")):
        at -= 1
    return _replaced(text, at, at, lines + gap)


def _replaced(text: str, start: int, end: int, lines: list[str]) -> str:
    old = text.split("\n")
    return "\n".join(old[:start] + lines + old[end:])
