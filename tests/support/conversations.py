"""Messages and rooms, for tests of sessions and context."""

from sai.context.conversation import Room
from sai.core.messages import Call, Message


def request(text, added=""):
    return Message("user", text + added, request=text)


def step(id, output, said="", **fields):
    """One call and its result."""
    return [
        Message("assistant", said, (Call(id, "read", '{"path": "a.py"}'),)),
        Message("tool", output, call_id=id, **fields),
    ]


def filled(conversation, *messages):
    for message in messages:
        conversation.add(message)
    return conversation


class Model:
    """Stands where the loop would: records the summary prompts and the notices."""

    def __init__(self, window=None, overhead=500, summary="the story so far"):
        self.prompts, self.notices, self.summary = [], [], summary
        self.room = Room(overhead, window, self.summarize, self.emit)

    async def summarize(self, prompt):
        self.prompts.append(prompt)
        if isinstance(self.summary, Exception):
            raise self.summary
        return self.summary

    async def emit(self, notice):
        self.notices.append(notice.text)
