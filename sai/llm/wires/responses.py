"""OpenAI's Responses format. Nothing is stored with the provider: reasoning travels encrypted."""

from collections.abc import Iterator
from typing import ClassVar, override

from sai.core.messages import Json, Message, Prompt
from sai.llm.backend import Tuning
from sai.llm.faults import safety_stop
from sai.llm.wires.draft import Draft, DraftCall
from sai.llm.wires.schemas import parameters
from sai.llm.wires.wire import Reader, Wire, data_url, in_order, present


class Responses(Wire):
    """OpenAI's Responses."""

    name = "responses"
    path = "responses"
    history_field = "input"
    extras: ClassVar = {
        "text": r"text\.format|response.format|json.schema",
        "include": "encrypted content is not supported|['\"`]include['\"`]",
        "reasoning.summary": "summar",
        "prompt_cache_key": "prompt_cache_key",
    }

    @override
    def fields(self, prompt: Prompt, tuning: Tuning) -> Json:
        schema = self.output_schema(prompt)
        specs = (tool._replace(parameters=parameters(tool, self.provider)) for tool in prompt.tools)
        return present(
            temperature=tuning.temperature,
            top_p=tuning.top_p,
            instructions=prompt.system,
            tools=[{"type": "function", **spec._asdict(), "strict": False} for spec in specs],
            store=False,
            prompt_cache_key=self.cache_key(prompt),
            include=["reasoning.encrypted_content"],
            reasoning=tuning.effort and {"effort": tuning.effort, "summary": "auto"},
            max_output_tokens=tuning.max_tokens,
            text=schema and {"format": {"type": "json_schema", "name": "output", "schema": schema, "strict": False}},
        )

    @override
    def encode(self, turn: list[Message]) -> Iterator[Json]:
        for message in turn:
            if message.role == "assistant":
                yield from _assistant(message)
            elif message.role == "tool":
                yield {"type": "function_call_output", "call_id": message.call_id, "output": _content(message)}
            else:
                yield {"role": "user", "content": _content(message)}

    @override
    def reader(self, draft: Draft) -> ResponsesReader:
        return ResponsesReader(draft)


def _content(message: Message) -> str | list[Json]:
    images = [{"type": "input_image", "image_url": data_url(image), "detail": "auto"} for image in message.images]
    return [{"type": "input_text", "text": message.content}, *images] if images else message.content


def _assistant(message: Message) -> list[Json]:
    items: list[Json] = []
    for part, call in in_order(message):
        own = present(id=part.get("id"), phase=part.get("phase"))
        if call:
            items.append({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments})
            items[-1] |= own
        elif part["type"] != "text":
            items.append(part)
        elif "id" in own:
            content = [{"type": "output_text", "text": part["text"], "annotations": []}]
            items.append({"type": "message", "role": "assistant", "status": "completed", "content": content} | own)
        else:
            items.append({"role": "assistant", "content": part["text"]} | own)
    # Reasoning is refused without the item that followed it.
    while items and items[-1].get("type") == "reasoning":
        items.pop()
    return items


class ResponsesReader(Reader):
    """Reads a Responses reply into a draft."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._parts: list[Json] = []
        self._streamed: set[str] = set()
        self._calls: dict[str, DraftCall] = {}

    @override
    def read(self, event: Json) -> None:
        kind = event.get("type", "").removeprefix("response.")
        if kind == "output_text.delta":
            self._streamed.add("message")
            self._draft.say(event["delta"])
        elif kind in ("reasoning_text.delta", "reasoning_summary_text.delta", "reasoning.delta"):
            self._streamed.add("reasoning")
            self._draft.think(event["delta"])
        elif kind == "reasoning_summary_part.added" and event.get("summary_index"):
            self._draft.think("\n\n")
        elif kind == "output_item.added" and event["item"]["type"] == "function_call":
            self._call(event["item"])  # Known from its start, so that one cut off by the limit is not lost.
        elif kind == "output_item.done":
            self._item(event["item"])
        elif kind in ("completed", "incomplete", "done"):
            self._end(event["response"])
        elif "output" in event:
            self._end(event)

    def _call(self, item: Json) -> DraftCall:
        key = item.get("id") or item["call_id"]
        if key not in self._calls:
            self._calls[key] = DraftCall(item.get("call_id"), item.get("name"))
            self._draft.calls.append(self._calls[key])
        return self._calls[key]

    def _item(self, item: Json) -> None:
        kind, part = item["type"], present(id=item.get("id"), phase=item.get("phase"))
        pieces = item.get("content") or item.get("summary") or ()
        refusal = "".join(piece.get("refusal") or "" for piece in pieces)
        if refusal:
            raise safety_stop("the model refused", refusal)
        text = "".join(piece.get("text") or "" for piece in pieces)
        unseen = "" if kind in self._streamed else text
        if kind == "function_call":
            call = self._call(item)
            call.name, call.pieces = str(item.get("name") or call.name), []
            call.add(item.get("arguments"))
            part |= {"type": "call"}
        elif kind == "message":
            self._draft.say(unseen)
            part |= {"type": "text", "text": text}
        elif kind == "reasoning":
            self._draft.think(unseen)
            part |= {"type": kind, "summary": item.get("summary") or []}
            part |= present(encrypted_content=item.get("encrypted_content"))
        self._parts.append(part)

    def _end(self, response: Json) -> None:
        if not self._parts:  # Nothing was streamed, so the items are only here.
            for item in response.get("output") or ():
                self._item(item)
        reason = (response.get("incomplete_details") or {}).get("reason")
        if reason == "content_filter":
            raise safety_stop(reason)
        self._draft.whole = self._draft.closed = True
        self._draft.cut = bool(reason) or response.get("status") == "incomplete"
        self._count(response.get("usage") or {})
        self._keep_for_replay()

    def _count(self, usage: Json) -> None:
        details = usage.get("input_tokens_details") or {}
        cached, written = details.get("cached_tokens"), details.get("cache_write_tokens")
        self._draft.count(usage.get("input_tokens"), usage.get("output_tokens"), cached, written)
        self._draft.charge(usage.get("cost"))

    def _keep_for_replay(self) -> None:
        """Reasoning can go back only encrypted. The order of the parts matters only with that, or with a phase."""
        parts = [part for part in self._parts if part.get("type") in ("text", "call") or "encrypted_content" in part]
        if any("encrypted_content" in part or "phase" in part for part in parts):
            self._draft.replay["parts"] = parts
