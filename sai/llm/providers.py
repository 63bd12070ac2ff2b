"""Providers are data: profiles/providers.toml, and whatever the user adds in the same form."""

import functools
import json
import os
import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple
from urllib.parse import urlsplit
lazy import tomllib

from sai.core.errors import ConfigError
from sai.core.messages import Json
from sai.llm.addresses import base_and_wire, completed
lazy from sai.core.places import bundled

WIRES = ("chat", "responses", "messages")
CLOUDS = ("aws", "google")
OWN_FIELDS = ("model", "messages", "input", "system", "instructions", "tools", "stream")
"""The fields of a request that `extra_body` may not set."""


class Provider(NamedTuple):
    """Where a provider's models are served, and how to ask them. The defaults suit an unknown server."""

    name: str = ""
    base_url: str = ""
    url_variable: str = ""
    """A variable that overrides `base_url`."""
    more_url_variables: Sequence[str] = ()
    """Those that the provider's own clients read."""
    key_variables: Sequence[str] = ()
    api_key_command: str = ""
    """A shell command that prints the key. It wins over the variables."""
    key_header: str = ""
    """Empty for `Authorization: Bearer`."""
    headers: Mapping[str, str] = {}
    extra_body: Mapping[str, Any] = {}
    """Fields for every request."""
    extra_body_for: Mapping[str, Json] = {}
    """Fields for the models that each glob matches."""
    wire: str = "chat"
    responses_for: str = ""
    """A pattern for the models that need the Responses format."""
    messages_for: str = ""
    """A pattern for the models that need the Messages format."""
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
    cloud: str = ""
    """`aws` for Bedrock, `google` for Vertex AI."""
    region: str = ""
    profile: str = ""
    """The AWS profile."""
    project: str = ""
    """The Google Cloud project."""

    def moved_to(self, url: str | None = None, wire: str | None = None) -> Provider:
        """With its address settled: `url`, else the one in its variable, else its usual one."""
        variables = (self.url_variable, *self.more_url_variables)
        url = (url or next(filter(None, map(os.environ.get, variables)), self.base_url)).strip()
        if url.startswith("/"):
            raise ConfigError(f"{self.name} needs an address; set {self.url_variable}, or pass base_url")
        usual = urlsplit(self.base_url)
        url, named_wire = base_and_wire(completed(url, usual.port) if self.start else url)
        moved = self._replace(url_variable="", more_url_variables=())
        if wire := wire or named_wire:
            moved = moved._replace(wire=wire, responses_for="", messages_for="")
        parts = urlsplit(url)
        path = parts.path or usual.path.rstrip("/")
        if moved.wire == "messages" and not self.cloud and not path.endswith("/v1"):  # Anthropic's own clients add it.
            path += "/v1"
        return moved._replace(base_url=parts._replace(path=path).geturl())

    def without_credentials(self) -> Provider:
        """For a stranger's server that speaks this provider's format."""
        return self._replace(key_variables=UNKNOWN.key_variables, api_key_command="")

    @property
    def uses_cloud_credentials(self) -> bool:
        """Whether the cloud's own library authorises requests, since the user has given no key."""
        has_key = self.api_key_command or any(os.environ.get(name, "").strip() for name in self.key_variables)
        return bool(self.cloud) and not has_key and self.key_variables != UNKNOWN.key_variables

    def wire_for(self, model: str) -> str:
        """The name of the format in which this model is asked."""
        for wire, pattern in ("responses", self.responses_for), ("messages", self.messages_for):
            if pattern and re.match(pattern, model):
                return wire
        return self.wire

    def extra_bodies(self, model: str) -> list[Mapping[str, Any]]:
        """The user's fields for this model, weakest first."""
        return [self.extra_body, *(body for glob, body in self.extra_body_for.items() if fnmatchcase(model, glob))]


UNKNOWN = Provider(key_variables=("SAI_API_KEY",))


@functools.cache
def _bundled() -> Json:
    return tomllib.loads((bundled("profiles") / "providers.toml").read_text("utf-8"))


def all_providers(own: Mapping[str, Json] | None = None) -> dict[str, Provider]:
    """The bundled providers, changed and extended by the user's."""
    tables = dict(_bundled()["providers"])
    for name, table in (own or {}).items():
        tables[name.lower()] = tables.get(name.lower(), {}) | table
    return {name: provider_from(name, table) for name, table in tables.items()}


def provider_from(name: str, table: Json) -> Provider:
    """The provider that a table of settings describes, or ConfigError."""
    fields: Json = {"url_variable": re.sub(r"\W", "_", name).upper() + "_BASE_URL", **table}
    if "api_key_env" in fields:
        fields["key_variables"] = [fields.pop("api_key_env")]
    for field, value in fields.items():
        _check_field(name, field, value)
    provider = Provider(name, **fields)
    if not provider.base_url:
        raise ConfigError(f'{name} has no address; add base_url = "https://..."')
    if provider.cloud not in ("", *CLOUDS):
        raise ConfigError(f"cloud of {name} must be one of: {', '.join(CLOUDS)}")
    for body in provider.extra_body, *provider.extra_body_for.values():
        check_extra_body(body, f"extra_body of {name}")
    return provider


def check_extra_body(body: object, source: str) -> None:
    """Raise ConfigError unless `body` is fields that can be added to a request."""
    if not isinstance(body, Mapping):
        raise ConfigError(f"{source} must be a table of fields; under extra_body_for, one for each model")
    own = [field for field in OWN_FIELDS if field in body]
    if own:
        raise ConfigError(f"{source} sets `{own[0]}`, which sai fills in itself; remove it")
    try:
        json.dumps(dict(body), allow_nan=False)
    except TypeError, ValueError:
        raise ConfigError(f"{source} holds a value that JSON has no form for, such as a date; quote it") from None


def _check_field(name: str, field: str, value: Any) -> None:
    if field not in Provider._fields[1:]:
        usual = "base_url, api_key_env, api_key_command, headers, extra_body or wire"
        raise ConfigError(f"{name} has no setting {field!r}; use {usual}")
    default = Provider._field_defaults[field]
    kind = list if isinstance(default, tuple) else type(default)
    texts = value if isinstance(value, list) else []
    if field == "headers" and isinstance(value, dict):
        texts = list(value.values())
    if not isinstance(value, kind) or not all(isinstance(text, str) for text in texts):
        raise ConfigError(f"{field} of {name} has the wrong type; it must be a {kind.__name__}")


def provider_at(url: str) -> Provider:
    """The hosted provider that owns this address, else an unknown one: only the first is sent that provider's key."""
    if url.startswith("https://"):
        for provider in all_providers().values():
            if provider.base_url.split("/")[:3] == url.split("/")[:3]:
                return provider
    return UNKNOWN


def expand(name: str, aliases: Mapping[str, str] | None = None) -> str:
    """The full name for an alias, or else `name` itself. An alias of the user's may name a bundled one."""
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
