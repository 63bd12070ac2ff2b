"""Messages that a caller brings along, in OpenAI's format."""

import json
import re
from collections.abc import Sequence
from typing import Any

from sai.core.errors import ConfigError
from sai.core.messages import Call, Image, Json, Message


def from_openai(messages: Sequence[Message | Json]) -> list[Message]:
    """These messages as sai's own. Raises ConfigError, with its position, for one that is malformed."""
    if isinstance(messages, str | dict | Message):
        raise ConfigError('messages must be a list, such as [{"role": "user", "content": "hi"}]')
    converted = []
    asked: set[str] = set()
    for index, given in enumerate(messages):
        try:
            message = given if isinstance(given, Message) else _message(given)
            asked.update(call.id for call in message.calls)
            if message.role == "tool" and message.call_id not in asked:
                raise ValueError(f"answers the call {message.call_id!r}, which no earlier message makes")
        except ValueError as error:
            raise ConfigError(f"messages[{index}] {error}") from None
        converted.append(message)
    return converted


def _message(given: Any) -> Message:
    role = _field(given, "role", str)
    if role in ("system", "developer"):
        raise ValueError(f"is a {role} message; pass its text as system_prompt= instead")
    text, images = _content(given)
    if role == "user":
        return Message("user", text, images=images, request=text)
    if role == "assistant":
        calls = _field(given, "tool_calls", list) if given.get("tool_calls") else ()
        return Message("assistant", text, tuple(map(_call, calls)))
    if role == "tool":
        return Message("tool", text, images=images, call_id=_field(given, "tool_call_id", str))
    raise ValueError(f"has the role {role!r}; use user, assistant or tool")


def _content(given: Json) -> tuple[str, tuple[Image, ...]]:
    content = given.get("content")
    if content is None or isinstance(content, str):
        return content or given.get("refusal") or "", ()
    texts, images = [], []
    for part in _field(given, "content", list):
        kind = _field(part, "type", str)
        if kind in ("text", "refusal"):
            texts.append(_field(part, kind, str))
        elif kind == "image_url":
            images.append(_image(_field(_field(part, kind, dict), "url", str)))
        else:
            raise ValueError(f"has a part of type {kind!r}; use text or image_url")
    return "\n".join(texts), tuple(images)


def _image(url: str) -> Image:
    found = re.fullmatch(r"data:(image/[\w.+-]+);base64,(.+)", url, re.DOTALL)
    if not found:
        raise ValueError("has an image that is not a data URL; give it as data:image/png;base64,...")
    return Image(found[1], found[2])


def _call(given: Any) -> Call:
    function = _field(given, "function", dict)
    arguments = function.get("arguments") or "{}"
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, default=str)
    return Call(_field(given, "id", str), _field(function, "name", str), text)


def _field(holder: Any, key: str, kind: type) -> Any:
    if not isinstance(holder, dict):
        raise ValueError(f"needs a dict with {key!r} where it has a {type(holder).__name__}")
    if not isinstance(holder.get(key), kind):
        raise ValueError(f"needs {key!r} as a {kind.__name__}")
    return holder[key]
