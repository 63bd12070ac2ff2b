"""What a server says about its models. Only GET requests are made."""

import re
from contextlib import suppress
from typing import Any

from sai.core.errors import ModelError
from sai.core.messages import Json, table_or_empty
from sai.llm.backend import ModelInfo
from sai.llm.endpoint import Endpoint
from sai.llm.faults import Unreachable

PROBE_SECONDS = 2
# `n_ctx` is llama.cpp's, `max_model_len` vLLM's. Where two are given, the earlier is what is really served.
_WINDOWS = ("n_ctx", "max_model_len", "context_length", "context_window", "max_context_length", "max_input_tokens")
_UNITS = {"": 1, "K": 10**3, "M": 10**6, "B": 10**9, "T": 10**12}


async def listed_models(endpoint: Endpoint, seconds: float) -> list[Json]:
    """The entries of the server's list of models."""
    if endpoint.provider.cloud:
        raise ModelError(f"sai cannot list the models of {endpoint.provider.name}; see the cloud's console")
    listing = await endpoint.get("models", seconds)
    if isinstance(listing, dict) and listing.get("has_more"):  # Anthropic lists 20 unless asked for more.
        listing = await endpoint.get("models?limit=1000", seconds)
    return [entry for entry in _entries(listing, "data") if isinstance(entry.get("id"), str)]


def info_in(entry: Json) -> ModelInfo:
    """The window and the size that a server's entry for one model gives, under any of their usual names."""
    facts = entry | _part(entry, "meta") | _part(entry, "details") | _part(entry, "config")
    window = next((facts[key] for key in _WINDOWS if type(facts.get(key)) is int and facts[key] > 0), None)
    size = facts.get("n_params") or facts.get("parameter_size") or facts.get("params_string")
    return ModelInfo(window, _parameters(str(size)))


def _parameters(size: str) -> int | None:
    """From a size such as `3075098624`, `3.1B` or `30B-A3B`."""
    found = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?)([KMBT]?)(?:-A.*)?", size.upper())
    return round(float(found[1]) * _UNITS[found[2]]) if found else None


class ModelFacts:
    """What is known of one model. Ollama and LM Studio tell the window only once the model is loaded."""

    def __init__(self, endpoint: Endpoint, model: str) -> None:
        self.info = ModelInfo()
        self.server = endpoint.provider.name
        """The provider's name, or for a plain address the program that turned out to serve it."""
        self._endpoint = endpoint
        self._model = model
        self.has_looked = not endpoint.provider.lists_window

    def learn(self, info: ModelInfo) -> None:
        """Take in what `info` says, and keep what it does not."""
        self.info = ModelInfo(info.window or self.info.window, info.parameters or self.info.parameters)

    async def look(self) -> None:
        """Ask the server about the model, unless that has been done."""
        if self.has_looked:
            return
        try:
            await self._look()
        except Unreachable:  # It may be started later.
            return
        except ModelError:
            pass  # It tells nothing, and asking again would not change that.
        self.has_looked = True

    async def look_at_loaded(self) -> None:
        """Ask Ollama or LM Studio for the window with which the model runs now."""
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
            await self._recognise_server(models)
        await self.look_at_loaded()
        if self.server == "ollama" and not self.info.parameters:
            self.learn(ModelInfo(parameters=info_in(await self._native("/api/tags")).parameters))

    async def _recognise_server(self, models: list[Json]) -> None:
        """Each local server has its own word for the owner of its models."""
        owners = [each.get("owned_by") for each in models]
        have_tags = bool(models) and all(":" in each["id"] for each in models)  # as in qwen3:8b
        if "llamacpp" in owners:
            props = await self._endpoint.get("/props", PROBE_SECONDS)
            self.learn(info_in(_part(props, "default_generation_settings")))
        elif "organization_owner" in owners:
            self.server = "lmstudio"
        elif "library" in owners or have_tags:
            self.server = "ollama"

    async def _native(self, path: str) -> Json:
        """This model's entry in a list that the server's own API gives."""
        with suppress(ModelError):
            return self._own(_entries(await self._endpoint.get(path, PROBE_SECONDS), "models"))
        return {}

    def _own(self, entries: list[Json]) -> Json:
        names = (self._model.lower(), f"{self._model.lower()}:latest")
        keys = ("id", "name", "model", "key")
        return next((each for each in entries if any(str(each.get(key)).lower() in names for key in keys)), {})


def _part(value: Any, key: str) -> Json:
    return table_or_empty(table_or_empty(value).get(key))


def _entries(value: Any, key: str) -> list[Json]:
    entries = value.get(key) if isinstance(value, dict) else value
    return [entry for entry in entries if isinstance(entry, dict)] if isinstance(entries, list) else []
