"""A model behind HTTP."""

import asyncio
import json
import re
from collections.abc import Iterable
from typing import Any

from sai.core.errors import ConfigError, ModelError
from sai.core.events import Emit, Notice
from sai.core.messages import Image, Json, Message, Prompt, Reply, Usage
from sai.core.threads import in_thread
from sai.llm.backend import Backend, ModelInfo, Tuning
from sai.llm.endpoint import Endpoint
from sai.llm.http import Unreachable
from sai.llm.keys import masked
from sai.llm.listing import Survey
from sai.llm.providers import WIRES, Provider
from sai.llm.truncation import Gauge, overflow
from sai.llm.wires.chat import Chat
from sai.llm.wires.draft import Draft
from sai.llm.wires.history import History, dumps
from sai.llm.wires.sse import DONE, Events
from sai.llm.wires.wire import Reader, Wire, present

HOSTED_SECONDS = 600
LOCAL_SECONDS = 1800
"""A CPU can take this long over a prompt before the first token."""
_REFUSES_IMAGES = r"image|multi.?modal|vision\b|content\W* must be a string"
_REFUSES_REASONING = r"signature|encrypted.content"
"""Signed reasoning is bound to an account, so a new key or a gateway's other upstream cannot read it."""
_MALFORMED = (ValueError, TypeError, AttributeError, LookupError, ArithmeticError, RecursionError)


class Server(Backend):
    def __init__(self, endpoint: Endpoint, model: str, timeout: float | None) -> None:
        provider = endpoint.provider
        self.name = f"{provider.name}/{model}" if provider.name else model
        self.endpoint = endpoint
        self.model = model
        self.timeout = timeout or (HOSTED_SECONDS if provider.prices else LOCAL_SECONDS)
        # Two unknown servers may use one model name, and must not be sent each other's reasoning.
        self._origin = self.name if provider.name else f"{endpoint.http.url.netloc}/{model}"
        self._first_wire = _wire(provider, model)
        self._speak(self._first_wire)
        self._survey = Survey(endpoint, model)
        self._gauge = Gauge()
        self._refused: set[str] = set()
        self._refused_images: set[Image] = set()
        self._refused_replays: set[bytes] = set()
        self._has_answered = False

    async def describe(self) -> ModelInfo:
        await self._survey.look()
        return self._survey.info

    async def priced(self) -> bool:
        return self.endpoint.provider.name == "openrouter" or await self._price(Usage(1, 1), 0) is not None

    async def aclose(self) -> None:
        await self.endpoint.http.aclose()

    async def send(self, prompt: Prompt, tuning: Tuning, emit: Emit) -> Reply:
        """Some refusals would recur at every later request, so they are put right here."""
        while True:
            if self._refused_images or self._refused_replays:
                prompt = prompt._replace(messages=[self._without_refused(each) for each in prompt.messages])
            wire = self._wire
            try:
                return await self._send(prompt, tuning, emit)
            except ModelError as error:
                if error.kind != "bad_request":
                    raise
                images = {image for message in prompt.messages for image in message.images}
                replays = set(filter(None, map(_replay_of, prompt.messages)))
                reason = str(error).removeprefix(self.name).lower()
                if wire is self._first_wire and (other := self._other_wire(reason)):
                    self._speak(other)
                elif replays and re.search(_REFUSES_REASONING, reason):
                    self._refused_replays |= replays
                    await emit(Notice("retry", f"{self.name} refused its earlier reasoning; going on without it"))
                elif images and re.search(_REFUSES_IMAGES, reason):
                    self._refused_images |= images
                    await emit(Notice("warning", f"{error}; going on without the images"))
                else:
                    raise

    def _other_wire(self, reason: str) -> Wire | None:
        provider = self.endpoint.provider
        if isinstance(self._first_wire, Chat):  # An Azure deployment's name need not tell its model.
            return _wire(provider._replace(wire="responses"), self.model) if "/v1/responses" in reason else None
        # OPENAI_BASE_URL often names a compatible server that has only Chat Completions.
        moved = provider.name == "openai" and self.endpoint.http.url.hostname != "api.openai.com"
        return Chat(provider, self.model) if moved and "(http 404)" in reason else None

    def _without_refused(self, message: Message) -> Message:
        if _replay_of(message) in self._refused_replays:
            message = message._replace(thought=None)
        kept = tuple(image for image in message.images if image not in self._refused_images)
        if kept == message.images:
            return message
        text = f"{message.content}\n[An image is left out: you cannot be sent it.]"
        return message._replace(images=kept, content=text)

    def _speak(self, wire: Wire) -> None:
        self._wire = wire
        self._history = History(self._origin, wire.encode, wire.id_pattern)

    async def _send(self, prompt: Prompt, tuning: Tuning, emit: Emit) -> Reply:
        preamble = dumps([prompt.system, prompt.tools])
        transcript = self._history.transcript(prompt.messages, preamble)
        characters = len(preamble) + transcript.characters
        await self._refuse_what_would_be_cut(characters)
        opening = b"".join(b"," + dumps(item) for item in self._wire.opening(prompt))
        preloading = asyncio.create_task(self._preload_prices())
        try:
            draft = await self._negotiate(prompt, tuning, (opening + transcript.data)[1:], emit)
        finally:
            preloading.cancel()
        if not self._has_answered:
            self._has_answered = True
            await self._survey.look_at_loaded()
        if not self.endpoint.provider.prices:
            await self._refuse_what_was_cut(characters, draft.usage.input_tokens, emit)
        if draft.replay and (self.endpoint.provider.wire == "messages" or "claude" in self.model):
            draft.replay["after"] = transcript.checksum
        if draft.cost is None and any(draft.usage):
            draft.cost = await self._price(draft.usage, draft.cache_writes)
        return draft.reply(self._origin, transcript.ids)._replace(model=self.name)

    async def _negotiate(self, prompt: Prompt, tuning: Tuning, history: bytes, emit: Emit) -> Draft:
        """A field that sai added of its own accord is left out from the moment that the server refuses it."""
        asked = tuning.over(prompt)
        extras = self._wire.extras | ({"temperature": "temperature"} if tuning.temperature is None else {})
        fields = present(model=self.model, stream=True, temperature=asked.temperature, top_p=asked.top_p)
        fields |= self._wire.fields(prompt, asked)
        for path in self._refused & extras.keys():
            _remove(fields, path)
        while True:
            content = b'%b,"%b":[%b]}' % (dumps(fields)[:-1], self._wire.history_field.encode(), history)
            try:
                return await self._exchange(content, emit)
            except ModelError as error:
                named = (path for path, sign in extras.items() if re.search(sign, str(error), re.IGNORECASE))
                refused = error.kind == "bad_request" and {path for path in named if _remove(fields, path)}
                if not refused:
                    error.args = (masked(f"{self.name}: {error}", self.endpoint.secrets),)
                    raise
                self._refused |= refused

    async def _exchange(self, content: bytes, emit: Emit) -> Draft:
        http, now = self.endpoint.http, asyncio.get_running_loop().time
        try:
            async with asyncio.timeout(self.timeout) as deadline:
                headers = {"content-type": "application/json"} | await self.endpoint.headers()
                # A key that the model was shown is part of the user's own text, and masking it would damage a file.
                draft = Draft([key for key in self.endpoint.secrets if len(key) > 11 and key.encode() not in content])
                reader, events = self._wire.reader(draft), Events()
                async with http.request(http.url.path + self._wire.path, headers, content) as body:
                    if body.status != 200:
                        raise self.endpoint.fault(body.status, await body.text(), body.headers)
                    while not draft.closed and (data := await body.read()):
                        # Keep-alive comments do not move the deadline, and a slow consumer does not count against it.
                        if self._read(events.feed(data), reader, draft):
                            deadline.reschedule(None)
                            await draft.flush(emit)
                            deadline.reschedule(now() + self.timeout)
                    deadline.reschedule(None)
                    await body.drain()
        except TimeoutError:
            message = f"no reply for {self.timeout:g} s; check the server, or raise the LLM's timeout"
            raise ModelError(message, retryable=True) from None
        except Unreachable as error:
            raise self._with_remedy(error) from None
        self._read(events.close(), reader, draft)
        if not draft.whole:
            if "html" in body.headers.get("content-type", ""):
                raise ModelError(f"{http.shown} sent a web page; check the base URL, which usually ends in /v1")
            raise ModelError("the reply ended before it was complete", retryable=True)
        await draft.flush(emit, last=True)
        return draft

    def _read(self, events: Iterable[Any], reader: Reader, draft: Draft) -> bool:
        """Whether there were any."""
        found = False
        try:
            for event in () if draft.closed else events:
                found = True
                if event is DONE:
                    draft.whole = draft.closed = True
                elif error := _error_in(event):
                    raise self.endpoint.fault(200, json.dumps(error), {})
                else:
                    reader.read(event)
                if draft.closed:
                    break
        except _MALFORMED as error:
            raise ModelError(f"the reply is malformed ({type(error).__name__})", retryable=True) from None
        return found

    def _with_remedy(self, error: Unreachable) -> ModelError:
        """Waiting does not help with a server on this machine that was never up."""
        if not self.endpoint.http.is_loopback:
            return ModelError(f"{error}; check the address, the network and HTTPS_PROXY", retryable=True)
        start = f" (`{command}`)" if (command := self.endpoint.provider.start) else ""
        return ModelError(f"{error}; start the server{start}, or correct its address", retryable=self._has_answered)

    @property
    def _cuts_at(self) -> int | None:
        return self._survey.info.window if self._survey.server == "ollama" else None

    async def _refuse_what_would_be_cut(self, characters: int) -> None:
        tokens = self._gauge.expected(characters)
        if self._cuts_at and tokens > self._cuts_at:
            await self._survey.look_at_loaded()  # It may have been restarted with a larger window.
            if tokens > self._cuts_at:
                raise overflow(tokens, self._cuts_at)

    async def _refuse_what_was_cut(self, characters: int, reported: int, emit: Emit) -> None:
        try:
            self._gauge.check(characters, reported, self._cuts_at)
        except ModelError as error:
            self._survey.learn(ModelInfo(error.window))
            await emit(Notice("retry", f"{self.name} cut the prompt to fit its context window; that reply is void"))
            raise

    async def _preload_prices(self) -> None:
        """While the model thinks. The pause lets the request leave first: the import holds the interpreter."""
        if not self._has_answered:
            await asyncio.sleep(0.1)
            await self.priced()

    async def _price(self, usage: Usage, cache_writes: int) -> float | None:
        if not (provider := self.endpoint.provider.prices):
            return None

        def look_up() -> tuple[float | None, int | None]:
            from sai.llm import prices

            return prices.look_up(provider, self.model, usage, cache_writes)

        cost, window = await in_thread(look_up)
        self._survey.learn(ModelInfo(self._survey.info.window or window))
        return cost


def _wire(provider: Provider, model: str) -> Wire:
    if provider.wire not in WIRES:
        raise ConfigError(f"{provider.wire!r} is no wire format; use one of: {', '.join(WIRES)}")
    if provider.wire == "messages":
        from sai.llm.wires.messages import Messages

        return Messages(provider, model)
    if provider.wire == "responses" or (provider.responses_for and re.match(provider.responses_for, model)):
        from sai.llm.wires.responses import Responses

        return Responses(provider, model)
    return Chat(provider, model)


def _replay_of(message: Message) -> bytes:
    return dumps(message.thought.replay) if message.thought and message.thought.replay else b""


def _error_in(event: Any) -> Any:
    event = event[0] if isinstance(event, list) else event
    if "error" in (event.get("type"), event.get("object")):
        return event
    return event.get("error") or (event.get("response") or {}).get("error")


def _remove(fields: Json, path: str) -> bool:
    """Remove `name` or `name.inner`, and say whether it was there."""
    name, _, inner = path.partition(".")
    if not inner:
        return fields.pop(name, None) is not None
    found = fields.get(name, {}).pop(inner, None) is not None
    if not fields.get(name):
        fields.pop(name, None)
    return found
