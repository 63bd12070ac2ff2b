"""What goes with a request: files named as `@path`, and images."""

import base64
import re
from pathlib import Path

from sai.agent.project import Desk
from sai.core.errors import ConfigError, ToolError
from sai.core.events import Notice
from sai.core.messages import Image
from sai.tools.base import ToolContext, ToolOutput

MAX_MENTIONS = 20
MAX_IMAGE_BYTES = 20_000_000
IMAGE_TYPES = {
    ".png": "image/png",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".gif": "image/gif",
    ".webp": "image/webp",
}


async def attached(text: str, desk: Desk, context: ToolContext) -> list[ToolOutput]:
    """Each `@path` or `@"a path"` as `read` shows it. Any other word after an @ is just a word."""
    mentions = dict.fromkeys(
        quoted or bare.rstrip(".,;:!?)") for quoted, bare in re.findall(r'(?<!\S)@(?:"(.+?)"|(\S+))', text)
    )
    read = next(tool for tool in desk.tools if tool.spec.name == "read")
    outputs = []
    for path in list(filter(None, mentions))[:MAX_MENTIONS]:
        try:
            output = await read.run({"path": path}, context)
            outputs.append(output._replace(text=f"{path}:\n{output.text}"))
        except ToolError as error:
            if re.fullmatch(r"[\w./ -]*\.[A-Za-z]\w{0,3}", path):
                await context.emit(Notice("warning", f"@{path} was not attached: {error}"))
    return outputs


def image_from(source: str | Path | Image) -> Image:
    if isinstance(source, Image):
        return source
    path = Path(source).expanduser()
    if path.suffix.lower() not in IMAGE_TYPES or not path.is_file() or path.stat().st_size > MAX_IMAGE_BYTES:
        raise ConfigError(f"{source} is not a PNG, JPEG, GIF or WebP file of at most {MAX_IMAGE_BYTES:,} bytes")
    return Image(IMAGE_TYPES[path.suffix.lower()], base64.b64encode(path.read_bytes()).decode())
