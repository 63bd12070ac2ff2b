"""From settings to an LLM."""

from collections.abc import Mapping
from typing import Any

from sai.config.settings import Settings
from sai.core.errors import ConfigError
from sai.llm.clouds.choice import endpoint_for
from sai.llm.credentials import Key
from sai.llm.endpoint import Endpoint
from sai.llm.keys import find_key
from sai.llm.llm import LLM
from sai.llm.providers import UNKNOWN, Provider, all_providers, expand, provider_at, provider_from, split_name
lazy from sai.llm.detect import detect, first_chat_model, served_names

_OPTIONS = ("effort", "temperature", "top_p", "max_tokens", "context_window")


def llm_from(settings: Settings, name: str | None = None) -> LLM:
    """The model called `name`, else the one in the settings, else whichever is at hand."""
    options: dict[str, Any] = {option: getattr(settings, option) for option in _OPTIONS}
    full_name = expand(name or settings.model or "", settings.aliases)
    if full_name.partition("/")[0] == "local":
        return LLM.from_name(full_name, **options)
    provider, model = provider_in(settings, name)
    key = find_key(provider)
    return LLM(model or _first_model(provider, key), api_key=key, provider=provider, **options)


def provider_in(settings: Settings, name: str | None) -> tuple[Provider, str]:
    """Where the model is served, and its name there, which is empty if the server is to choose."""
    providers = all_providers(settings.providers)
    main = expand(settings.model or "", settings.aliases)
    name = expand(name, settings.aliases) if name else main
    # `base_url` belongs to the main model. Another that names its provider, such as a fallback, goes to that provider.
    goes_to_its_provider = name != main and name.partition("/")[0] in providers
    if settings.base_url and not goes_to_its_provider:
        return _provider_behind(settings.base_url, name, providers)
    if settings.gateway:
        return gateway(settings), name
    if name:
        return split_name(name, providers)
    return detect(providers)


def _provider_behind(url: str, name: str, providers: Mapping[str, Provider]) -> tuple[Provider, str]:
    """A name such as `openai/gpt-oss` may start with a provider, or be the server's own name for its model."""
    prefix, _, model = name.partition("/")
    named = providers.get(prefix) if model else None
    if named and _is_at(named, url):
        return named.moved_to(url), model
    owner = provider_at(url).moved_to(url)
    if named and not owner.name and name not in _served(Endpoint(owner)):
        # The provider's name chooses the format, but its key is not sent to another address.
        return named.moved_to(url).without_credentials(), model
    return owner, model if prefix == owner.name else name


def gateway(settings: Settings) -> Provider:
    """One proxy for every provider. It gets the model's whole name, and its own key."""
    provider = provider_from("gateway", settings.gateway or {})
    return provider._replace(key_variables=provider.key_variables or UNKNOWN.key_variables)


def _is_at(provider: Provider, url: str) -> bool:
    """Whether this is the address that the settings or the environment give that provider."""
    try:
        return provider.moved_to().base_url == provider.moved_to(url).base_url
    except ConfigError:  # It has no address of its own.
        return False


def _served(endpoint: Endpoint) -> list[str]:
    return served_names([endpoint])[0]


def _first_model(provider: Provider, key: Key) -> str:
    endpoint = endpoint_for(provider, key)
    if model := provider.default_model or first_chat_model(_served(endpoint)):
        return model
    raise ConfigError(f"{endpoint.shown} lists no model; check that it is running, or name one with --model")
