"""A scripted model, for testing agents without a real one."""

import inspect
import json
from collections import deque
from typing import Any

from sai.core.errors import ModelError
from sai.core.messages import Call, Json
from sai.core.threads import in_thread
from sai.llm.function import Function
from sai.llm.llm import LLM


def call(name: str, /, **arguments: Any) -> Call:
    """A tool call in a script."""
    return Call("", name, json.dumps(arguments))


def as_message(reply: Any) -> Json:
    """A scripted reply in OpenAI's format. A dict is taken to be in that format already."""
    if isinstance(reply, dict):
        return reply
    parts = reply if isinstance(reply, list) else [reply]
    calls = [
        {"id": part.id, "type": "function", "function": {"name": part.name, "arguments": part.arguments}}
        for part in parts
        if isinstance(part, Call)
    ]
    return {"content": "".join(part for part in parts if not isinstance(part, Call)), "tool_calls": calls}


class ScriptedModel(LLM):
    """Gives `replies` in order, and records each request in `requests`, in OpenAI's format.

    A reply is a string, a `call(...)`, a list of those, an exception to raise, or a function of the messages
    that returns one of these. `options` are those of LLM.
    """

    def __init__(self, *replies: Any, name: str = "scripted", **options: Any) -> None:
        super().__init__(Function(self._answer, name), **options)
        self.replies = deque(replies)
        self.requests: list[Json] = []

    async def _answer(self, messages: list[Json], tools: list[Json]) -> Json:
        self.requests.append({"messages": messages, "tools": tools})
        if not self.replies:
            raise ModelError(f"the script has no reply for request {len(self.requests)}; add one")
        reply = self.replies.popleft()
        if callable(reply):
            reply = await in_thread(reply, messages)
            reply = await reply if inspect.isawaitable(reply) else reply
        if isinstance(reply, Exception):
            raise reply
        return as_message(reply)
