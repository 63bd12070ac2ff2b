"""A model behind HTTP."""

import asyncio
from collections.abc import Mapping
from typing import Any, override

from sai.core.errors import ModelError
from sai.core.events import Emit, Notice
from sai.core.messages import Json, Prompt, Reply, Usage
from sai.core.threads import in_thread
from sai.llm.backend import FITS_ANY_WINDOW, Backend, ModelInfo, Tuning
from sai.llm.endpoint import Endpoint
from sai.llm.exchange import Exchange
from sai.llm.faults import Unreachable
from sai.llm.keys import masked
from sai.llm.listing import ModelFacts
from sai.llm.refused import RefusedParts
from sai.llm.truncation import TokenGauge, overflow
from sai.llm.wires.choice import wire_named
from sai.llm.wires.draft import Draft
from sai.llm.wires.history import History, dumps
from sai.llm.wires.wire import Wire
lazy from sai.llm import prices
lazy from sai.llm.ollama import Window, window_of

HOSTED_SECONDS = 600
LOCAL_SECONDS = 1800
"""A CPU can take this long over a prompt before the first token."""


class Server(Backend):
    """The backend for a model behind HTTP. `window_limit` is the user's `context_window`."""

    def __init__(self, endpoint: Endpoint, model: str, timeout: float | None, window_limit: int | None = None) -> None:
        provider = endpoint.provider
        self.name = f"{provider.name}/{model}" if provider.name else model
        self.endpoint = endpoint
        self.model = model
        self.timeout = timeout or (HOSTED_SECONDS if provider.prices else LOCAL_SECONDS)
        # Two unknown servers may use one model name, and must not be sent each other's reasoning.
        self._origin = self.name if provider.name else f"{endpoint.url.netloc}/{model}"
        self._first_wire = wire_named(provider.wire_for(model), provider, model)
        self._use_wire(self._first_wire)
        self._facts = ModelFacts(endpoint, model)
        self._gauge = TokenGauge()
        self._refused = RefusedParts()
        self._window_limit = window_limit
        self._window: Window | None = None
        """Set on a server whose window sai chooses."""
        self._may_choose_window = self._wire.name == "chat" and "fixed_wire" not in provider.quirks
        self._has_answered = False

    @override
    async def describe(self) -> ModelInfo:
        facts = self._facts
        await facts.look()
        if self._may_choose_window and facts.server == "ollama" and facts.has_looked:
            window = await window_of(self.endpoint, self.model, facts.info.window, self._window_limit)
            if window and self._may_choose_window:  # Another agent may have been quicker.
                self._window = window
                self._use_wire(wire_named("ollama", self.endpoint.provider, self.model))
            self._may_choose_window = False
        return facts.info._replace(window=self._window.ceiling) if self._window else facts.info

    @override
    async def priced(self) -> bool:
        return self.endpoint.provider.name == "openrouter" or await self._price(Usage(1, 1), 0) is not None

    @override
    async def aclose(self) -> None:
        await self.endpoint.http.aclose()

    @override
    async def send(self, prompt: Prompt, tuning: Tuning, emit: Emit) -> Reply:
        """Some refusals would recur at every later request, so they are put right here."""
        if self._may_choose_window and self._could_outgrow_ollama(prompt):
            await self.describe()
        while True:
            prompt, wire = self._refused.left_out_of(prompt), self._wire
            try:
                if reply := await self._send(wire, prompt, tuning, emit):
                    return reply
            except ModelError as error:
                if not await self._put_right(error, wire, prompt, emit):
                    error.args = (masked(f"{self.name}: {error}", self.endpoint.secrets),)
                    raise

    def _could_outgrow_ollama(self, prompt: Prompt) -> bool:
        """A plain address may turn out to be Ollama's. A short prompt is not held up by asking."""
        if self._facts.server:
            return self._facts.server == "ollama"
        characters = len(prompt.system) + sum(len(message.content) for message in prompt.messages)
        return self._gauge.expected(characters) > FITS_ANY_WINDOW

    async def _put_right(self, error: ModelError, wire: Wire, prompt: Prompt, emit: Emit) -> bool:
        """Whether something was changed, so that the request is worth sending again."""
        if self._window and self._window.adapt(error):
            return True
        if error.kind != "bad_request":
            return False
        reason = str(error).lower()
        if other := wire.corrected(reason) or self._other_wire(wire, reason):
            self._use_wire(other)
            return True
        if notice := self._refused.learn(error, prompt):
            await emit(Notice(notice.kind, f"{self.name}: {notice.text}"))
        return bool(notice)

    def _other_wire(self, wire: Wire, reason: str) -> Wire | None:
        """The format to try next, if this refusal says that the first one was the wrong guess."""
        provider = self.endpoint.provider
        if wire.name != self._first_wire.name:
            return None
        if wire.name == "chat":  # An Azure deployment's name need not tell its model.
            return wire_named("responses", provider, self.model) if "/v1/responses" in reason else None
        # OPENAI_BASE_URL often names a compatible server that has only Chat Completions.
        moved = provider.name == "openai" and self.endpoint.url.hostname != "api.openai.com"
        return wire_named("chat", provider, self.model) if moved and "(http 404)" in reason else None

    def _use_wire(self, wire: Wire) -> None:
        self._wire = wire
        self._history = History(self._origin, wire.encode, wire.id_pattern)

    async def _send(self, wire: Wire, prompt: Prompt, tuning: Tuning, emit: Emit) -> Reply | None:
        """None if the reply ran into a window that has now been made larger."""
        preamble = dumps([prompt.system, prompt.tools])
        transcript = self._history.transcript(prompt.messages, preamble)
        characters = len(preamble) + transcript.characters
        if self._window:
            self._window.fit(self._gauge.expected(characters), tuning.over(prompt).max_tokens)
        await self._refuse_what_would_be_cut(characters)
        preloading = asyncio.create_task(self._preload_prices())
        try:
            draft = await self._negotiate(wire, prompt, tuning, wire.conversation(prompt, transcript), emit)
        finally:
            preloading.cancel()
        if self._window and draft.cut and self._window.is_full(draft.usage) and self._window.grow():
            await emit(Notice("retry", f"the reply outgrew Ollama's window; asking again with {self._window.size:,}"))
            return None
        await self._learn_from(wire, draft, characters, emit)
        if draft.replay and (wire.name == "messages" or "claude" in self.model):
            draft.replay["after"] = transcript.checksum
        if draft.cost is None and any(draft.usage):
            draft.cost = await self._price(draft.usage, draft.cache_writes)
        return draft.reply(self._origin, transcript.ids)._replace(model=self.name)

    async def _learn_from(self, wire: Wire, draft: Draft, characters: int, emit: Emit) -> None:
        if not self._has_answered:
            self._has_answered = True
            if not self._window:
                await self._facts.look_at_loaded()
        elif other := wire.caching_better(draft):
            self._use_wire(other)
        if not self.endpoint.provider.prices:
            await self._refuse_what_was_cut(characters, draft.usage.input_tokens, emit)

    async def _negotiate(self, wire: Wire, prompt: Prompt, tuning: Tuning, conversation: bytes, emit: Emit) -> Draft:
        """Send the request. If the server refuses a field that sai added, send it again without that."""
        extras = wire.extras | ({"temperature": "temperature"} if tuning.temperature is None else {})
        own = {"model": self.model, "stream": True} | wire.fields(prompt, tuning.over(prompt))
        if self._window and wire.name == "ollama":
            own = _merged(own, {"options": {"num_ctx": self._window.size}})
        self._refused.remove_fields(own, extras)
        while True:
            path, fields = await self.endpoint.route(wire, own)
            for extra_body in self.endpoint.provider.extra_bodies(self.model):
                fields = _merged(fields, extra_body)
            # The conversation comes last, so that each request begins with the bytes of the one before.
            content = b'%b,"%b":[%b]}' % (dumps(fields)[:-1], wire.history_field.encode(), conversation)
            try:
                return await Exchange(self.endpoint, wire, self.timeout).run(path, content, emit)
            except Unreachable as error:
                raise self._with_remedy(error) from None
            except ModelError as error:
                if not self._refused.learn_fields(error, own, extras):
                    raise

    def _with_remedy(self, error: Unreachable) -> ModelError:
        """Waiting does not help with a server on this machine that was never up."""
        if not self.endpoint.is_loopback:
            return ModelError(f"{error}; check the address, the network and HTTPS_PROXY", retryable=True)
        start = f" (`{command}`)" if (command := self.endpoint.provider.start) else ""
        return ModelError(f"{error}; start the server{start}, or correct its address", retryable=self._has_answered)

    @property
    def _cuts_at(self) -> int | None:
        """Ollama's window. Its `/v1` cuts a longer prompt, and so do releases from before `truncate`."""
        if self._window:
            return self._window.size
        return self._facts.info.window if self._facts.server == "ollama" else None

    async def _refuse_what_would_be_cut(self, characters: int) -> None:
        tokens = self._gauge.expected(characters)
        if self._cuts_at and tokens > self._cuts_at:
            await self._facts.look_at_loaded()  # It may have been restarted with a larger window.
            if tokens > self._cuts_at:
                raise overflow(tokens, self._cuts_at)

    async def _refuse_what_was_cut(self, characters: int, reported: int, emit: Emit) -> None:
        try:
            self._gauge.check(characters, reported, self._cuts_at)
        except ModelError as error:
            self._facts.learn(ModelInfo(error.window))
            await emit(Notice("retry", f"{self.name} cut the prompt to fit its context window; that reply is void"))
            raise

    async def _preload_prices(self) -> None:
        """Load the price list while the model thinks. The pause lets the request leave first."""
        if not self._has_answered:
            await asyncio.sleep(0.2)
            await self.priced()

    async def _price(self, usage: Usage, cache_writes: int) -> float | None:
        if not (provider := self.endpoint.provider.prices):
            return None

        def look_up() -> tuple[float | None, int | None]:
            return prices.look_up(provider, self.model, usage, cache_writes)

        cost, window = await in_thread(look_up)
        self._facts.learn(ModelInfo(self._facts.info.window or window))
        return cost


def _merged(fields: Json, more: Mapping[str, Any]) -> Json:
    """Tables merge at every depth; any other value replaces what was there."""
    merged = dict(fields)
    for name, value in more.items():
        both_are_tables = isinstance(value, Mapping) and isinstance(merged.get(name), dict)
        merged[name] = _merged(merged[name], value) if both_are_tables else value
    return merged
