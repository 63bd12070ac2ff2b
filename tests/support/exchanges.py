"""One exchange with a model, and small streams in each wire format."""

from sai.core.messages import Message, Prompt, ToolSpec
from sai.llm.llm import LLM
from support.model_server import ModelServer, Raw, sse

HELLO = Prompt("Be brief.", [Message("user", "hi")])
READ = ToolSpec("read", "Read a file.", {"type": "object", "properties": {"path": {"type": "string"}}})


class Seen(list):
    """An `Emit` that keeps the events."""

    async def __call__(self, event):
        self.append(event)

    def text(self, kind):
        return "".join(event.text for event in self if isinstance(event, kind))


async def reply_to(*events, wire="chat", emit=None):
    with ModelServer(Raw(body=sse(*events))) as server:
        return await LLM("m", server.url, wire=wire, max_retries=0).complete(HELLO, Seen() if emit is None else emit)


def responses_events(*items, **response):
    done = [{"type": "response.output_item.done", "item": item} for item in items]
    return [*done, {"type": "response.completed", "response": response}]


def messages_events(*blocks, stop_reason="end_turn"):
    starts = [{"type": "content_block_start", "index": at, "content_block": each} for at, each in enumerate(blocks)]
    return [*starts, {"type": "message_delta", "delta": {"stop_reason": stop_reason}}, {"type": "message_stop"}]


OK = {
    "chat": "ok",
    "responses": Raw(body=sse(*responses_events({"type": "message", "content": [{"text": "ok"}]}))),
    "messages": Raw(body=sse(*messages_events({"type": "text", "text": "ok"}))),
}
