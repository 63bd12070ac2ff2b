"""OpenAI's Chat Completions, as the many servers that copy it really speak it."""

import json
import re
from collections.abc import Iterator
from typing import Any, ClassVar, Self

from sai.core.errors import ModelError
from sai.core.messages import Json, Message, Prompt
from sai.llm.backend import Tuning
from sai.llm.faults import safety_stop, schema_not_met
from sai.llm.providers import Provider
from sai.llm.wires.draft import Draft, DraftCall
from sai.llm.wires.history import ANY_ID
from sai.llm.wires.schemas import parameters
from sai.llm.wires.wire import Wire, data_url, present, with_cache_mark

UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}
REASONING_FIELDS = ("reasoning_content", "reasoning")
WORTH_CACHING = 8192
_WANTS_REASONING = r"reasoning_content.*(missing|must be passed|required)|missing.*reasoning_content"
_REFUSES_A_FIELD = r"unsupported|not (supported|permitted|allowed)|unknown|unrecognized|unexpected|extra|additional"
_FILTERED = r"""
    content_filter | safety | recitation | prohibited | blocklist | spii  # Gemini's, as in "content_filter: RECITATION"
    | refusal | guardrail | sensitive | moderation  # Claude's, Bedrock's and Z.ai's, as gateways pass them on
"""


class Chat(Wire):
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

    def opening(self, prompt: Prompt) -> list[Json]:
        items = system_message(prompt)
        # This mark keeps the tools and the system prompt cached through a compaction.
        return [with_cache_mark(item) for item in items] if self.marks_cache else items

    @property
    def marks_cache(self) -> bool:
        is_claude = re.search("claude|^anthropic/", self.model.lower())
        return bool(is_claude) and "no_cache_marks" not in self.provider.quirks

    def corrected(self, reason: str) -> Self | None:
        if re.search(_WANTS_REASONING, reason):
            return self._with_quirk("reasoning_content")
        if re.search(r"\breasoning(_content)?\b", reason) and re.search(_REFUSES_A_FIELD, reason):
            return self._with_quirk("no_reasoning") if "/v1/responses" not in reason else None
        return super().corrected(reason)

    def caching_better(self, draft: Draft) -> Self | None:
        """Some gateways drop a whole request's mark without a word. Marks on blocks are older, and all know them."""
        tokens, cached = draft.usage.input_tokens, draft.usage.cached_tokens + draft.cache_writes
        if self.marks_cache and not self.provider.prices and tokens > WORTH_CACHING and cached < tokens / 2:
            return self._with_quirk("marks_on_blocks")
        return None

    def encode(self, turn: list[Message]) -> Iterator[Json]:
        results = [message for message in turn if message.role == "tool"]
        if turn[0].role == "assistant":
            yield self._assistant(turn[0])
        for call, result in zip(turn[0].calls, results, strict=True):
            named = {"name": call.name} if "named_results" in self.provider.quirks else {}
            yield {"role": "tool", "tool_call_id": result.call_id, "content": result.content} | named
        # A tool message cannot hold an image, so the user's next one does.
        images = [image for message in turn if message.role != "assistant" for image in message.images]
        if turn[-1].role == "user" or images:
            if results and "assistant_after_tools" in self.provider.quirks:
                yield {"role": "assistant", "content": "Done."}
            text = turn[-1].content if turn[-1].role == "user" else "The images from those results:"
            parts = [{"type": "image_url", "image_url": {"url": data_url(image)}} for image in images]
            yield {"role": "user", "content": [{"type": "text", "text": text}, *parts] if parts else text}

    def reader(self, draft: Draft) -> "ChatReader":
        return ChatReader(draft)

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


def function_tools(prompt: Prompt, provider: Provider) -> list[Json]:
    """The prompt's tools, as Chat Completions lists them."""
    specs = (tool._replace(parameters=parameters(tool, provider)) for tool in prompt.tools)
    return [{"type": "function", "function": spec._asdict()} for spec in specs]


def system_message(prompt: Prompt) -> list[Json]:
    """The system prompt as a message, if there is one."""
    return [{"role": "system", "content": prompt.system}] if prompt.system else []


class ChatReader:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._by_index: dict[Any, DraftCall] = {}
        self._refusal = ""

    def read(self, event: Json) -> None:
        usage = event.get("usage")
        for choice in (event.get("choices") or ())[:1]:
            usage = usage or choice.get("usage")
            if delta := choice.get("delta"):
                self.read_message(delta, streamed=True)
            elif message := choice.get("message"):
                self.read_message(message, streamed=False)
            if reason := choice.get("finish_reason"):
                self._finish(reason.lower(), choice.get("native_finish_reason") or reason)
        if self._refusal and self._draft.whole:
            raise safety_stop("the model refused", self._refusal)
        if usage:
            self._count(usage)

    def read_message(self, message: Json, streamed: bool) -> None:
        draft = self._draft
        draft.whole |= not streamed
        field = next(filter(message.get, REASONING_FIELDS), None)
        if field:
            draft.think(message[field])
            draft.replay["field"] = field
        for detail in message.get("reasoning_details") or ():
            self._keep(detail)
            if not field:
                draft.think(detail.get("text") or detail.get("summary"))
        self._refusal += message.get("refusal") or ""
        content = message.get("content")
        if isinstance(content, list):
            for part in content:
                thinking = part.get("thinking") or ""
                draft.think(thinking if isinstance(thinking, str) else "".join(each["text"] for each in thinking))
                draft.say(part.get("text"))
        else:
            draft.say(content)
        for position, call in enumerate(message.get("tool_calls") or ()):
            self._read_call(call if streamed else call | {"index": position})

    def _read_call(self, delta: Json) -> None:
        """An index is only a key: it may be absent, start at 1, or be 0 for every call."""
        calls, function, index = self._draft.calls, delta.get("function") or {}, delta.get("index")
        id, name, arguments = str(delta.get("id") or ""), function.get("name"), function.get("arguments")
        call = self._by_index.get(index) or (calls[-1] if calls and index is None else None)
        if call and id and call.id not in ("", id):
            # Without a name it continues a call, even where every delta has a new id.
            unfinished = None if _is_complete(call) else call
            call = None if name else next((each for each in calls if each.id == id), unfinished)
        elif call and name and call.name not in ("", name):
            call = None
        elif call and name and str(arguments).startswith("{") and _is_complete(call):
            if id and arguments == "".join(call.pieces):
                arguments = None  # Sent again whole; it must not run twice.
            else:
                call = None
        if not call:
            calls.append(call := DraftCall())
        self._by_index[index] = call
        call.id, call.name = call.id or id, call.name or str(name or "")
        call.add(arguments)
        if extra := delta.get("extra_content"):
            extras = self._draft.replay.setdefault("extra_content", [])
            extras += [None] * (len(calls) - len(extras))
            extras[calls.index(call)] = extra

    def _keep(self, detail: Json) -> None:
        """OpenRouter wants its reasoning details back, with the fragments of each joined."""
        kept = self._draft.replay.setdefault("reasoning_details", [])
        last = kept[-1] if kept else {"data": None}
        if "data" in last or "data" in detail or any(last.get(key) != detail.get(key) for key in ("type", "index")):
            kept.append(dict(detail))
            return
        for key, value in present(**detail).items():
            last[key] = (last.get(key) or "") + value if key in ("text", "summary") else value

    def _finish(self, reason: str, native: str) -> None:
        """A router gives the upstream provider's own word for the reason in `native`."""
        if "malformed_function_call" in f"{reason} {native}".lower():
            raise ModelError("the model wrote a tool call that Gemini could not read", "invalid_tool_call")
        if re.search(_FILTERED, f"{reason} {native}".lower(), re.VERBOSE):
            raise safety_stop(native if reason in native.lower() else f"{reason}: {native}", self._refusal)
        if "schema_enforcement_failed" in (reason, native):
            raise schema_not_met()
        if reason in ("error", "network_error", "abort", "insufficient_system_resource"):
            raise ModelError(f"the reply broke off ({reason})", retryable=True)
        self._draft.whole = True
        self._draft.cut |= reason in ("length", "model_length", "max_tokens", "model_context_window_exceeded")

    def _count(self, usage: Json) -> None:
        details = usage.get("prompt_tokens_details") or {}
        prompt = usage.get("prompt_tokens") or 0
        # Gemini and xAI count reasoning in the total alone.
        output = max(usage.get("completion_tokens") or 0, (usage.get("total_tokens") or 0) - prompt if prompt else 0)
        cached = details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or usage.get("cached_tokens")
        written = details.get("cache_write_tokens") or usage.get("cache_creation_input_tokens")
        self._draft.count(prompt, output, cached, written)
        self._draft.charge(usage.get("cost"))


def _is_complete(call: DraftCall) -> bool:
    """Whether its arguments are all there, so that what follows must belong to another call."""
    try:
        return (
            bool(call.pieces)
            and call.pieces[-1].rstrip().endswith("}")
            and json.loads("".join(call.pieces)) is not None
        )
    except ValueError:
        return False
