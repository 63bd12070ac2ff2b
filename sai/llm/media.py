"""Embeddings, speech and transcription, through the `openai` package."""

import importlib
import json
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

lazy import httpx2
lazy import openai
lazy from openai import AsyncOpenAI

from sai.core.errors import ConfigError, ModelError
from sai.core.threads import in_thread
from sai.llm.backend import Backend
from sai.llm.server import Server
lazy from sai.llm import transport

BATCH = 96
"""The fewest texts that a provider (Cohere) takes in one request."""
_PLAIN_HEADERS = ("host", "accept", "content-type", "content-length", "transfer-encoding", "user-agent")


class Media:
    """What a model on a server makes besides replies. Each method raises ModelError if it fails."""

    def __init__(self, backend: Backend, max_retries: int) -> None:
        if not isinstance(backend, Server) or backend.endpoint.provider.cloud:
            raise ConfigError(f"{backend.name} makes no embeddings or audio; name a model on a server that does")
        self._server = backend
        self._max_retries = max_retries

    async def embed(self, texts: Sequence[str]) -> list[list[float]]:
        """A vector for each text, in order."""
        vectors: list[list[float]] = []
        async with self._client() as client:
            for start in range(0, len(texts), BATCH):
                batch = list(texts[start : start + BATCH])
                reply = await client.embeddings.create(model=self._server.model, input=batch, encoding_format="float")
                if len(reply.data) != len(batch):
                    raise ValueError("a vector is missing")
                ordered = sorted(reply.data, key=lambda each: each.index or 0)
                vectors += [[float(number) for number in each.embedding] for each in ordered]
        return vectors

    async def speak(self, text: str, voice: str) -> bytes:
        """The text as MP3 audio."""
        async with self._client() as client:
            reply = await client.audio.speech.create(
                model=self._server.model, input=text, voice=voice, response_format="mp3"
            )
            return await reply.aread()

    async def transcribe(self, audio: bytes, filename: str) -> str:
        """The words in `audio`, whose format `filename` tells."""
        async with self._client() as client:
            reply = await client.audio.transcriptions.create(model=self._server.model, file=(filename, audio))
            return reply if isinstance(reply, str) else reply.text.strip()

    @asynccontextmanager
    async def _client(self) -> AsyncIterator[AsyncOpenAI]:
        await in_thread(importlib.import_module, "openai.resources")  # Slow enough to stall every other agent.
        endpoint, name = self._server.endpoint, self._server.name
        headers = await endpoint.headers(endpoint.shown, b"")

        async def own_headers(request: httpx2.Request) -> None:
            """The package adds headers from OPENAI_* variables, which are for OpenAI alone."""
            plain = {name: value for name, value in request.headers.items() if name in _PLAIN_HEADERS}
            request.headers = httpx2.Headers(plain | headers)

        try:
            async with openai.AsyncOpenAI(
                api_key="unused",
                base_url=endpoint.shown,
                default_query=dict(httpx2.QueryParams(endpoint.url.query)),
                timeout=self._server.timeout,
                max_retries=self._max_retries,
                http_client=transport.client(event_hooks={"request": [own_headers]}),
            ) as client:
                yield client
        except openai.APIStatusError as error:
            failure = endpoint.fault(error.status_code, json.dumps(error.body), error.response.headers)
            if failure.kind == "auth":
                endpoint.credentials.renew(endpoint.credentials.secret)
            raise ModelError(f"{name}: {failure}", failure.kind) from None
        except openai.APIConnectionError as error:
            reason = transport.reason(error.__cause__ or error)
            raise ModelError(f"{name}: no answer from {endpoint.shown} ({reason}); check that it is up") from None
        except openai.OpenAIError, ValueError, TypeError, AttributeError:
            raise ModelError(f"{name}: the reply is malformed; check that the model is made for this job") from None
