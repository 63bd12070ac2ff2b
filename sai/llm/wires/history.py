"""Turning a conversation into what a provider accepts, without redoing the work at every step."""

import json
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from sai.core.messages import Call, Json, Message

ANY_ID = r"\S{1,40}"
NO_REPLY = "(no reply)"
NO_RESULT = "This call was interrupted; it may or may not have run."
REMEMBERED = 8
"""Conversations whose encoding is kept: one LLM may serve several agents."""


def dumps(value: Any) -> bytes:
    """Compact JSON. Lone surrogates, which undecodable file names bring in, are replaced: providers refuse them."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


class Transcript(NamedTuple):
    """`source` in a wire format: as `items`, and as `data`, their JSON with a comma before each."""

    seed: int
    """The checksum of the system prompt and tools."""
    checksum: int
    """Of everything so far, the system prompt and tools included."""
    source: list[Message]
    items: list[Json]
    data: bytes = b""
    ids: frozenset[str] = frozenset()
    """The call ids that it uses."""
    characters: int = 0


class History:
    """Encodes conversations for one model, named `origin`. `encode` gives the items of one turn."""

    def __init__(
        self, origin: str, encode: Callable[[list[Message]], Iterable[Json]], id_pattern: str = ANY_ID
    ) -> None:
        self._origin = origin
        self._encode = encode
        self._id_pattern = id_pattern
        self._recent: list[Transcript] = []

    def transcript(self, messages: Sequence[Message], preamble: bytes = b"") -> Transcript:
        """Repair and encode `messages`. Only what follows a remembered beginning is worked on."""
        messages, seed = list(messages), zlib.crc32(preamble)
        # Results may still be added to the last turn, so it is never remembered.
        last = next((at for at in reversed(range(len(messages))) if messages[at].role == "assistant"), 0)
        start = next(
            (known for known in self._recent if known.seed == seed and _begins(messages, known.source)),
            Transcript(seed, seed, [], []),
        )
        settled = self._extend(start, messages[len(start.source) : last])
        if settled.source:
            self._recent = [settled, *(known for known in self._recent if known is not start)][:REMEMBERED]
        return self._extend(settled, messages[last:])

    def _extend(self, start: Transcript, messages: list[Message]) -> Transcript:
        checksum, items, data, ids = start.checksum, list(start.items), [start.data], set(start.ids)
        for turn in _turns(messages):
            turn[0] = self._without_foreign_thought(turn[0], checksum)
            repaired = repair(turn, ids, self._id_pattern)
            for item in self._encode(repaired) if repaired else ():
                items.append(item)
                data.append(b"," + dumps(item))
                checksum = zlib.crc32(data[-1], checksum)
        size = sum(len(each.content) + sum(len(call.arguments) for call in each.calls) for each in messages)
        source = start.source + messages
        return Transcript(start.seed, checksum, source, items, b"".join(data), frozenset(ids), start.characters + size)

    def _without_foreign_thought(self, message: Message, checksum: int) -> Message:
        """Reasoning goes back only to its origin. Claude also refuses it once anything before it has changed."""
        thought = message.thought
        if thought and thought.origin == self._origin:
            came_after = (thought.replay or {}).get("after", checksum)
            if came_after == checksum:
                return message
        return message._replace(thought=None)


def repair(turn: list[Message], ids: set[str], id_pattern: str) -> list[Message]:
    """One reply and what followed it, as every provider requires. Adds the call ids that it uses to `ids`.

    Each call is valid, unique and followed by one result; no message is empty; user messages do not follow each other.
    """
    repaired: list[Message] = []
    if turn[0].role == "assistant":
        results = [message for message in turn if message.role == "tool"]
        repaired += _with_results(turn[0], results, ids, id_pattern)
    said = [message for message in turn if message.role == "user"]
    if said:
        repaired.append(_as_one(said))
    return repaired


def _with_results(reply: Message, unclaimed: list[Message], ids: set[str], id_pattern: str) -> list[Message]:
    """The reply, and then one result for each of its calls."""
    calls, results = [], []
    for call in reply.calls:
        result = _claim(unclaimed, call)
        valid = _valid_call(call, ids, id_pattern)
        calls.append(valid)
        results.append(result._replace(call_id=valid.id, content=result.content or "(no output)"))
    if not reply.content.strip():
        reply = reply._replace(content="" if calls else NO_REPLY)
    return [reply._replace(calls=tuple(calls)), *results]


def _claim(unclaimed: list[Message], call: Call) -> Message:
    """Take the call's result out of the list. A call that has none was interrupted."""
    for at, result in enumerate(unclaimed):
        if result.call_id == call.id:
            return unclaimed.pop(at)
    return Message("tool", NO_RESULT, is_error=True)


def _as_one(said: list[Message]) -> Message:
    text = "\n\n".join(message.content for message in said if message.content.strip())
    images = tuple(image for message in said for image in message.images)
    return Message("user", text or "(no text)", images=images)


def _valid_call(call: Call, ids: set[str], id_pattern: str) -> Call:
    id = call.id
    while id in ids or not re.fullmatch(id_pattern, id):
        id = f"c{zlib.crc32(dumps([id, len(ids)])):08x}"
    ids.add(id)
    try:
        arguments = call.arguments if isinstance(json.loads(call.arguments), dict) else "{}"
    except ValueError, RecursionError:
        arguments = "{}"
    return Call(id, re.sub(r"[^A-Za-z0-9_-]", "_", call.name)[:64] or "unnamed", arguments)


def _turns(messages: list[Message]) -> Iterator[list[Message]]:
    starts = [at for at, message in enumerate(messages) if at == 0 or message.role == "assistant"]
    return (messages[start:end] for start, end in pairwise([*starts, len(messages)]))


def _begins(messages: list[Message], start: list[Message]) -> bool:
    size = len(start)
    return size < len(messages) and messages[size].role == "assistant" and messages[:size] == start
