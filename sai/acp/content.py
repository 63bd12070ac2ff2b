"""Between the protocol's content and sai's: prompts, MCP servers and diffs."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from acp import schema
from unidiff.patch import Hunk

from sai.agent.attachments import IMAGE_TYPES
from sai.core.diffs import FilePart, by_file
from sai.core.errors import ConfigError, ToolError
from sai.core.messages import Image, Json
from sai.core.text import paragraphs
from sai.workspace.changes import split_lines
from sai.workspace.workspace import Workspace


def request_from(blocks: Sequence[Any], root: Path | None) -> tuple[str, list[Image]]:
    """The user's words come first, and what they attached after, as if it had been pasted."""
    words, attached, images = [], [], []
    for block in blocks:
        match block.resource if isinstance(block, schema.EmbeddedResourceContentBlock) else block:
            case schema.TextContentBlock(text=text):
                words.append(text)
            case schema.ResourceContentBlock(uri=uri):
                path = _in_project(uri, root)
                words.append(f' @"{path}"{_selection(uri)} ' if path else f" {uri} ")
            case schema.TextResourceContents(uri=uri, text=text):
                label = f"{path}{_selection(uri)}" if (path := _in_project(uri, root)) else uri
                words.append(f" {label} ")
                attached.append(f"{label}:\n{fenced(text)}")
            case (
                schema.ImageContentBlock(mime_type=str(kind), data=data)
                | schema.BlobResourceContents(mime_type=str(kind), blob=data)
            ) if kind in IMAGE_TYPES.values():
                images.append(Image(kind, data))
            case other:
                raise ConfigError(f"sai cannot read {other.mime_type or 'binary'} content; attach text or an image")
    return paragraphs("".join(words).strip() or ("See the image." if images else ""), *attached), images


def mcp_config(servers: Sequence[Any]) -> dict[str, Json]:
    """The editor's servers, as .mcp.json would give them."""
    config: dict[str, Json] = {}
    for server in servers:
        if isinstance(server, schema.McpServerStdio):
            env = {each.name: each.value for each in server.env}
            config[server.name] = {"command": server.command, "args": server.args, "env": env}
        elif isinstance(server, schema.HttpMcpServer | schema.SseMcpServer):
            headers = {each.name: each.value for each in server.headers}
            config[server.name] = {"type": server.type, "url": server.url, "headers": headers}
    return config


def text_block(text: str) -> schema.TextContentBlock:
    """Text, as the protocol carries it."""
    return schema.TextContentBlock(text=text)


def plain(text: str) -> schema.ContentToolCallContent:
    """Editors render Markdown, which would mangle a command or its output."""
    return schema.ContentToolCallContent(content=text_block(fenced(text)))


def fenced(text: str) -> str:
    """A Markdown code block, with a fence that no backticks in the text can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text.rstrip()}\n{fence}"


def diffs(diff: str, workspace: Workspace, applied: bool) -> list[Any]:
    """Each file's whole text before and after. What has no text to compare is shown as the diff has it."""
    return [_both_sides(part, workspace, applied) or plain(part.text) for part in by_file(diff)]


def _both_sides(part: FilePart, workspace: Workspace, applied: bool) -> schema.FileEditToolCallContent | None:
    """One side is the file as it is now, and the diff gives the other. None for a binary, secret or empty file."""
    if not (part.paths and part.hunks):
        return None
    is_created, is_deleted = "--- /dev/null" in part.header, "+++ /dev/null" in part.header
    is_absent = is_deleted if applied else is_created
    path = part.paths[-1]
    try:
        now = "" if is_absent else workspace.read_text(path)
    except ToolError:
        return None
    other = _patched(now, part.hunks, backwards=applied)
    old, new = (other, now) if applied else (now, other)
    return schema.FileEditToolCallContent(
        path=str(workspace.root / path), old_text=None if is_created else old, new_text=new
    )


def _patched(text: str, hunks: list[Hunk], backwards: bool) -> str:
    lines = split_lines(text)
    for hunk in reversed(hunks):
        start, length = (
            (hunk.target_start, hunk.target_length) if backwards else (hunk.source_start, hunk.source_length)
        )
        if length:  # An empty range names the line before it. Any other names its first line, counted from 1.
            start -= 1
        lines[start : start + length] = _one_side(hunk, "-" if backwards else "+")
    return "".join(lines)


def _one_side(hunk: Hunk, sign: str) -> list[str]:
    """The hunk's context, and its lines with this sign."""
    lines: list[str] = []
    is_kept = False
    for line in hunk:
        if line.line_type == "\\" and is_kept:  # "No newline at end of file"
            lines[-1] = lines[-1].removesuffix("\n")
        is_kept = line.line_type in (" ", sign)
        if is_kept:
            lines.append(line.value.replace("\r\n", "\n"))
    return lines


def _in_project(uri: str, root: Path | None) -> str | None:
    with suppress(ValueError):  # It is malformed, or leads elsewhere.
        if root and (parts := urlsplit(uri)).scheme == "file":
            return str(Path(unquote(parts.path)).resolve().relative_to(root))
    return None


def _selection(uri: str) -> str:
    """Editors name selected lines in the fragment, as in #L10:20."""
    lines = uri.partition("#")[2]
    return f" ({lines})" if lines else ""
