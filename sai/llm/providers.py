"""Providers are data: profiles/providers.toml, and whatever the user adds in the same form."""

import functools
import os
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple
from urllib.parse import urlsplit

from sai.core.errors import ConfigError
from sai.core.messages import Json

WIRES = ("chat", "responses", "messages")


class Provider(NamedTuple):
    """The defaults describe a server about which nothing is known."""

    name: str = ""
    base_url: str = ""
    url_variable: str = ""
    """A variable that overrides `base_url`."""
    key_variables: Sequence[str] = ()
    key_header: str = ""
    """Empty for `Authorization: Bearer`."""
    headers: Mapping[str, str] = {}
    wire: str = "chat"
    responses_for: str = ""
    """A pattern for the models that need the Responses format."""
    default_model: str = ""
    models: str = ""
    """A pattern for the model names that mean this provider without saying so."""
    limit_field: str = "max_tokens"
    schema: str = "alone"
    """When an output schema is sent: `with_tools`, `never`, or `alone`, as a grammar would rule out tool calls."""
    quirks: Sequence[str] = ()
    lists_window: bool = True
    prices: str = ""
    """The provider's id in genai-prices. Only hosted services have one."""
    start: str = ""
    """The command that starts it. Only local servers have one."""

    def moved_to(self, url: str) -> "Provider":
        return self._replace(base_url=self.address(url), url_variable="")

    def address(self, given: str | None = None) -> str:
        """The base URL. A bare host, as OLLAMA_HOST often holds, gets the usual scheme, port and path."""
        usual = urlsplit(self.base_url)
        url = (given or os.environ.get(self.url_variable) or self.base_url).strip()
        if url.startswith("/"):
            raise ConfigError(f"{self.name} needs an address; set {self.url_variable}, or pass base_url")
        if self.start and "://" not in url:
            url = f"http://{url}" if re.search(r":\d+(/|$)", url) else f"http://{url}:{usual.port}"
        try:
            parts = urlsplit(url)
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid or not re.fullmatch("[!-~]+", url):
            raise ConfigError("the model's base URL is not a web address; write it as in http://localhost:8000/v1")
        if "@" in parts.netloc:
            raise ConfigError("the model's base URL holds a password; put it in SAI_API_KEY or in `headers`")
        path = parts.path.rstrip("/").removesuffix("/chat/completions") or usual.path
        if self.wire == "messages" and not path.endswith("/v1"):  # Anthropic's own clients add it.
            path += "/v1"
        return parts._replace(path=path).geturl()


UNKNOWN = Provider(key_variables=("SAI_API_KEY",))


@functools.cache
def _bundled() -> Json:
    import tomllib

    from sai.core.places import bundled

    return tomllib.loads((bundled("profiles") / "providers.toml").read_text("utf-8"))


def all_providers(own: Mapping[str, Json] | None = None) -> dict[str, Provider]:
    """The bundled providers, changed and extended by the user's."""
    tables = dict(_bundled()["providers"])
    for name, table in (own or {}).items():
        tables[name.lower()] = tables.get(name.lower(), {}) | table
    return {name: provider_from(name, table) for name, table in tables.items()}


def provider_from(name: str, table: Json) -> Provider:
    fields: Json = {"url_variable": re.sub(r"\W", "_", name).upper() + "_BASE_URL", **table}
    if "api_key_env" in fields:
        fields["key_variables"] = [fields.pop("api_key_env")]
    for field, value in fields.items():
        if field not in Provider._fields[1:]:
            raise ConfigError(f"{name} has no setting {field!r}; use base_url, api_key_env, headers or wire")
        default = Provider._field_defaults[field]
        kind = list if isinstance(default, tuple) else type(default)
        items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        if not isinstance(value, kind) or not all(isinstance(item, str) for item in items):
            raise ConfigError(f"{field} of {name} has the wrong type; it must be a {kind.__name__}")
    if not fields.get("base_url"):
        raise ConfigError(f'{name} has no address; add base_url = "https://..."')
    return Provider(name, **fields)


def provider_at(url: str) -> Provider:
    """The hosted provider that owns this address, else an unknown one: only the first is sent that provider's key."""
    if url.startswith("https://"):
        for provider in all_providers().values():
            if provider.base_url.split("/")[:3] == url.split("/")[:3]:
                return provider
    return UNKNOWN


def expand(name: str, aliases: Mapping[str, str] | None = None) -> str:
    """An alias of the user's may name a bundled one."""
    name = (aliases or {}).get(name.strip(), name.strip())
    return str(_bundled()["aliases"].get(name.lower(), name))


def split_name(name: str, providers: Mapping[str, Provider]) -> tuple[Provider, str]:
    """The provider and model meant by `provider/model`, a provider alone, or a name such as `gpt-5`."""
    prefix, _, model = name.partition("/")
    if provider := providers.get(prefix.lower()):
        return provider, model or provider.default_model
    for provider in providers.values():
        if provider.models and re.match(provider.models, name):
            return provider, name
    raise ConfigError(f"{name!r} names no provider; write PROVIDER/MODEL with one of: {', '.join(providers)}")
