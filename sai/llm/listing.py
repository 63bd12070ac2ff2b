"""What a server says about its models. Only GET requests are made."""

import re
from contextlib import suppress
from typing import Any

from sai.core.errors import ModelError
from sai.core.messages import Json
from sai.llm.backend import ModelInfo
from sai.llm.endpoint import Endpoint
from sai.llm.faults import Unreachable

PROBE_SECONDS = 2
# `n_ctx` is llama.cpp's, `max_model_len` vLLM's. Where two are given, the earlier is what is really served.
_WINDOWS = ("n_ctx", "max_model_len", "context_length", "context_window", "max_context_length", "max_input_tokens")


async def listed_models(endpoint: Endpoint, seconds: float) -> list[Json]:
    """The entries of the server's list of models."""
    if endpoint.provider.cloud:
        raise ModelError(f"sai cannot list the models of {endpoint.provider.name}; see the cloud's console")
    listing = await endpoint.get("models", seconds)
    if isinstance(listing, dict) and listing.get("has_more"):  # Anthropic lists 20 unless asked for more.
        listing = await endpoint.get("models?limit=1000", seconds)
    return [entry for entry in _entries(listing, "data") if isinstance(entry.get("id"), str)]


def info_in(entry: Json) -> ModelInfo:
    facts = entry | _part(entry, "meta") | _part(entry, "details") | _part(entry, "config")
    window = next((facts[key] for key in _WINDOWS if type(facts.get(key)) is int and facts[key] > 0), None)
    size = facts.get("n_params") or facts.get("parameter_size") or facts.get("params_string")
    found = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?)([KMBT]?)(?:-A.*)?", str(size).upper())
    return ModelInfo(window, round(float(found[1]) * 1000 ** " KMBT".index(found[2] or " ")) if found else None)


class Survey:
    """What is known of one model. Ollama and LM Studio tell the window only once the model is loaded."""

    def __init__(self, endpoint: Endpoint, model: str) -> None:
        self.info = ModelInfo()
        self.server = endpoint.provider.name
        self._endpoint = endpoint
        self._model = model
        self.has_looked = not endpoint.provider.lists_window

    def learn(self, info: ModelInfo) -> None:
        self.info = ModelInfo(info.window or self.info.window, info.parameters or self.info.parameters)

    async def look(self) -> None:
        if self.has_looked:
            return
        try:
            await self._look()
        except ModelError as error:
            if isinstance(error, Unreachable):  # It may be started later.
                return
        self.has_looked = True

    async def look_at_loaded(self) -> None:
        if self.server == "ollama":
            self.learn(info_in(await self._native("/api/ps")))
        elif self.server == "lmstudio":
            entry = await self._native("/api/v1/models")
            loaded = next(iter(_entries(entry, "loaded_instances")), {})
            self.learn(ModelInfo(info_in(loaded).window, info_in(entry).parameters))

    async def _look(self) -> None:
        models = await listed_models(self._endpoint, PROBE_SECONDS)
        # llama.cpp serves its one model under any name.
        entry = self._own(models) or next((each for each in models if each.get("owned_by") == "llamacpp"), {})
        self.learn(info_in(entry))
        if not self._endpoint.provider.prices and not self.info.window:
            owners = [each.get("owned_by") for each in models]
            if "llamacpp" in owners:
                props = await self._endpoint.get("/props", PROBE_SECONDS)
                self.learn(info_in(_part(props, "default_generation_settings")))
            elif "organization_owner" in owners:
                self.server = "lmstudio"
            elif "library" in owners or (models and all(":" in each["id"] for each in models)):
                self.server = "ollama"
        await self.look_at_loaded()
        if self.server == "ollama" and not self.info.parameters:
            self.learn(ModelInfo(parameters=info_in(await self._native("/api/tags")).parameters))

    async def _native(self, path: str) -> Json:
        with suppress(ModelError):
            return self._own(_entries(await self._endpoint.get(path, PROBE_SECONDS), "models"))
        return {}

    def _own(self, entries: list[Json]) -> Json:
        names = (self._model.lower(), f"{self._model.lower()}:latest")
        keys = ("id", "name", "model", "key")
        return next((each for each in entries if any(str(each.get(key)).lower() in names for key in keys)), {})


def _part(value: Any, key: str) -> Json:
    part = value.get(key) if isinstance(value, dict) else None
    return part if isinstance(part, dict) else {}


def _entries(value: Any, key: str) -> list[Json]:
    entries = value.get(key) if isinstance(value, dict) else value
    return [entry for entry in entries if isinstance(entry, dict)] if isinstance(entries, list) else []
