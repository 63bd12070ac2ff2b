"""`LLM`: one interface to every model."""

import asyncio
import random
from collections.abc import Mapping, Sequence
from typing import Any

from sai.core.errors import ConfigError, ModelError
from sai.core.events import Emit, Notice, discard
from sai.core.messages import Prompt, Reply
from sai.llm.backend import Backend, Tuning
from sai.llm.backend import ModelInfo as ModelInfo
from sai.llm.providers import Provider, all_providers, check_extra_body, expand, provider_at, split_name
lazy from sai.llm.clouds.choice import endpoint_for
lazy from sai.llm.credentials import Key
lazy from sai.llm.function import Function, ModelFunction
lazy from sai.llm.local.backend import Local
lazy from sai.llm.media import Media
lazy from sai.llm.server import Server

LOCAL_MODEL = "HuggingFaceTB/SmolLM3-3B"
LONGEST_WAIT = 120


class _Preset:
    """A constructor for one bundled provider, named by the attribute that holds it."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __call__(self, model: str, api_key: Key = None, base_url: str | None = None, **options: Any) -> LLM:
        key = options.pop("token_provider", api_key)
        return LLM(model, base_url, key, provider=all_providers()[self._name], **options)


class LLM:
    """A model on any OpenAI-compatible server. One LLM can serve many agents, threads and event loops.

    Without `api_key`, a server that is not a known provider's gets SAI_API_KEY, and never a provider's key.
    `timeout` is the longest silence, in seconds. `wire` is "chat", "responses" or "messages".
    `extra_body` holds further fields for every request.
    """

    openai = _Preset()
    anthropic = _Preset()
    gemini = _Preset()
    azure = _Preset()
    openrouter = _Preset()
    groq = _Preset()
    ollama = _Preset()
    bedrock = _Preset()
    vertex = _Preset()

    def __init__(
        self,
        model: str | Backend,
        base_url: str | None = None,
        api_key: Key = None,
        *,
        provider: Provider | None = None,
        wire: str | None = None,
        effort: str | None = None,
        temperature: float | None = None,
        top_p: float | None = None,
        max_tokens: int | None = None,
        context_window: int | None = None,
        headers: Mapping[str, str] | None = None,
        extra_body: Mapping[str, Any] | None = None,
        timeout: float | None = None,
        max_retries: int = 4,
    ) -> None:
        for option, value in {"max_tokens": max_tokens, "context_window": context_window, "timeout": timeout}.items():
            if value is not None and not (isinstance(value, int | float) and value > 0):
                raise ConfigError(f"{option} is {value!r}; give a number above 0")
        if not isinstance(model, Backend):
            if not isinstance(model, str) or not model.strip():
                raise ConfigError('the model has no name; give one, as in LLM("qwen3-coder", base_url=...)')
            provider = _as_asked(provider or _provider_of(base_url), base_url, wire, extra_body)
            model = Server(endpoint_for(provider, api_key, headers), model.strip(), timeout, context_window)
        self.name = model.name
        self.max_retries = max_retries
        self._backend = model
        self._tuning = Tuning(effort, temperature, top_p, max_tokens)
        self._window = context_window

    @staticmethod
    def from_name(name: str, api_key: Key = None, base_url: str | None = None, **options: Any) -> LLM:
        """`provider/model`, an alias such as `sonnet`, or `local`."""
        name = expand(name)
        if name.partition("/")[0] == "local":
            return LLM.local(name.partition("/")[2] or LOCAL_MODEL, **options)
        provider, model = split_name(name, all_providers())
        return LLM(model, base_url, api_key, provider=provider, **options)

    @staticmethod
    def custom(function: ModelFunction, name: str = "custom", **options: Any) -> LLM:
        """`function(messages, tools)`, sync or async, gets OpenAI-format lists and returns a string or a message."""
        if not callable(function):
            raise ConfigError("LLM.custom needs a function of (messages, tools)")
        return LLM(Function(function, name), **options)

    @staticmethod
    def local(model: str = LOCAL_MODEL, **options: Any) -> LLM:
        """A Hugging Face model, run in this process. It needs the `local` extra."""
        return LLM(Local(model), **options)

    def __repr__(self) -> str:
        return f"LLM({self.name!r})"

    async def complete(self, prompt: Prompt, emit: Emit = discard) -> Reply:
        """One reply, streamed to `emit`. Passing faults are retried; the rest raise ModelError."""
        reply = await self._send_with_retries(prompt, emit)
        message = reply.message
        if reply.finish == "length" and not (message.content.strip() or message.calls):
            if message.thought:
                spent = "on reasoning; raise max_tokens or lower effort"
            else:
                spent = "before any answer, perhaps on reasoning; raise max_tokens"
            await emit(Notice("warning", f"{self.name} spent its whole output limit {spent}"))
        return reply

    async def describe(self) -> ModelInfo:
        """What is known so far. Cheap after the first call; the window may appear only after the first reply."""
        info = await self._backend.describe()
        return info._replace(window=min(filter(None, (info.window, self._window)), default=None))

    async def priced(self) -> bool:
        """Whether replies will carry a cost. For a hosted provider this loads the price list, which is slow."""
        return await self._backend.priced()

    async def aclose(self) -> None:
        """Close this event loop's idle connections. The LLM stays usable."""
        await self._backend.aclose()

    async def embed(self, texts: Sequence[str]) -> list[list[float]]:
        """A vector for each text. The LLM must name an embedding model."""
        return await self._media().embed(texts)

    async def speak(self, text: str, voice: str = "alloy") -> bytes:
        """MP3 audio. The LLM must name a speech model."""
        return await self._media().speak(text, voice)

    async def transcribe(self, audio: bytes, filename: str) -> str:
        """The words in `audio`, whose format `filename` tells. The LLM must name a transcription model."""
        return await self._media().transcribe(audio, filename)

    async def _send_with_retries(self, prompt: Prompt, emit: Emit) -> Reply:
        attempt = 0
        while True:
            try:
                return await self._backend.send(prompt, self._tuning, emit)
            except ModelError as error:
                attempt += 1
                if not error.retryable or attempt > self.max_retries:
                    raise
                wait = _backoff(attempt) if error.retry_after is None else error.retry_after
                if wait > LONGEST_WAIT:
                    error.args = (f"{error}; it asks for a wait of {wait:,.0f} s, so try again then",)
                    raise
                await emit(Notice("retry", f"{error}; retry {attempt} of {self.max_retries} in {wait:.1f} s"))
                await asyncio.sleep(wait)

    def _media(self) -> Media:
        return Media(self._backend, self.max_retries)


def _provider_of(base_url: str | None) -> Provider:
    if base_url:
        return provider_at(base_url)
    openai = all_providers()["openai"]
    if openai.moved_to().base_url == openai.base_url:
        return openai
    # OPENAI_BASE_URL usually names a compatible server, and all that those share is Chat Completions.
    return openai._replace(wire="chat", limit_field="max_tokens")


def _as_asked(
    provider: Provider, base_url: str | None, wire: str | None, extra_body: Mapping[str, Any] | None
) -> Provider:
    provider = provider.moved_to(base_url, wire)
    if wire:
        provider = provider._replace(quirks=(*provider.quirks, "fixed_wire"))
    if extra_body:
        check_extra_body(extra_body, "extra_body")
        # This glob matches every model. No settings file uses it, so it comes last and its fields win.
        provider = provider._replace(extra_body_for={**provider.extra_body_for, "***": dict(extra_body)})
    return provider


def _backoff(attempt: int) -> float:
    return min(0.5 * 2.0 ** min(attempt - 1, 6), 30) * random.uniform(0.75, 1)
