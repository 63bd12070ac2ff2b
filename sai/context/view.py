"""What is sent for a conversation. It follows from the messages and a Layout alone, so a resumed one is the same."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from sai.context.tokens import IMAGE_TOKENS, cut, estimate, size_of
from sai.core.messages import Call, Message

LEFT_OUT = "[Earlier messages were left out to fit the context window.]"
SUMMARY = "[Summary of earlier messages, for reference only:]"
CURRENT = "[Current request, word for word. It holds until the user makes another.]"
FOLLOW_UPS = "[Added since the request:]"
MASKED = "[old output removed to save space]"
WORTH_MASKING = 50


class Layout(NamedTuple):
    """The outcome of the latest compaction. Positions count messages; sizes are tokens."""

    made_at: int = 0
    """The number of messages at that time. Later ones are sent as they are."""
    start: int = 0
    """Messages before it are left out."""
    recent: int = 0
    """Tool output before it is masked."""
    clip: int | None = None
    """The most that each text from `recent` on may take."""
    request: int | None = None
    """The request that was current."""
    additions: int = 0
    """The most that sai's additions to that request may take, once it lies before `start`; likewise the guidance."""
    notes: Sequence[str] = ()
    noted: int = 0
    """`notes` cover the messages before it."""


class View:
    """The `messages` that are sent under a layout, and their `size` in estimated tokens."""

    def __init__(self, messages: Sequence[Message], layout: Layout) -> None:
        self.layout = layout
        self.messages: list[Message] = []
        self.size = 0
        self._first_replay: int | None = None
        """The first result of this request that later requests see a stand-in for."""
        shown = [shape(messages[index], index, layout) for index in range(layout.start, layout.made_at)]
        if layout.start:
            opening = _opening(messages, layout)
            if shown and shown[0].role == "user":  # Some chat templates refuse two user messages in a row.
                first = shown.pop(0)
                text = f"{opening.content}\n\n{first.content}"
                opening = first._replace(content=text, images=opening.images + first.images)
            shown.insert(0, opening)
        for message in (*shown, *messages[layout.made_at :]):
            self.push(message)

    def push(self, message: Message) -> None:
        """Append a message. One that opens a request first puts stand-ins in place of the results that have one."""
        if message.request is not None and self._first_replay is not None:
            over = self.messages[self._first_replay :]
            replaced = [replayed(_thoughtless(each)) for each in over]
            self.size += sum(map(size_of, replaced)) - sum(map(size_of, over))
            self.messages[self._first_replay :] = replaced
            self._first_replay = None
        if message.replay is not None and self._first_replay is None:
            self._first_replay = len(self.messages)
        self.messages.append(message)
        self.size += size_of(message)


def replayed(message: Message) -> Message:
    """A message as later requests see it."""
    return message if message.replay is None else message._replace(content=message.replay, images=(), replay=None)


def shape(message: Message, index: int, layout: Layout) -> Message:
    """A message that was there when `layout` was made, as it is sent from then on."""
    message = _thoughtless(message)
    if index < layout.recent:
        if message.role == "tool" and size_of(message) > WORTH_MASKING:
            return message._replace(content=MASKED, images=(), replay=None)
    elif message.steering and index > (layout.request or 0):
        return message
    elif layout.clip is not None and size_of(message) > layout.clip:
        message = _clipped(message, layout.clip)
    if layout.start and index == layout.request:
        return message._replace(content=f"{CURRENT}\n{message.content}")
    return message


def _thoughtless(message: Message) -> Message:
    # Providers sign reasoning together with all that came before it, and refuse it after a change.
    return message._replace(thought=None) if message.thought else message


def _clipped(message: Message, tokens: int) -> Message:
    if message.request is not None:
        return message._replace(content=_around_request(message, tokens))
    return message._replace(
        content=cut(message.content, tokens),
        calls=tuple(_clipped_call(call, tokens) for call in message.calls),
        images=message.images[: tokens // IMAGE_TOKENS],
        replay=message.replay and cut(message.replay, tokens),
    )


def _clipped_call(call: Call, tokens: int) -> Call:
    """The arguments must stay JSON, so each is cut by itself."""
    if estimate(call.arguments) <= tokens:
        return call
    try:
        arguments = json.loads(call.arguments).items()
    except ValueError, AttributeError, RecursionError:
        arguments = ()
    short = {key: value if estimate(str(value)) <= tokens else cut(str(value), tokens) for key, value in arguments}
    return call._replace(arguments=json.dumps(short, ensure_ascii=False))


def own_words(message: Message) -> str:
    """The part of a request's message that is never cut."""
    return message.request if message.request is not None and message.request in message.content else message.content


def _around_request(message: Message, tokens: int) -> str:
    words = own_words(message)
    before, _, after = message.content.partition(words) if words else ("", "", message.content)
    before = cut(before, max(tokens // 2, tokens - estimate(after)))
    return before + words + cut(after, tokens - estimate(before))


def _opening(messages: Sequence[Message], layout: Layout) -> Message:
    """Stands for everything before `layout.start`."""
    parts = [SUMMARY, *layout.notes] if layout.notes else []
    if not layout.notes or layout.noted < layout.start:
        parts.append(LEFT_OUT)
    guided = next((index for index in reversed(range(layout.made_at)) if messages[index].guidance), layout.start)
    if guided < layout.start:
        parts.append(cut(messages[guided].guidance, layout.additions))
    if layout.request is None or layout.request >= layout.start:
        return Message("user", "\n\n".join(parts))
    request = messages[layout.request]
    request = request._replace(content=request.content.replace(request.guidance, "", 1))
    parts.append(f"{CURRENT}\n{_around_request(request, layout.additions)}")
    follow_ups = [each.content for each in messages[layout.request : layout.start] if each.steering]
    if follow_ups:
        parts += [FOLLOW_UPS, *follow_ups]
    return request._replace(content="\n\n".join(parts))
