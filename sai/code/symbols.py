"""Outlines of files and folders, and search by symbol."""

import os
import re
import stat
from collections.abc import Collection, Iterator
from weakref import WeakKeyDictionary

from sai.code.outline import LARGEST_SOURCE, Definition, definitions, grammar_of
from sai.core.decoding import decode
from sai.core.errors import SaiError, ToolError
from sai.core.text import counted
from sai.workspace.workspace import Workspace

OUTLINE_LIMIT = 12_000
MOST_MATCHES = 50
MOST_SHOWN_WHOLE = 3
CODE_LIMIT = 6000
"""A search that finds few and short definitions gives their code, which spares the model a step to read it."""
MOST_PARSED = 200
"""Files that one search or one folder's outline parses."""

_DECLARING = (
    r"\b(?:def|class|fn|func(?: \([^()\n]*\))?|function|struct|enum|trait|type|interface|const|let|var|define) +"
)

_parsed: WeakKeyDictionary[Workspace, dict[str, tuple[object, list[Definition]]]] = WeakKeyDictionary()


def outline(workspace: Workspace, path: str) -> str:
    """A file's definitions with their lines, or a folder's entries with their top-level names."""
    path = workspace.resolve(path)
    if workspace.is_folder(path):
        return _folder_outline(workspace, path)
    found = definitions(path, workspace.read_text(path))
    if not found:
        raise ToolError(f"{path} has no outline (Python, JS, TS, Go, Rust, C or Java definitions); read it instead")
    signatures = [f"{'  ' * each.full_name.count('.')}{each.start}-{each.end} {each.signature}" for each in found]
    if sum(map(len, signatures)) <= OUTLINE_LIMIT:
        return "\n".join(signatures)
    return _bounded([f"{each.start} {each.full_name}" for each in found if each.kind != "variable"])


def find_symbol(workspace: Workspace, name: str, path: str = ".") -> str:
    """Where `name`, `Type.name` or `Type::name` is defined in that file or folder, with the code if there is little."""
    *owners, name = re.split(r"\.|::", name.strip().removesuffix("()"))
    candidates = files_mentioning(workspace, [name], _files_under(workspace, workspace.resolve(path)))
    found = list(defined_in(workspace, candidates, [name]))
    if owners:
        found = [(file, each) for file, each in found if each.owner.endswith(owners[-1])] or found
    if 0 < len(found) <= MOST_SHOWN_WHOLE and len(candidates) <= MOST_PARSED:
        code = "\n\n".join(_with_code(workspace, file, each) for file, each in found)
        if len(code) <= CODE_LIMIT:
            return code
    lines = [
        f"{file}:{each.start}-{each.end} {each.signature}" + (f" (in {each.owner})" if each.owner else "")
        for file, each in found[:MOST_MATCHES]
    ] or [f"No definition of {name} found; try a text search."]
    if len(found) > MOST_MATCHES or len(candidates) > MOST_PARSED:
        lines.append("[There may be more; give a narrower path.]")
    return "\n".join(lines)


def _with_code(workspace: Workspace, file: str, definition: Definition) -> str:
    owner = f" (in {definition.owner})" if definition.owner else ""
    lines = workspace.read_text(file).split("\n")[definition.start - 1 : definition.end]
    return "\n".join([f"{file}:{definition.start}-{definition.end}{owner}", *lines])


def files_mentioning(workspace: Workspace, names: Collection[str], files: list[str]) -> list[str]:
    """Source files that hold one of the names; first those that seem to define it."""
    word = rf"(?:{'|'.join(map(re.escape, names))})\b"
    mention, declaration = re.compile(word), re.compile(rf"{_DECLARING}{word}|[ *]{word}\([^;\n]*{{")
    likely: list[str] = []
    others: list[str] = []
    supposed = workspace.supposed
    for file in filter(grammar_of, files):
        text = (supposed[file].new_text() or "") if file in supposed else _peek(f"{workspace.root}/{file}")
        if not any(name in text for name in names):  # far quicker than the regex
            continue
        around = [text[max(0, found.start() - 60) : found.end() + 200] for found in mention.finditer(text)]
        if around:
            (likely if any(map(declaration.search, around[:20])) else others).append(file)
    return likely + others


def defined_in(workspace: Workspace, files: list[str], names: Collection[str]) -> Iterator[tuple[str, Definition]]:
    """Each definition of one of these names, with its file. Only the first `MOST_PARSED` files are read."""
    for file in files[:MOST_PARSED]:
        yield from ((file, each) for each in _definitions(workspace, file) if each.name in names)


def _peek(file: str) -> str:
    """Only decides what to parse, so it skips the workspace's checks, which would cost more than the reading."""
    try:
        status = os.lstat(file)
        if not stat.S_ISREG(status.st_mode) or status.st_size > LARGEST_SOURCE:
            return ""
        with open(file, "rb", buffering=0) as opened:
            return decode(opened.read())[0]
    except OSError, ValueError, SaiError:
        return ""


def _definitions(workspace: Workspace, path: str) -> list[Definition]:
    cache = _parsed.setdefault(workspace, {})
    try:
        if path in workspace.supposed:
            return definitions(path, workspace.read_text(path))
        status = os.stat(workspace.root / path)
        stamp = (status.st_mtime_ns, status.st_size)
        if path not in cache or cache[path][0] != stamp:
            cache[path] = stamp, definitions(path, workspace.read_text(path))
    except OSError, ToolError:
        return []
    return cache[path][1]


def _files_under(workspace: Workspace, path: str) -> list[str]:
    return workspace.files(path) if workspace.is_folder(path) else [path]


def _folder_outline(workspace: Workspace, folder: str) -> str:
    prefix = "" if folder == "." else f"{folder}/"
    files: list[str] = []
    folders: dict[str, int] = {}
    for file in workspace.files(folder):
        name, slash, _ = file.removeprefix(prefix).partition("/")
        if slash:
            folders[name] = folders.get(name, 0) + 1
        else:
            files.append(name)
    lines = [f"{name}/ ({counted(count, 'file')})" for name, count in folders.items()]
    sources = list(filter(grammar_of, files))
    room = (OUTLINE_LIMIT - len("\n".join(lines + files))) // max(len(sources), 1) - len(":  …")
    for name in files:
        parse = room > 20 and len(sources) <= MOST_PARSED and grammar_of(name)
        found = _definitions(workspace, prefix + name) if parse else []
        names = " ".join(dict.fromkeys(each.name for each in found if not each.owner and each.kind != "variable"))
        if names and len(names) > room:
            names = names[:room].rpartition(" ")[0] + " …"
        lines.append(f"{name}: {names}" if names else name)
    return _bounded(lines) or "The folder is empty."


def _bounded(lines: list[str]) -> str:
    text = "\n".join(lines)
    if len(text) <= OUTLINE_LIMIT:
        return text
    shown = text[:OUTLINE_LIMIT].split("\n")[:-1]
    return "\n".join([*shown, f"[{len(lines) - len(shown):,} more; search by name for the rest.]"])
