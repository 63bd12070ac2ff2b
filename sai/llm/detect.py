"""Choosing a model when the user named none."""

import asyncio
import re
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

from sai.core.errors import ModelError
from sai.llm.endpoint import Endpoint
from sai.llm.keys import NoKey, key_variable, stored_key, uses_keyring
from sai.llm.listing import PROBE_SECONDS, listed_models
from sai.llm.providers import Provider

NO_MODEL = """\
no model is set up. For a hosted one, set a key such as ANTHROPIC_API_KEY, or run `sai auth login PROVIDER`.
For one on your own server, start it (`ollama serve`, `ollama pull qwen3-coder`), or pass --base-url URL.
For neither, use `--model local`: a 3B model in this process, which needs the `local` extra and a 6 GB download."""


def detect(providers: Mapping[str, Provider]) -> tuple[Provider, str]:
    """A provider with a key from a command, the environment or the keyring; else a local server that is running."""
    with_default = [provider for provider in providers.values() if provider.default_model]
    provider = next((each for each in with_default if each.api_key_command), None)
    if provider:
        return provider, provider.default_model
    hosted = list(filter(uses_keyring, with_default))
    for has_key in (key_variable, stored_key):
        if provider := next(filter(has_key, hosted), None):
            return provider, provider.default_model
    local = [provider for provider in providers.values() if provider.start]
    for provider, names in zip(local, served_names([Endpoint(each) for each in local]), strict=True):
        if model := first_chat_model(names):
            return provider, model
    raise NoKey(NO_MODEL)


def served_names(endpoints: list[Endpoint]) -> list[list[str]]:
    """The models that each server lists. It blocks, whether or not this thread has an event loop."""

    async def ask_all() -> list[list[str]]:
        return await asyncio.gather(*map(_names, endpoints))

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, ask_all()).result()


def first_chat_model(names: list[str]) -> str | None:
    """The first of these models that is not made for embeddings, ranking or speech."""
    return next((name for name in names if not re.search("embed|minilm|bge-|rerank|whisper", name.lower())), None)


async def _names(endpoint: Endpoint) -> list[str]:
    try:
        return [entry["id"] for entry in await listed_models(endpoint, PROBE_SECONDS)]
    except ModelError:
        return []
