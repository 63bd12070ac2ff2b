"""The tools `read`, `edit` and `write`."""

import base64
from contextlib import suppress

from sai.core.decoding import with_lf
from sai.core.errors import ToolError
from sai.core.messages import Image, Json, ToolSpec
from sai.core.text import head_and_tail
from sai.core.threads import in_thread
from sai.tools import notebooks
from sai.tools.base import Tool, ToolContext, ToolOutput, object_schema
from sai.tools.changing import propose, revise
from sai.tools.replacing import replace
from sai.workspace.changes import split_lines, text_of
from sai.workspace.workspace import Workspace
lazy from sai.code.symbols import outline

MAX_CHARACTERS = 30_000
MAX_LINE = 4000
MAX_OUTLINE = 6000
MAX_IMAGE_BYTES = 3_750_000
"""5 MB as base64, the lowest of the providers' limits."""


def file_tools(workspace: Workspace) -> list[Tool]:
    """The tools `read`, `edit` and `write`, for this workspace."""

    async def read(arguments: Json, context: ToolContext) -> ToolOutput:
        return await in_thread(_read, workspace, arguments["path"], arguments.get("offset"), arguments.get("limit"))

    async def edit(arguments: Json, context: ToolContext) -> ToolOutput:
        path, old, new, everywhere = arguments["path"], arguments["old"], arguments["new"], bool(arguments.get("all"))
        if old == new:
            raise ToolError("That changes nothing: `old` and `new` are the same")
        if not old:
            raise ToolError("`old` is empty; give the text to replace, or use write for a whole file")
        substitute = notebooks.replace_in_cells if path.endswith(".ipynb") else replace
        return await revise(workspace, path, lambda text: substitute(text, old, new, everywhere), context)

    async def write(arguments: Json, context: ToolContext) -> ToolOutput:
        return await propose(workspace, arguments["path"], arguments["content"], context)

    reading = object_schema({"path": "string"}, {"offset": "integer", "limit": "integer"})
    editing = object_schema({"path": "string", "old": "string", "new": "string"}, {"all": "boolean"})
    writing = object_schema({"path": "string", "content": "string"})
    return [
        Tool(ToolSpec("read", "Read a file, image or folder. offset, limit: lines.", reading), read, parallel=True),
        Tool(ToolSpec("edit", "Replace old with new. old must be unique, unless all.", editing), edit),
        Tool(ToolSpec("write", "Create or overwrite a file.", writing), write),
    ]


def _read(workspace: Workspace, path: str, offset: int | None, limit: int | None) -> ToolOutput:
    path = workspace.resolve(path)
    if workspace.is_folder(path):
        return ToolOutput(_outline(workspace, path))
    data = workspace.read_bytes(path)
    if media_type := _image_type(data):
        if len(data) > MAX_IMAGE_BYTES:
            raise ToolError(f"{path} is over {MAX_IMAGE_BYTES:,} bytes, too large to show; scale it down first")
        return ToolOutput(f"Image {path}", images=(Image(media_type, base64.b64encode(data).decode()),))
    return _read_text(workspace, path, data, offset or 0, limit or 0)


def _read_text(workspace: Workspace, path: str, data: bytes, offset: int, limit: int) -> ToolOutput:
    """As many of the wanted lines as fit. A long file that was asked for whole comes with its outline."""
    text = text_of(data)
    if text is None:
        raise ToolError(f"{path} is a binary file of {len(data):,} bytes; inspect it with a command")
    lines = split_lines(with_lf(notebooks.render(text) if path.endswith(".ipynb") else text))
    # An offset counts from 1, or if negative from the end.
    start = max(len(lines) + offset, 0) if offset < 0 else max(offset - 1, 0)
    if lines and start >= len(lines):
        raise ToolError(f"{path} has only {len(lines)} lines")
    wanted = lines[start : start + limit] if limit > 0 else lines[start:]
    page = _page(wanted)
    stop = start + len(page)
    shown = "".join(page)
    workspace.seen.note_read(path, data, None if page == lines else shown)
    if len(page) == len(lines):
        return ToolOutput(shown or "(empty file)")
    more = f"; for more, offset={stop + 1}" if stop < len(lines) else ""
    shown = shown.removesuffix("\n") + f"\n[lines {start + 1}-{stop} of {len(lines)}{more}]"
    if not (offset or limit):
        with suppress(ToolError):  # not every kind of file has an outline
            shown += "\n" + head_and_tail(_outline(workspace, path), MAX_OUTLINE)
    return ToolOutput(shown)


def _page(lines: list[str]) -> list[str]:
    page, room = [], MAX_CHARACTERS
    for line in lines:
        page.append(head_and_tail(line, MAX_LINE if len(lines) > 1 else MAX_CHARACTERS))
        room -= len(page[-1])
        if room <= 0:
            break
    return page


def _outline(workspace: Workspace, path: str) -> str:
    return outline(workspace, path)


def _image_type(data: bytes) -> str | None:
    marks = {
        "image/png": data.startswith(b"\x89PNG\r\n\x1a\n"),
        "image/jpeg": data.startswith(b"\xff\xd8\xff"),
        "image/gif": data.startswith((b"GIF87a", b"GIF89a")) and b"\0" in data,
        "image/webp": data.startswith(b"RIFF") and data[8:12] == b"WEBP",
    }
    return next((media_type for media_type, found in marks.items() if found), None)
