"""What the wire formats share."""

import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar, Protocol, Self

from sai.core.messages import Call, Image, Json, Message, Prompt
from sai.llm.backend import Tuning
from sai.llm.providers import Provider
from sai.llm.wires.draft import Draft
from sai.llm.wires.history import Transcript, dumps
from sai.llm.wires.sse import Events

CACHE = {"type": "ephemeral"}
_OPENAIS_MODELS = r"((openai|azure)/)?(gpt-\d|o\d)|azure/"


class Decoder(Protocol):
    """Splits a response into events, wherever the network cut it. Damage raises ValueError."""

    def feed(self, data: bytes) -> Iterator[Any]:
        """The events that this piece completes."""

    def close(self) -> Iterator[Any]:
        """Those that the end of the response completes."""


class Reader(Protocol):
    """Fills a draft from the events of one reply."""

    def read(self, event: Json) -> None:
        """Take one streamed event, or a whole reply that was not streamed."""


class Wire(ABC):
    """A format, as one provider speaks it for one model."""

    name: ClassVar[str]
    path: ClassVar[str]
    """Under the base URL; or, with a leading slash, beside its `/v1`."""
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
    def encode(self, turn: list[Message]) -> Iterator[Json]:
        """The items for one reply and what followed it."""

    @abstractmethod
    def reader(self, draft: Draft) -> Reader:
        """What fills `draft` from the events of a reply."""

    def decoder(self) -> Decoder:
        """What splits a reply into those events."""
        return Events()

    def opening(self, prompt: Prompt) -> list[Json]:
        """What precedes the conversation in its list."""
        return []

    def conversation(self, prompt: Prompt, transcript: Transcript) -> bytes:
        """The items of that list, as JSON with commas between them."""
        data = transcript.data
        if self.marks_cache and "marks_on_blocks" in self.provider.quirks and transcript.items:
            last = transcript.items[-1]
            data = data.removesuffix(dumps(last)) + dumps(with_cache_mark(last))
        return (b"".join(b"," + dumps(item) for item in self.opening(prompt)) + data)[1:]

    @property
    def marks_cache(self) -> bool:
        """Whether requests carry `cache_control`, without which Claude caches nothing."""
        return False

    @property
    def whole_request_mark(self) -> Json | None:
        """The `cache_control` of a request. The provider moves it along to the last block."""
        return CACHE if self.marks_cache and "marks_on_blocks" not in self.provider.quirks else None

    def cache_key(self, prompt: Prompt) -> str | None:
        """OpenAI's `prompt_cache_key`, which sends a conversation's requests to the machine that has it cached."""
        through_gateway = self.provider.name in ("gateway", "") and re.match(_OPENAIS_MODELS, self.model)
        if "cache_key" not in self.provider.quirks and not through_gateway:
            return None
        identity = prompt.session or [prompt.system, [message.content for message in prompt.messages[:1]]]
        return hashlib.sha256(dumps(identity)).hexdigest()[:32]

    def corrected(self, reason: str) -> Self | None:
        """This format with one more quirk, if that would avoid the refusal whose lower-case text is `reason`."""
        if self.marks_cache and "cache_control" in reason:
            return self._with_quirk("marks_on_blocks") or self._with_quirk("no_cache_marks")
        return None

    def caching_better(self, draft: Draft) -> Self | None:
        """This format with one more quirk, if this reply's usage shows that the cache is not being used."""
        return None

    def output_schema(self, prompt: Prompt) -> Json | None:
        """The prompt's schema, where the provider can take it."""
        offered = self.provider.schema == "with_tools" or (self.provider.schema == "alone" and not prompt.tools)
        return prompt.output_schema if offered else None

    def _with_quirk(self, quirk: str) -> Self | None:
        quirks = self.provider.quirks
        return None if quirk in quirks else type(self)(self.provider._replace(quirks=(*quirks, quirk)), self.model)


def present(**fields: Any) -> Json:
    """The fields that are not empty."""
    return {name: value for name, value in fields.items() if value not in (None, "", [], {})}


def data_url(image: Image) -> str:
    """An image in the form that OpenAI's formats take."""
    return f"data:{image.media_type};base64,{image.base64}"


def with_cache_mark(item: Json) -> Json:
    """A message with `cache_control` on its last block."""
    content = item["content"]
    if not content:
        return item
    *earlier, last = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return item | {"content": [*earlier, last | {"cache_control": CACHE}]}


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
