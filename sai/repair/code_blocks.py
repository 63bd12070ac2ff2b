"""Code blocks in a reply, taken as edits. Small models write a whole function far better than they call `edit`."""

import posixpath
import re
import textwrap
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher, get_close_matches
from itertools import zip_longest
from typing import NamedTuple

from sai.code.outline import body_of, declared_in, definitions, docstring_of, grammar_of, parse, syntax_error
from sai.core.errors import ToolError
from sai.repair.splicing import PLACEHOLDER, kinship, splice, tokens
from sai.workspace.workspace import Workspace

MOST_LINES = 4
_FENCE = re.compile(r"([ \t]*)(`{3,}|~{3,})([^`]*)")
_PATH = r"(?<![\w./-])((?:[\w./-]*\.[A-Za-z]\w{0,9}|Makefile|Dockerfile))(?![\w(/])"
_LABEL = re.compile(rf"[#/*`\s<!-]*(?:(?:file|filename|path)\W+)?{_PATH}(?::\d+-\d+)?[*`:\s/>-]*", re.IGNORECASE)
_ANNOUNCING = re.compile(r"\b(creat|updat|correct|fix|chang|modif|replac|writ|sav|add|new\b).*:\W*$", re.IGNORECASE)
_COMMENT = re.compile(rb"\s*(# |//|/?\*[ */])")
_DECORATION = re.compile(rb"\s*(@|#\[|$)")
_SHELLS = ("sh", "bash", "shell", "zsh")
_NEVER_FILES = ("console", "output", "pycon", "diff", "patch", "traceback")


class Block(NamedTuple):
    """`label` is a file name given as the block's heading; `mentioned` are those in the sentence that announces it."""

    language: str
    code: str
    label: str | None
    mentioned: list[str]


def edits_from(reply: str, workspace: Workspace, suspects: Sequence[str]) -> dict[str, str]:
    """The new text of each file that the reply changes. Nothing is written. `suspects` may be yet to create."""
    originals = {path: text for path in suspects if (text := _read(workspace, path)) is not None}
    wanted = [path for path in suspects if path not in originals]
    edits: dict[str, str] = {}
    for block in _blocks(reply):
        if not (block.mentioned or edits):  # A first block with no name is meant for a file that is yet to create.
            block = block._replace(mentioned=[path for path in wanted if _suits(path, block.language)])
        if path := _target(block, workspace, originals):
            old = _read(workspace, path)
            if old is None and workspace.mode_of(path):
                continue
            if new := _applied(path, old, edits.get(path, old), block.code):
                edits[path] = new
    return edits


def line_edit(reply: str, workspace: Workspace, path: str, within: Sequence[int]) -> dict[str, str]:
    """A block of a line or two, put in place of the lines that it most resembles. Only for edits that get tested."""
    text, blocks = _read(workspace, path), list(_blocks(reply))
    if text is None or not blocks:
        return {}
    new = textwrap.dedent(blocks[-1].code).splitlines()
    if len(new) > MOST_LINES:
        return {}
    lines = text.split("\n")

    def likeness(start: int) -> float:
        """The likeness of the least alike pair of lines, so that no line is overwritten by an unrelated one."""
        pairs = zip_longest(lines[start : start + len(new)], new, fillvalue="")
        return min(SequenceMatcher(None, old.strip(), each.strip()).ratio() for old, each in pairs)

    start = max(within, key=likeness)
    if not 0.5 < likeness(start) < 1:
        return {}
    indent = lines[start].removesuffix(lines[start].lstrip())
    lines[start : start + len(new)] = [indent + line for line in new]
    return {} if syntax_error(path, "\n".join(lines)) else {path: "\n".join(lines)}


def without_body(path: str, text: str, name: str) -> str | None:
    """`text` with only the signature and description of that function left; None if nothing describes it."""
    root = parse(path, text)
    declared = list(declared_in(root)) if root else []
    nodes = [node for each, node in declared if each.full_name == name]
    node = next(iter(nodes or [node for each, node in declared if each.name == name]), None)
    body = body_of(node) if node else None
    if not (node and body and body.named_children):
        return None
    statements = body.named_children
    data = text.encode(errors="replace")
    docstring = docstring_of(node)
    first = next((each for each in statements if "comment" not in each.type), statements[-1])
    head = data[: docstring.end_byte] if docstring else data[: first.start_byte].rstrip()
    above = [line for line in data[: node.start_byte].split(b"\n")[:-1] if not _DECORATION.match(line)]
    if not docstring and not any(map(_COMMENT.match, above[-1:] + head[node.start_byte :].split(b"\n"))):
        return None
    end = statements[-1].end_byte if data[body.start_byte] == ord("{") else body.end_byte
    return (head + data[end:]).decode()


def _blocks(reply: str) -> Iterator[Block]:
    if reply.lstrip().startswith("def ") and "```" not in reply:  # Asked for only code, it left out the fence too.
        reply = f"```\n{reply}"
    lines = iter(reply.replace("\r\n", "\n").split("\n"))
    prose = ""
    for line in lines:
        if not (fence := _FENCE.fullmatch(line)):
            prose = line.strip()[-300:] or prose
            continue
        indent, marks, info = fence.groups()
        code = []
        for inner in lines:
            if inner.strip().startswith(marks) and not inner.strip().strip(marks[0]):
                break
            code.append(inner.removeprefix(indent))
        label = re.search(_PATH, info[:300]) or _LABEL.fullmatch(prose)
        top = _LABEL.fullmatch(code[0][:300]) if code else None
        if top and (grammar_of(top[1]) or code[0].startswith(("#", "//"))):  # Its first line names the file.
            label, code = top, code[1:]
        language = re.split(r"\W", info.strip().lower())[0]
        mentioned = re.findall(_PATH, prose)[::-1] if _ANNOUNCING.search(prose) else []
        if language not in _NEVER_FILES and (text := "\n".join(code).strip("\n").rstrip()):
            yield Block(language, text + "\n", label[1] if label else None, mentioned)
        prose = ""


def _target(block: Block, workspace: Workspace, suspects: dict[str, str]) -> str | None:
    names = [block.label] if block.label else block.mentioned
    named = [path for name in names if (path := _located(name, workspace, suspects))]
    if block.language in _SHELLS:
        return next((path for path in named if path.endswith(".sh") and block.label), None)
    if block.label:
        return named[0] if named else None
    texts = {path: _read(workspace, path) or "" for path in named} | suspects
    shared = {path: kinship(path, _mended(path, text, block.code), block.code) for path, text in texts.items()}
    best = max(shared, key=lambda path: shared[path], default=None)
    if best and shared[best] >= 1:
        return best
    # In prose, `os.path` looks like a file too.
    files = [path for path in named if texts[path] or grammar_of(path) or _suits(path, block.language)]
    if files:
        return files[0]
    return best if best and shared[best] else None


def _suits(path: str, language: str) -> bool:
    suffix = posixpath.splitext(path)[1][1:]
    return language in (
        suffix,
        {"py": "python", "js": "javascript", "md": "markdown", "yml": "yaml", "txt": "text"}.get(suffix),
    )


def _located(name: str, workspace: Workspace, suspects: dict[str, str]) -> str | None:
    try:
        return workspace.resolve(next((path for path in suspects if f"/{path}".endswith(f"/{name}")), name), write=True)
    except ToolError:
        return None


def _read(workspace: Workspace, path: str) -> str | None:
    try:
        return workspace.read_text(path)
    except ToolError:
        return None


def _applied(path: str, old: str | None, current: str | None, code: str) -> str | None:
    """`current` is `old` after the reply's earlier blocks."""
    if old is None or current is None or not old.strip():
        return None if PLACEHOLDER.search(code) or syntax_error(path, code) else code
    base = _mended(path, old, code)
    before = definitions(path, base)
    broken = syntax_error(path, base)
    if _stands_for_all(path, old, code) and (broken or all(each.kind == "variable" for each in before)):
        new = code
    elif before:
        new = splice(path, base, base if current == old else current, code)
    else:
        new = base
    kept = {each.full_name for each in definitions(path, new)}
    if any(each.full_name not in kept for each in before):
        return None
    # In broken code a definition may seem to run on over the next ones, which would go with it.
    unsafe = new.count("\n") < old.count("\n") - 3 if broken else syntax_error(path, new)
    return None if unsafe or _essence(path, new) == _essence(path, old) else new


def _mended(path: str, text: str, code: str) -> str:
    """A function that does not parse cannot be found, so first try the block's version of the line at fault."""
    lines = text.split("\n")
    if error := re.match(r"line (\d+)", syntax_error(path, text) or ""):
        at = min(int(error[1]), len(lines)) - 1
        for line in get_close_matches(lines[at].strip(), [each.strip() for each in code.split("\n")], 1):
            lines[at] = lines[at].replace(lines[at].strip(), line)
            return text if syntax_error(path, mended := "\n".join(lines)) else mended
    return text


def _stands_for_all(path: str, old: str, code: str) -> bool:
    """Whether `code` is a new version of the whole file, not a fragment or an example."""
    old_lines, new_lines = ([line.strip() for line in text.split("\n") if line.strip()] for text in (old, code))
    if len(PLACEHOLDER.findall(code)) > len(PLACEHOLDER.findall(old)) or len(new_lines) < 0.8 * len(old_lines):
        return False
    return len(set(old_lines) - set(new_lines)) <= max(1, len(old_lines) // 2)


def _essence(path: str, text: str) -> object:
    root = parse(path, text)
    return (tokens(root), syntax_error(path, text) is None) if root else text.rstrip()
