"""A conversation, in a form that belongs to no provider."""

import os
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

Json = dict[str, Any]


class Call(NamedTuple):
    """A tool call. `arguments` is the JSON text as the model wrote it, valid or not."""

    id: str
    name: str
    arguments: str


class Image(NamedTuple):
    """A picture for the model. `media_type` is, for example, `image/png`."""

    media_type: str
    base64: str


class Thought(NamedTuple):
    """Reasoning. `replay` is what `origin` (provider/model) wants back; it is sent nowhere else."""

    origin: str
    text: str = ""
    replay: Any = None


class Message(NamedTuple):
    """One turn of a conversation: the user's words, the model's reply with its calls, or one tool's result."""

    role: Literal["user", "assistant", "tool"]
    content: str
    calls: tuple[Call, ...] = ()
    images: tuple[Image, ...] = ()
    thought: Thought | None = None
    call_id: str = ""
    is_error: bool = False
    replay: str | None = None
    """On a tool result: what later requests see in place of `content`."""
    request: str | None = None
    """On the message that opens a request: the user's own words, without what sai added."""
    agent: str = ""
    """On that same message: the specialist who took the request."""
    guidance: str = ""
    """On that same message, if the specialist is new: the part of `content` that says how to work."""
    steering: bool = False
    """The user typed it during a request."""
    undo_id: str = ""
    """On the message that opens a request in a project: what the undo history calls that request."""


class ToolSpec(NamedTuple):
    """A tool as the model is told of it. `parameters` is a JSON Schema."""

    name: str
    description: str
    parameters: Json


class Usage(NamedTuple):
    """`input_tokens` includes `cached_tokens`, and `output_tokens` includes reasoning."""

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0

    def plus(self, other: Usage) -> Usage:
        """The sum of each count."""
        return Usage(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))


class Prompt(NamedTuple):
    """One call to a model. `temperature` and `max_tokens` yield to values set on the LLM."""

    system: str
    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = ()
    output_schema: Json | None = None
    temperature: float | None = None
    max_tokens: int | None = None
    stop: Sequence[str] = ()
    session: str | None = None
    """The conversation's name, from which a provider's cache key is made."""


class Reply(NamedTuple):
    """The model's message, why it ended, and what it used."""

    message: Message
    finish: Literal["stop", "tool_calls", "length"]
    model: str
    usage: Usage = Usage()
    cost: float | None = None


def table_or_empty(value: Any) -> Json:
    """For JSON from another program, which may hold anything where an object belongs."""
    return value if isinstance(value, dict) else {}


def new_call_id() -> str:
    """An id for a tool call that came without a usable one."""
    return f"call_{os.urandom(8).hex()}"
