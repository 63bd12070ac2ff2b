"""Ollama's own chat format. Unlike its `/v1`, it lets a request set the window and forbid cutting the prompt."""

import json
from collections.abc import Iterator
from typing import Any, ClassVar, override

from sai.core.messages import Json, Message, Prompt
from sai.llm.backend import Tuning
from sai.llm.wires.chat import function_tools, system_message
from sai.llm.wires.draft import Draft, DraftCall
from sai.llm.wires.history import ANY_ID
from sai.llm.wires.wire import Decoder, Reader, Wire, present

_THINKING: dict[str, str | bool] = {"none": False, "minimal": "low"}


class Ollama(Wire):
    """Ollama's `/api/chat`."""

    name = "ollama"
    path = "/api/chat"
    extras: ClassVar = {"format": "format|schema|grammar"}
    id_pattern = ANY_ID

    @override
    def fields(self, prompt: Prompt, tuning: Tuning) -> Json:
        options = present(
            temperature=tuning.temperature, top_p=tuning.top_p, num_predict=tuning.max_tokens, stop=list(prompt.stop)
        )
        return present(
            tools=function_tools(prompt, self.provider),
            format=self.output_schema(prompt),
            think=tuning.effort and _THINKING.get(tuning.effort, tuning.effort),
            options=options,
            truncate=False,
            shift=False,
        )

    @override
    def opening(self, prompt: Prompt) -> list[Json]:
        return system_message(prompt)

    @override
    def encode(self, turn: list[Message]) -> Iterator[Json]:
        names = {call.id: call.name for call in turn[0].calls}
        for message in turn:
            calls = [
                {"id": call.id, "function": {"name": call.name, "arguments": json.loads(call.arguments)}}
                for call in message.calls
            ]
            yield {"role": message.role, "content": message.content} | present(
                thinking=message.thought and message.thought.text,
                images=[image.base64 for image in message.images],
                tool_calls=calls,
                tool_call_id=message.call_id,
                tool_name=names.get(message.call_id),
            )

    @override
    def decoder(self) -> JsonLines:
        return JsonLines()

    @override
    def reader(self, draft: Draft) -> OllamaReader:
        return OllamaReader(draft)


class JsonLines(Decoder):
    """One JSON event on each line."""

    def __init__(self) -> None:
        self._unread: list[bytes] = []

    @override
    def feed(self, data: bytes) -> Iterator[Any]:
        whole, newline, rest = data.rpartition(b"\n")
        if newline:
            lines, self._unread = b"".join([*self._unread, whole]).split(b"\n"), []
            yield from (json.loads(line.decode(errors="replace")) for line in lines if line.strip())
        self._unread.append(rest)

    @override
    def close(self) -> Iterator[Any]:
        return self.feed(b"\n")


class OllamaReader(Reader):
    """Reads Ollama's reply into a draft."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft

    @override
    def read(self, event: Json) -> None:
        draft, message = self._draft, event.get("message") or {}
        draft.think(message.get("thinking"))
        draft.say(message.get("content"))
        for call in message.get("tool_calls") or ():
            draft.calls.append(DraftCall(call.get("id"), call["function"]["name"]))
            draft.calls[-1].add(call["function"].get("arguments"))
        if event.get("done"):
            draft.whole = draft.closed = True
            draft.cut = event.get("done_reason") == "length"
            draft.count(event.get("prompt_eval_count"), event.get("eval_count"), 0, 0)
