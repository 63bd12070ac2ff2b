"""What a server sends, as text and images for a model."""

import base64
import json
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

lazy import mcp_types

from sai.core.errors import ToolError
from sai.core.messages import Image
from sai.tools.base import ToolOutput

MAX_OUTPUT = 60_000
"""Characters that the model is given at once."""
MAX_KEPT = 50_000_000
MAX_IMAGES = 8
MAX_IMAGE_BASE64 = 5_000_000
IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
READ_TOOL = "mcp_read"


def output_of(server: str, parts: Iterable[Any]) -> ToolOutput:
    """From the parts of a result or a prompt, or the contents of a resource."""
    texts: list[str] = []
    images: list[Image] = []
    for part in parts:
        kind = getattr(part, "type", "resource")
        inner = getattr(part, "resource", part)
        data = getattr(inner, "data", None) or getattr(inner, "blob", None)
        if kind == "text":
            texts.append(part.text)
        elif kind == "resource_link":
            texts.append(" ".join(filter(None, [f"{part.name}: {server}:{part.uri}", part.description])))
        elif data and _is_usable_image(inner.mime_type, data) and len(images) < MAX_IMAGES:
            images.append(Image(inner.mime_type, data))
        elif kind == "resource":
            texts.append(f"{inner.uri}:\n{_text_of(inner)}")
        else:
            texts.append(f"[{inner.mime_type} left out: unsupported or too large]")
    return ToolOutput("\n".join(texts), images=tuple(images))


def result_of(server: str, result: mcp_types.CallToolResult) -> ToolOutput:
    """A tool's result, with its structured data unless the text says just the same."""
    output, data = output_of(server, result.content), result.structured_content
    if data is None or _repeats([part.text for part in result.content if part.type == "text"], data):
        return output
    return output._replace(text="\n".join(filter(None, [output.text, json.dumps(data, ensure_ascii=False)])))


class LongOutputs:
    """Text that is too long to give at once. It is kept, so that the model can read on without a second call."""

    def __init__(self) -> None:
        self._texts: dict[str, str] = {}
        self._count = 0

    def first_part(self, text: str) -> str:
        """All of a short text. Of a long one, its start and the way to the rest."""
        if len(text) <= MAX_OUTPUT:
            return text
        while self._texts and len(text) + sum(map(len, self._texts.values())) > MAX_KEPT:
            del self._texts[next(iter(self._texts))]
        self._count += 1
        name = f"output-{self._count}"
        self._texts[name] = text
        return self.part(name, 0)

    def part(self, name: str, offset: int) -> str:
        """The part of a kept text that begins at `offset`."""
        if name not in self._texts:
            raise ToolError(f"`{name}` is neither a kept output nor a resource, which is written SERVER:URI.")
        text, end = self._texts[name], offset + MAX_OUTPUT
        more = f'\n[{len(text) - end:,} more characters: {READ_TOOL}("{name}", offset={end})]'
        return text[offset:end] + (more if len(text) > end else "")


def _is_usable_image(media_type: str | None, data: str) -> bool:
    return media_type in IMAGE_TYPES and len(data) <= MAX_IMAGE_BASE64


def _text_of(resource: Any) -> str:
    if hasattr(resource, "text"):
        return str(resource.text)
    with suppress(ValueError):
        if "\0" not in (text := base64.b64decode(resource.blob).decode()):
            return text
    return f"[{resource.mime_type or 'binary content'} left out]"


def _repeats(texts: list[str], data: Any) -> bool:
    """The specification asks for a copy of the data as text. The Python SDK wraps plain values in `result`."""
    values = [_parsed(text) for text in texts]
    forms = [*values, *texts, values, texts] if texts else []
    return any(data in (form, {"result": form}) for form in forms)


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError, RecursionError:
        return text
