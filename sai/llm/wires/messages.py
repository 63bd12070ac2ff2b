"""Anthropic's Messages format, with prompt caching."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import ClassVar, override

from sai.core.errors import ModelError
from sai.core.messages import Json, Message, Prompt
from sai.llm.backend import Tuning
from sai.llm.faults import safety_stop, schema_not_met
from sai.llm.wires.draft import Draft, DraftCall
from sai.llm.wires.schemas import closed, parameters
from sai.llm.wires.wire import CACHE, Reader, Wire, in_order, present

DEFAULT_LIMIT = 32_000
_BUDGETED_MODELS = r"""(?x)
    claude-3
    | claude-\w+-4 (-[015])? ([-@]\d{8})? (-v\d:\d)? $  # claude-haiku-4-5, with Vertex's date or Bedrock's version
"""
"""They think within a budget of tokens. Later models refuse one and take an effort."""
_BUDGETS = {"low": 2048, "medium": 8192}


class Messages(Wire):
    """Anthropic's Messages, as Anthropic, Bedrock, Vertex AI and gateways serve it."""

    name = "messages"
    path = "messages"
    extras: ClassVar = {"output_config.format": "output_(config|format)|schema"}

    @property
    @override
    def marks_cache(self) -> bool:
        return "no_cache_marks" not in self.provider.quirks

    @override
    def fields(self, prompt: Prompt, tuning: Tuning) -> Json:
        limit, schema = tuning.max_tokens or DEFAULT_LIMIT, self.output_schema(prompt)
        thinking, effort = self._thinking(tuning.effort, limit)
        # One mark keeps the tools and system prompt cached through a compaction; the other follows the last turn.
        system = present(type="text", text=prompt.system, cache_control=CACHE if self.marks_cache else None)
        return present(
            temperature=tuning.temperature,
            top_p=tuning.top_p,
            max_tokens=limit,
            system=prompt.system and [system],
            cache_control=self.whole_request_mark,
            tools=[
                {"name": tool.name, "description": tool.description, "input_schema": parameters(tool, self.provider)}
                for tool in prompt.tools
            ],
            thinking=thinking,
            output_config=present(effort=effort, format=schema and {"type": "json_schema", "schema": closed(schema)}),
            stop_sequences=[stop for stop in prompt.stop if stop.strip()],
        )

    @override
    def encode(self, turn: list[Message]) -> Iterator[Json]:
        answer: list[Json] = []
        for message in turn:
            if message.role == "assistant":
                yield {"role": "assistant", "content": list(_assistant(message))}
            elif message.role == "tool":
                content = _blocks(message) if message.images else message.content
                result = {"type": "tool_result", "tool_use_id": message.call_id, "content": content}
                answer.append(result | present(is_error=message.is_error or None))
            else:
                answer += _blocks(message)
        if answer:
            yield {"role": "user", "content": answer}

    @override
    def reader(self, draft: Draft) -> MessagesReader:
        return MessagesReader(draft)

    def _thinking(self, effort: str | None, limit: int) -> tuple[Json, str | None]:
        """The request's `thinking`, and its `effort` if this model takes one."""
        if not effort or effort == "none":
            return {}, None
        if effort == "minimal":
            effort = "low"
        if not re.search(_BUDGETED_MODELS, self.model):
            return {"type": "adaptive", "display": "summarized"}, effort
        budget = max(min(_BUDGETS.get(effort, 16_384), limit // 2), 1024)
        if budget >= limit:  # The smallest budget would leave no room for an answer.
            return {}, None
        return {"type": "enabled", "budget_tokens": budget}, None


def _blocks(message: Message) -> list[Json]:
    sources = ({"type": "base64", "media_type": image.media_type, "data": image.base64} for image in message.images)
    return [{"type": "text", "text": message.content}, *({"type": "image", "source": source} for source in sources)]


def _assistant(message: Message) -> Iterator[Json]:
    for part, call in in_order(message):
        if call:
            yield {"type": "tool_use", "id": call.id, "name": call.name, "input": json.loads(call.arguments)}
        else:
            yield part


class MessagesReader(Reader):
    """Reads a Messages reply into a draft."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._blocks: dict[int, Json] = {}
        self._pieces: dict[tuple[int, str], list[str]] = defaultdict(list)
        self._calls: dict[int, DraftCall] = {}
        self._usage: Json = {}

    @override
    def read(self, event: Json) -> None:
        kind = event.get("type")
        if event.get("amazon-bedrock-guardrailAction") == "INTERVENED":
            raise safety_stop("a Bedrock guardrail intervened")
        if kind == "content_block_delta":
            self._add(event["index"], event["delta"])
        elif kind == "content_block_start":
            self._start(event["index"], event["content_block"])
        elif kind == "message_start":
            self._count(event["message"].get("usage"))
        elif kind == "message_delta":
            self._end(event["delta"], event.get("usage"))
        elif kind == "message_stop":
            self._end({"stop_reason": "end_turn"}, None)
            self._draft.closed = True
        elif kind == "message":
            for index, block in enumerate(event["content"]):
                self._start(index, block)
            self._end(event | {"stop_reason": event.get("stop_reason") or "end_turn"}, event.get("usage"))

    def _start(self, index: int, block: Json) -> None:
        self._blocks[index] = block
        if block["type"] == "tool_use":
            self._calls[index] = DraftCall(block.get("id"), block.get("name"))
            self._calls[index].add(block.get("input"))
            self._draft.calls.append(self._calls[index])
        self._add(index, block)

    def _add(self, index: int, delta: Json) -> None:
        self._draft.say(delta.get("text"))
        self._draft.think(delta.get("thinking"))
        if index in self._calls:
            self._calls[index].add(delta.get("partial_json"))
        for field in ("text", "thinking", "signature"):
            if piece := delta.get(field):
                self._pieces[index, field].append(piece)

    def _count(self, usage: Json | None) -> None:
        """Here `input_tokens` leaves out what was read from the cache or written to it."""
        self._usage |= present(**usage or {})
        fresh, read, written, output = (
            self._usage.get(f"{kind}_tokens", 0)
            for kind in ("input", "cache_read_input", "cache_creation_input", "output")
        )
        self._draft.count(fresh + read + written, output, read, written)
        self._draft.charge(self._usage.get("cost"))

    def _end(self, stop: Json, usage: Json | None) -> None:
        self._count(usage)
        reason, details = stop.get("stop_reason"), stop.get("stop_details") or {}
        if reason in ("refusal", "guardrail_intervened", "content_filtered"):
            raise safety_stop(reason, details.get("category"), details.get("explanation"))
        if reason == "schema_enforcement_failed":
            raise schema_not_met()
        if reason == "server_timeout":
            raise ModelError(f"the reply broke off ({reason})", retryable=True)
        self._draft.whole |= bool(reason)
        self._draft.cut |= reason in ("max_tokens", "pause_turn", "model_context_window_exceeded")
        parts = [part for index in self._blocks if (part := self._part(index))]
        if any("thinking" in part["type"] for part in parts):
            self._draft.replay["parts"] = parts

    def _part(self, index: int) -> Json | None:
        text, thinking, signature = ("".join(self._pieces[index, key]) for key in ("text", "thinking", "signature"))
        parts: dict[str, Json | None] = {
            "text": {"type": "text", "text": text},
            "tool_use": {"type": "call"},
            "thinking": {"type": "thinking", "thinking": thinking, "signature": signature} if signature else None,
            "redacted_thinking": self._blocks[index],
        }
        return parts.get(self._blocks[index]["type"])
