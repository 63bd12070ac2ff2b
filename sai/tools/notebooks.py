"""Jupyter notebooks, read and edited as their cells' text. Only the edited cell's `source` is written again."""

import json
import re
from contextlib import suppress
from typing import Any

from sai.core.errors import ToolError
from sai.core.text import head_and_tail
from sai.tools.replacing import NoMatch, replace
from sai.workspace.changes import split_lines

OUTPUT_LIMIT = 1000


def render(text: str) -> str:
    """The cells and their outputs; or `text` itself, if it is no notebook."""
    parts = []
    try:
        for number, cell in enumerate(json.loads(text)["cells"], 1):
            parts.append(f"# %% cell {number} [{cell['cell_type']}]\n{''.join(cell['source'])}")
            output = "\n".join(_output(each) for each in cell.get("outputs", ()))
            if output:
                parts.append(f"# output:\n{head_and_tail(output, OUTPUT_LIMIT).rstrip()}")
    except ValueError, LookupError, TypeError, AttributeError, RecursionError:
        return text
    return "\n".join(parts) or text


def replace_in_cells(text: str, old: str, new: str, everywhere: bool) -> str:
    """Like `replace`, within a notebook's cells. Text that is in no cell is looked for in the JSON."""
    if render(text) == text:
        return replace(text, old, new, everywhere)
    edits = _edited_cells(text, old, new, everywhere)
    if len(edits) > 1 and not everywhere:
        raise ToolError(f"`old` is in cells {', '.join(map(str, edits))}; include more context, or set all")
    for start, stop, edited in reversed(edits.values()):
        text = text[:start] + _like(text[start:stop], edited) + text[stop:]
    if edits:
        return text
    text = replace(text, old, new, everywhere)
    if render(text) == text:
        raise ToolError("that would leave the notebook invalid; edit the text of one cell at a time")
    return text


def _edited_cells(text: str, old: str, new: str, everywhere: bool) -> dict[int, tuple[int, int, str]]:
    """By the number of each cell that holds `old`: where its source lies in the JSON, and its new text."""
    cells = [(start, stop, "".join(source)) for start, stop, source in _sources(text)]
    has_exact_match = any(old in source for _, _, source in cells)
    edits = {}
    for number, (start, stop, source) in enumerate(cells, 1):
        if old in source or not has_exact_match:
            with suppress(NoMatch):
                edits[number] = start, stop, replace(source, old, new, everywhere)
    return edits


def _output(output: Any) -> str:
    if "ename" in output:
        return f"{output['ename']}: {output.get('evalue', '')}"
    data = output.get("data", {})
    return "".join(output.get("text") or data.get("text/plain") or f"[{', '.join(data)}]")


def _sources(text: str) -> list[tuple[int, int, Any]]:
    """Where each cell's source lies in the JSON."""
    wanted = [cell["source"] for cell in json.loads(text)["cells"]]
    found: list[tuple[int, int, Any]] = []
    for key in re.finditer(r'(?<!\\)"source"\s*:\s*', text):
        source, stop = json.JSONDecoder().raw_decode(text, key.end())
        if wanted[len(found) : len(found) + 1] == [source]:
            found.append((key.end(), stop, source))
    return found


def _like(written: str, source: str) -> str:
    """`source` as JSON, laid out as `written` is."""
    escape = written.isascii() and "\\u" in written
    if not written.startswith("["):
        return json.dumps(source, ensure_ascii=escape)
    inside = written[1:-1]
    lead, trail = inside[: len(inside) - len(inside.lstrip())], inside[len(inside.rstrip()) :]
    lines = f",{lead or ' '}".join(json.dumps(line, ensure_ascii=escape) for line in split_lines(source))
    return f"[{lead}{lines}{trail}]" if lines else "[]"
