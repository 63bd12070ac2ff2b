"""OpenAI's Chat Completions, as the many servers that copy it really speak it."""

import re
from collections.abc import Iterator
from typing import ClassVar, Self, override

from sai.core.messages import Call, Image, Json, Message, Prompt
from sai.llm.backend import Tuning
from sai.llm.providers import Provider
from sai.llm.wires.chat_reader import REASONING_FIELDS, ChatReader
from sai.llm.wires.draft import Draft
from sai.llm.wires.history import ANY_ID
from sai.llm.wires.schemas import parameters
from sai.llm.wires.wire import Wire, data_url, present, with_cache_mark

UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}
"""What Gemini takes in place of a signature, for a call that another model made."""
WORTH_CACHING = 8192
"""A prompt of this many tokens is long enough for every provider to cache."""
_WANTS_REASONING = r"reasoning_content.*(missing|must be passed|required)|missing.*reasoning_content"
_REFUSES_A_FIELD = r"unsupported|not (supported|permitted|allowed)|unknown|unrecognized|unexpected|extra|additional"


class Chat(Wire):
    """Chat Completions, with the provider's quirks."""

    name = "chat"
    path = "chat/completions"
    extras: ClassVar = {
        "stream_options": "stream_options|include_usage",
        "response_format": "response.(format|schema)|json.schema|grammar",
        "stop": r"\bstop\b",
        "prompt_cache_key": "prompt_cache_key",
    }

    def __init__(self, provider: Provider, model: str) -> None:
        super().__init__(provider, model)
        if "nine_character_ids" in provider.quirks:
            self.id_pattern = "[A-Za-z0-9]{9}"
        elif "claude" not in model:  # A router passes ids on to Anthropic as they are.
            self.id_pattern = ANY_ID

    @override
    def fields(self, prompt: Prompt, tuning: Tuning) -> Json:
        schema = self.output_schema(prompt)
        return present(
            temperature=tuning.temperature,
            top_p=tuning.top_p,
            tools=function_tools(prompt, self.provider),
            stream_options={"include_usage": True},
            response_format=schema and {"type": "json_schema", "json_schema": {"name": "output", "schema": schema}},
            reasoning_effort=tuning.effort,
            stop=list(prompt.stop),
            cache_control=self.whole_request_mark,
            prompt_cache_key=self.cache_key(prompt),
            **{self.provider.limit_field: tuning.max_tokens},
        )

    @override
    def opening(self, prompt: Prompt) -> list[Json]:
        items = system_message(prompt)
        # This mark keeps the tools and the system prompt cached through a compaction.
        return [with_cache_mark(item) for item in items] if self.marks_cache else items

    @property
    @override
    def marks_cache(self) -> bool:
        is_claude = re.search("claude|^anthropic/", self.model.lower())
        return bool(is_claude) and "no_cache_marks" not in self.provider.quirks

    @override
    def corrected(self, reason: str) -> Self | None:
        if re.search(_WANTS_REASONING, reason):
            return self._with_quirk("reasoning_content")
        refuses_reasoning = re.search(r"\breasoning(_content)?\b", reason) and re.search(_REFUSES_A_FIELD, reason)
        if not refuses_reasoning:
            return super().corrected(reason)
        if "/v1/responses" in reason:  # It asks for another format, which no quirk of this one gives.
            return None
        return self._with_quirk("no_reasoning")

    @override
    def caching_better(self, draft: Draft) -> Self | None:
        """Some gateways drop a whole request's mark without a word. Marks on blocks are older, and all know them."""
        tokens, cached = draft.usage.input_tokens, draft.usage.cached_tokens + draft.cache_writes
        is_mostly_uncached = tokens > WORTH_CACHING and cached < tokens / 2
        if self.marks_cache and not self.provider.prices and is_mostly_uncached:
            return self._with_quirk("marks_on_blocks")
        return None

    @override
    def encode(self, turn: list[Message]) -> Iterator[Json]:
        first, last = turn[0], turn[-1]
        results = [message for message in turn if message.role == "tool"]
        if first.role == "assistant":
            yield self._assistant(first)
        for call, result in zip(first.calls, results, strict=True):
            yield self._result(call, result)
        # A tool message cannot hold an image, so the user's next one does.
        images = [image for message in turn if message.role != "assistant" for image in message.images]
        if last.role != "user" and not images:
            return
        if results and "assistant_after_tools" in self.provider.quirks:
            yield {"role": "assistant", "content": "Done."}
        yield _user(last.content if last.role == "user" else "The images from those results:", images)

    @override
    def reader(self, draft: Draft) -> ChatReader:
        return ChatReader(draft)

    def _result(self, call: Call, result: Message) -> Json:
        item = {"role": "tool", "tool_call_id": result.call_id, "content": result.content}
        if "named_results" in self.provider.quirks:
            item["name"] = call.name
        return item

    def _assistant(self, message: Message) -> Json:
        replay = (message.thought and message.thought.replay) or {}
        calls: list[Json] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in message.calls
        ]
        if calls and "thought_signatures" in self.provider.quirks:
            calls[0]["extra_content"] = UNSIGNED
        for call, extra in zip(calls, replay.get("extra_content", ()), strict=False):
            call |= present(extra_content=extra)
        # Hosts and proxies of Claude may refuse an empty text; a local chat template may fail on a null.
        hosted = self.provider.prices or "claude" in self.model
        item = {"role": "assistant", "content": message.content or (None if hosted else "")}
        item |= self._reasoning(message.thought.text if message.thought else "", replay)
        return item | present(tool_calls=calls, reasoning_details=replay.get("reasoning_details"))

    def _reasoning(self, text: str, replay: Json) -> Json:
        """Reasoning goes back in the field that it came in, which is all that sai knows behind a gateway."""
        if "reasoning_content" in self.provider.quirks:
            return {"reasoning_content": text or " "}  # Moonshot takes an empty one for a missing one.
        if "no_reasoning" in self.provider.quirks or "reasoning_details" in replay:
            return {}
        return {replay["field"]: text} if text and replay.get("field") in REASONING_FIELDS else {}


def _user(text: str, images: list[Image]) -> Json:
    if not images:
        return {"role": "user", "content": text}
    parts = [{"type": "image_url", "image_url": {"url": data_url(image)}} for image in images]
    return {"role": "user", "content": [{"type": "text", "text": text}, *parts]}


def function_tools(prompt: Prompt, provider: Provider) -> list[Json]:
    """The prompt's tools, as Chat Completions lists them."""
    specs = (tool._replace(parameters=parameters(tool, provider)) for tool in prompt.tools)
    return [{"type": "function", "function": spec._asdict()} for spec in specs]


def system_message(prompt: Prompt) -> list[Json]:
    """The system prompt as a message, if there is one."""
    return [{"role": "system", "content": prompt.system}] if prompt.system else []
