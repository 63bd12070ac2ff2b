"""Carrying the imports of a piece of code over to the file that it is spliced into."""

import posixpath
import re

from sai.code.outline import declared_in, docstring_of, last_line, parse, source

_IMPORTS = ("import_statement", "import_from_statement", "import_declaration", "use_declaration", "preproc_include")
_PREAMBLE = (*_IMPORTS, "future_import_statement", "package_clause", "package_declaration")


def with_imports(path: str, text: str, code: str) -> str:
    """Adds the imports of `code` that the file uses and lacks."""
    for statement, names in _imports(path, code):
        root = parse(path, text)
        assert root
        present = _imports(path, text)
        bound = {name for _, each in present for name in each} | {
            each.name for each, _ in declared_in(root) if not each.owner
        }
        used = set(re.findall(r"(?<![\w.])\w+", text))
        itself = re.search(
            rf"(from|import) (\S*[./'\"])?{re.escape(posixpath.splitext(posixpath.basename(path))[0])}\b", statement
        )
        needed = names - bound if statement.startswith("#") else (names - bound) & used
        if itself or not needed:
            continue
        narrower = next((old for old, each in present if "{" in old and each < names), None)
        if narrower:
            text = text.replace(narrower, statement, 1)
            continue
        code_starts = next((each.start for each, _ in declared_in(root) if each.kind != "variable"), len(text))
        preamble = [each for each in root.named_children if each.type in _PREAMBLE or each == docstring_of(root)]
        at = max(
            (end for each in preamble if (end := last_line(each)) < code_starts), default=int(text.startswith("#!"))
        )
        lines = text.split("\n")
        text = "\n".join([*lines[:at], statement if present else f"{statement}\n", *lines[at:]])
    return text


def _imports(path: str, text: str) -> list[tuple[str, set[str]]]:
    """Each import with the names that it binds; in Python and Go, one statement for each name."""
    root = parse(path, text)
    if not root:
        return []
    found: list[tuple[str, set[str]]] = []
    for node in root.named_children:
        if node.type not in _IMPORTS:
            continue
        statement = source(node).strip()
        if names := node.children_by_field_name("name"):
            # The tree has no `lazy`, so the start is taken from the text itself.
            written = text.encode(errors="replace")[node.start_byte : node.end_byte].decode()
            start = written.partition("import ")[0]
            found += [(f"{start}import {source(name)}", {source(name).split()[-1].partition(".")[0]}) for name in names]
        elif path.endswith(".go"):
            found += [
                (f"import {each[0]}", {each[1] or each[2]})
                for each in re.finditer(r'(?:\b(?!import)(\w+) )?"(?:[^"]*/)?([^"]*)"', statement)
            ]
        elif statement.startswith("#"):
            found.append((statement, {statement}))
        elif "*" not in statement or " as " in statement:
            found.append((statement, set(re.findall(r"(\w+)\s*(?=[,};]|from\b)", statement))))
    return found
