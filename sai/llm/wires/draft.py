"""A reply as it arrives, whatever the wire format."""

import json
from collections.abc import Container, Sequence
from itertools import groupby
from typing import Any, Literal

from sai.core.events import Emit, Reasoning, Text
from sai.core.messages import Call, Json, Message, Reply, Thought, Usage, new_call_id
from sai.llm.keys import masked

Kind = type[Text] | type[Reasoning]


class DraftCall:
    """A tool call as it arrives. `pieces` are the parts of its arguments so far."""

    def __init__(self, id: Any = "", name: Any = "") -> None:
        self.id = str(id or "")
        self.name = str(name or "")
        self.pieces: list[str] = []

    def add(self, arguments: Any) -> None:
        """Add to the arguments. Some servers send an object in place of text, and some open with a placeholder `{}`."""
        if arguments:
            if self.pieces == ["{}"]:
                self.pieces.clear()
            self.pieces.append(arguments if isinstance(arguments, str) else json.dumps(arguments))


class Draft:
    """Readers fill it in; `flush` emits what is new, with `<think>` set apart and `secrets` masked."""

    def __init__(self, secrets: Sequence[str] = ()) -> None:
        self.calls: list[DraftCall] = []
        self.replay: Json = {}
        """What the provider wants sent back with this reply, such as signed reasoning."""
        self.usage = Usage()
        self.cache_writes = 0
        self.cost: float | None = None
        self.cut = False
        """The output limit ended it."""
        self.whole = False
        """The server said that the reply is over."""
        self.closed = False
        """The server said that nothing more follows, not even the usage."""
        self._secrets = secrets
        self._fresh: list[tuple[Kind, str]] = []
        self._shown: dict[Kind, list[str]] = {Text: [], Reasoning: []}
        self._held: dict[Kind, str] = {Text: "", Reasoning: ""}
        self._state: Literal["start", "thinking", "after", "answer"] = "start"
        self._undecided = ""
        """Text that may yet turn out to be part of a `<think>` tag."""

    def say(self, text: str | None) -> None:
        """Add to the answer."""
        if text:
            self._fresh.append((Text, text + ""))  # What is not text fails here, where it counts as malformed.

    def think(self, text: str | None) -> None:
        """Add to the reasoning."""
        if text:
            self._fresh.append((Reasoning, text + ""))

    def count(self, input_tokens: Any, output_tokens: Any, cached: Any, written: Any) -> None:
        """Take the server's counts of tokens. `cached` were read from its cache, and `written` put into it."""
        read, wrote, reused, self.cache_writes = (
            min(max(int(number or 0), 0), 10**12) for number in (input_tokens, output_tokens, cached, written)
        )
        self.usage = Usage(read, wrote, reused)

    def charge(self, cost: Any) -> None:
        """Take the dollars that a router states in its usage, if it does."""
        if isinstance(cost, int | float) and 0 <= cost < 1e6:
            self.cost = cost

    async def flush(self, emit: Emit, last: bool = False) -> None:
        """Emit the text that has arrived. Until the `last` time, what may be half a tag or a secret is held back."""
        fresh, self._fresh = self._fresh, []
        for kind, group in groupby(fresh, lambda piece: piece[0]):
            text = "".join(piece for _, piece in group)
            parts: list[tuple[Kind, str]] = self._split(text) if kind is Text else [(kind, text)]
            for part_kind, part in parts:
                await self._show(part_kind, part, emit)
        if last:
            await self._show(Reasoning, self._undecided if self._state == "thinking" else "", emit, last)
            await self._show(Text, self._undecided if self._state == "start" else "", emit, last)

    def reply(self, origin: str, taken_ids: Container[str]) -> Reply:
        """The finished reply of the model `origin`. A call whose id is missing or taken gets a new one."""
        calls: dict[str, Call] = {}
        for call in self.calls:
            id = masked(call.id, self._secrets)
            if not id or id in calls or id in taken_ids:
                id = new_call_id()
            calls[id] = Call(id, masked(call.name, self._secrets), masked(self._arguments(call), self._secrets))
        message = Message("assistant", _joined(self._shown[Text]), tuple(calls.values()), thought=self._thought(origin))
        if self.cut:
            return Reply(message, "length", origin, self.usage, self.cost)
        return Reply(message, "tool_calls" if calls else "stop", origin, self.usage, self.cost)

    def _arguments(self, call: DraftCall) -> str:
        arguments = _joined(call.pieces).strip()
        # Arguments that were cut to nothing must not pass for a call without any.
        has_none = arguments in ("", "null") and not self.cut
        return "{}" if has_none else arguments

    def _thought(self, origin: str) -> Thought | None:
        reasoning = _joined(self._shown[Reasoning])
        if self.replay:
            return Thought(origin, reasoning, json.loads(masked(json.dumps(self.replay), self._secrets)))
        return Thought(origin, reasoning, None) if reasoning else None

    def _split(self, text: str) -> list[tuple[Kind, str]]:
        """Only a reply that opens with `<think>` is split: further on, the tag is something the model is quoting."""
        text, self._undecided = self._undecided + text, ""
        parts: list[tuple[Kind, str]] = []
        if self._state == "start":
            opening = text.lstrip()
            if opening.startswith("<think>"):
                self._state, text = "thinking", opening.removeprefix("<think>")
            elif "<think>".startswith(opening) and len(text) < 100:
                self._undecided, text = text, ""
            else:
                self._state = "answer"
        if self._state == "thinking":
            thought, closed, text = text.partition("</think>")
            if closed:
                self._state = "after"
            else:
                thought, self._undecided = hold_back(thought, ["</think>"])
            parts.append((Reasoning, thought))
        if self._state == "after" and (text := text.lstrip()):
            self._state = "answer"
        return [*parts, (Text, text)]

    async def _show(self, kind: Kind, text: str, emit: Emit, last: bool = False) -> None:
        text = masked(self._held[kind] + text, self._secrets)
        text, self._held[kind] = hold_back(text, () if last else self._secrets)
        if text:
            self._shown[kind].append(text)
            await emit(kind(text))


def hold_back(text: str, markers: Sequence[str]) -> tuple[str, str]:
    """Set apart an ending that the next piece may complete into one of `markers`."""
    for start in range(max(len(text) - max(map(len, markers), default=0), 0), len(text)):
        if any(marker.startswith(text[start:]) for marker in markers):
            return text[:start], text[start:]
    return text, ""


def _joined(pieces: list[str]) -> str:
    """Rejoins a surrogate pair that was split between two pieces."""
    return "".join(pieces).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
