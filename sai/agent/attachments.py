"""What goes with a request: files named as `@path`, MCP resources, and images."""

import base64
import re
from collections.abc import Sequence
from pathlib import Path

from sai.core.errors import ConfigError, ToolError
from sai.core.events import Emit, Notice
from sai.core.messages import Image
from sai.tools.base import Tool, ToolContext, ToolOutput
lazy from sai.tools.mcp import McpServers

MAX_MENTIONS = 20
MAX_IMAGE_BYTES = 20_000_000
IMAGE_TYPES = {
    ".png": "image/png",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".gif": "image/gif",
    ".webp": "image/webp",
}


async def attached(text: str, tools: Sequence[Tool], context: ToolContext) -> list[ToolOutput]:
    """Each `@path` or `@"a path"` as `read` shows it. Any other word after an @ is just a word."""
    read = next(tool for tool in tools if tool.spec.name == "read")
    outputs = []
    for path in _mentions(text):
        try:
            output = await read.run({"path": path}, context)
            outputs.append(output._replace(text=f"{path}:\n{output.text}"))
        except ToolError as error:
            if re.fullmatch(r"[\w./ -]*\.[A-Za-z]\w{0,3}", path):
                await context.emit(Notice("warning", f"@{path} was not attached: {error}"))
    return outputs


async def attached_resources(text: str, users_words: str, servers: McpServers, emit: Emit) -> list[ToolOutput]:
    """Each `@SERVER:URI`. It is read without asking, so a subagent gets only those that the user named."""
    outputs = []
    for mention in _mentions(text):
        if servers.names_a_resource(mention) and mention in _mentions(users_words):
            try:
                outputs.append(await servers.resource(mention))
            except ToolError as error:
                await emit(Notice("warning", f"@{mention} was not attached: {error}"))
    return outputs


def _mentions(text: str) -> list[str]:
    found = (quoted or bare.rstrip(".,;:!?)") for quoted, bare in re.findall(r'(?<!\S)@(?:"(.+?)"|(\S+))', text))
    return list(dict.fromkeys(filter(None, found)))[:MAX_MENTIONS]


def image_from(source: str | Path | Image) -> Image:
    """Read an image file. Raises ConfigError if it is of another kind, or too large."""
    if isinstance(source, Image):
        return source
    path = Path(source).expanduser()
    if path.suffix.lower() not in IMAGE_TYPES or not path.is_file() or path.stat().st_size > MAX_IMAGE_BYTES:
        raise ConfigError(f"{source} is not a PNG, JPEG, GIF or WebP file of at most {MAX_IMAGE_BYTES:,} bytes")
    return Image(IMAGE_TYPES[path.suffix.lower()], base64.b64encode(path.read_bytes()).decode())
