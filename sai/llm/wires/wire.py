"""What the three wire formats share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar, Protocol

from sai.core.errors import ModelError
from sai.core.messages import Call, Image, Json, Message, Prompt
from sai.llm.backend import Tuning
from sai.llm.providers import Provider
from sai.llm.wires.draft import Draft


class Reader(Protocol):
    def read(self, event: Json) -> None:
        """Take one streamed event, or a whole reply that was not streamed."""


class Wire(ABC):
    path: ClassVar[str]
    history_field: ClassVar[str] = "messages"
    extras: ClassVar[dict[str, str]]
    """Fields that a request can do without, each with a pattern for the error that refuses it."""
    id_pattern = r"[A-Za-z0-9_-]{1,64}"

    def __init__(self, provider: Provider, model: str) -> None:
        self.provider = provider
        self.model = model

    @abstractmethod
    def fields(self, prompt: Prompt, tuning: Tuning) -> Json:
        """The request, apart from the conversation."""

    @abstractmethod
    def encode(self, turn: list[Message]) -> Iterator[Json]: ...

    @abstractmethod
    def reader(self, draft: Draft) -> Reader: ...

    def opening(self, prompt: Prompt) -> list[Json]:
        """What precedes the conversation in its list."""
        return []

    def output_schema(self, prompt: Prompt) -> Json | None:
        offered = self.provider.schema == "with_tools" or (self.provider.schema == "alone" and not prompt.tools)
        return prompt.output_schema if offered else None


def present(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value not in (None, "", [], {})}


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{image.base64}"


def filtered() -> ModelError:
    return ModelError("the provider's content filter stopped the reply; reword the request", "bad_request")


def in_order(message: Message) -> Iterator[tuple[Json, Call | None]]:
    """A reply's parts in the order of their arrival, which signed reasoning depends on.

    A reader leaves the order in `replay["parts"]`: reasoning as it came, and parts of type `text` and `call`.
    It is used only while it still describes the message.
    """
    parts = (message.thought.replay or {}).get("parts", []) if message.thought else []
    text = "".join(part["text"] for part in parts if part["type"] == "text")
    if text.strip() != message.content.strip() or sum(part["type"] == "call" for part in parts) != len(message.calls):
        parts = [{"type": "text", "text": message.content}, *[{"type": "call"}] * len(message.calls)]
    calls = iter(message.calls)
    for part in parts:
        if part["type"] != "text" or part["text"].strip():
            yield part, next(calls) if part["type"] == "call" else None
