"""Reading a Chat Completions reply, in each of the ways that the servers which copy the format stream it."""

import json
import re
from typing import Any, NamedTuple, override

from sai.core.errors import ModelError
from sai.core.messages import Json
from sai.llm.faults import safety_stop, schema_not_met
from sai.llm.wires.draft import Draft, DraftCall
from sai.llm.wires.wire import Reader, present

REASONING_FIELDS = ("reasoning_content", "reasoning")
_FILTERED = r"""
    content_filter | safety | recitation | prohibited | blocklist | spii  # Gemini's, as in "content_filter: RECITATION"
    | refusal | guardrail | sensitive | moderation  # Claude's, Bedrock's and Z.ai's, as gateways pass them on
"""


class _Piece(NamedTuple):
    """What one event says of a tool call. Any of the three may be empty."""

    id: str
    name: str
    arguments: Any


class ChatReader(Reader):
    """Reads a Chat Completions reply into a draft."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._by_index: dict[Any, DraftCall] = {}
        self._refusal = ""

    @override
    def read(self, event: Json) -> None:
        usage = event.get("usage")
        for choice in (event.get("choices") or ())[:1]:
            usage = usage or choice.get("usage")
            if delta := choice.get("delta"):
                self._read_message(delta, streamed=True)
            elif message := choice.get("message"):
                self._read_message(message, streamed=False)
            if reason := choice.get("finish_reason"):
                self._finish(reason.lower(), choice.get("native_finish_reason") or reason)
        if self._refusal and self._draft.whole:
            raise safety_stop("the model refused", self._refusal)
        if usage:
            self._count(usage)

    def _read_message(self, message: Json, streamed: bool) -> None:
        self._draft.whole |= not streamed
        self._read_reasoning(message)
        self._refusal += message.get("refusal") or ""
        self._read_content(message.get("content"))
        for position, call in enumerate(message.get("tool_calls") or ()):
            self._read_call(call if streamed else call | {"index": position})

    def _read_reasoning(self, message: Json) -> None:
        """OpenRouter sends the same reasoning twice: as text in a field, and in its details."""
        field = next(filter(message.get, REASONING_FIELDS), None)
        if field:
            self._draft.think(message[field])
            self._draft.replay["field"] = field
        for detail in message.get("reasoning_details") or ():
            self._keep(detail)
            if not field:
                self._draft.think(detail.get("text") or detail.get("summary"))

    def _read_content(self, content: Any) -> None:
        """It is text, or for Mistral a list of parts that may hold reasoning."""
        if not isinstance(content, list):
            self._draft.say(content)
            return
        for part in content:
            thinking = part.get("thinking") or ""
            if not isinstance(thinking, str):
                thinking = "".join(each["text"] for each in thinking)
            self._draft.think(thinking)
            self._draft.say(part.get("text"))

    def _read_call(self, delta: Json) -> None:
        function, index = delta.get("function") or {}, delta.get("index")
        piece = _Piece(str(delta.get("id") or ""), str(function.get("name") or ""), function.get("arguments"))
        call = self._latest_call(index)
        is_repeat = call is not None and _repeats(piece, call)
        if call and not is_repeat:
            call = self._continued_by(piece, call)
        if not call:
            call = DraftCall()
            self._draft.calls.append(call)
        self._by_index[index] = call
        call.id = call.id or piece.id
        call.name = call.name or piece.name
        if not is_repeat:
            call.add(piece.arguments)
        if extra := delta.get("extra_content"):
            self._keep_signature(call, extra)

    def _latest_call(self, index: Any) -> DraftCall | None:
        """An index is only a key: it may be absent, start at 1, or be 0 for every call."""
        if index in self._by_index:
            return self._by_index[index]
        if index is None and self._draft.calls:
            return self._draft.calls[-1]
        return None

    def _continued_by(self, piece: _Piece, latest: DraftCall) -> DraftCall | None:
        """The call that a piece belongs to, or None if it starts a new one. `latest` is the last with its index."""
        has_other_id = bool(piece.id) and latest.id not in ("", piece.id)
        if piece.name:
            has_other_name = latest.name not in ("", piece.name)
            starts_anew = has_other_id or has_other_name or _opens_after_the_end(piece, latest)
            return None if starts_anew else latest
        if not has_other_id:
            return latest
        # Without a name it continues a call, even on a server that gives every piece a new id.
        unfinished = None if _is_complete(latest) else latest
        return next((call for call in self._draft.calls if call.id == piece.id), unfinished)

    def _keep_signature(self, call: DraftCall, extra: Json) -> None:
        """Gemini signs a call in its `extra_content`, and wants that back on the same call."""
        calls = self._draft.calls
        extras = self._draft.replay.setdefault("extra_content", [])
        extras += [None] * (len(calls) - len(extras))
        extras[calls.index(call)] = extra

    def _keep(self, detail: Json) -> None:
        """OpenRouter wants its reasoning details back, with the fragments of each joined."""
        kept = self._draft.replay.setdefault("reasoning_details", [])
        if not (kept and _are_fragments_of_one(kept[-1], detail)):
            kept.append(dict(detail))
            return
        last = kept[-1]
        for key, value in present(**detail).items():
            if key in ("text", "summary"):
                value = (last.get(key) or "") + value
            last[key] = value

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
        output = usage.get("completion_tokens") or 0
        if prompt:  # Gemini and xAI count reasoning in the total alone.
            output = max(output, (usage.get("total_tokens") or 0) - prompt)
        cached = details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or usage.get("cached_tokens")
        written = details.get("cache_write_tokens") or usage.get("cache_creation_input_tokens")
        self._draft.count(prompt, output, cached, written)
        self._draft.charge(usage.get("cost"))


def _are_fragments_of_one(first: Json, second: Json) -> bool:
    is_encrypted = "data" in first or "data" in second  # Such a detail always comes whole.
    return not is_encrypted and all(first.get(key) == second.get(key) for key in ("type", "index"))


def _repeats(piece: _Piece, call: DraftCall) -> bool:
    """Whether the piece is the whole call over again, which some servers send last. It must not run twice."""
    if not (piece.id and piece.name):
        return False
    is_same_call = call.id in ("", piece.id) and call.name in ("", piece.name)
    return is_same_call and _opens_after_the_end(piece, call) and piece.arguments == "".join(call.pieces)


def _opens_after_the_end(piece: _Piece, call: DraftCall) -> bool:
    return str(piece.arguments).startswith("{") and _is_complete(call)


def _is_complete(call: DraftCall) -> bool:
    """Whether its arguments are all there, so that what follows must belong to another call."""
    if not (call.pieces and call.pieces[-1].rstrip().endswith("}")):
        return False
    try:
        json.loads("".join(call.pieces))
    except ValueError:
        return False
    return True
