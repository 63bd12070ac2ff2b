"""What a server has refused, and later requests therefore leave out."""

import re
from collections.abc import Mapping

from sai.core.errors import ModelError
from sai.core.events import Notice
from sai.core.messages import Image, Json, Message, Prompt
from sai.llm.wires.history import dumps

_REFUSES_IMAGES = r"image|multi.?modal|vision\b|content\W* must be a string"
_REFUSES_REASONING = r"signature|encrypted.content"
"""Signed reasoning is bound to an account, so a new key or a gateway's other upstream cannot read it."""


class RefusedParts:
    """The optional fields, images and earlier reasoning that one server has refused."""

    def __init__(self) -> None:
        self._fields: set[str] = set()
        self._images: set[Image] = set()
        self._replays: set[bytes] = set()

    def remove_fields(self, fields: Json, optional: Mapping[str, str]) -> None:
        """Take out those of the `optional` fields that were refused before."""
        for path in self._fields & optional.keys():
            _remove(fields, path)

    def learn_fields(self, error: ModelError, fields: Json, optional: Mapping[str, str]) -> bool:
        """Take out the `optional` fields whose pattern the error matches, and say whether there were any."""
        if error.kind != "bad_request":
            return False
        named = [path for path, sign in optional.items() if re.search(sign, str(error), re.IGNORECASE)]
        removed = {path for path in named if _remove(fields, path)}
        self._fields |= removed
        return bool(removed)

    def learn(self, error: ModelError, prompt: Prompt) -> Notice | None:
        """If the error is about the prompt's reasoning or images, note that. Returns what to tell the user."""
        reason = str(error).lower()
        replays = set(filter(None, map(_replay_of, prompt.messages)))
        if replays and re.search(_REFUSES_REASONING, reason):
            self._replays |= replays
            return Notice("retry", "it refused its earlier reasoning; going on without it")
        images = {image for message in prompt.messages for image in message.images}
        # A code such as `invalid_image` faults the file, not the model: the user can send a sound one.
        if images and re.search(_REFUSES_IMAGES, reason) and "image" not in error.code:
            self._images |= images
            return Notice("warning", f"{error}; going on without the images")
        return None

    def left_out_of(self, prompt: Prompt) -> Prompt:
        """The prompt without the images and reasoning that were refused."""
        if not (self._images or self._replays):
            return prompt
        return prompt._replace(messages=[self._cleaned(message) for message in prompt.messages])

    def _cleaned(self, message: Message) -> Message:
        if _replay_of(message) in self._replays:
            message = message._replace(thought=None)
        kept = tuple(image for image in message.images if image not in self._images)
        if kept == message.images:
            return message
        text = f"{message.content}\n[An image is left out: you cannot be sent it.]"
        return message._replace(images=kept, content=text)


def _replay_of(message: Message) -> bytes:
    return dumps(message.thought.replay) if message.thought and message.thought.replay else b""


def _remove(fields: Json, path: str) -> bool:
    """Remove `name` or `name.inner`, and say whether it was there."""
    name, _, inner = path.partition(".")
    if not inner:
        return fields.pop(name, None) is not None
    found = fields.get(name, {}).pop(inner, None) is not None
    if not fields.get(name):
        fields.pop(name, None)
    return found
