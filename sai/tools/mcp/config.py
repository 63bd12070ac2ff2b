"""How one server is set up."""

import os
import re
from fnmatch import fnmatchcase
from typing import Any, Literal

import pydantic

from sai.core.errors import ConfigError
from sai.core.messages import Json

_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")


class OAuth(pydantic.BaseModel):
    """A server's `oauth` settings. They are needed only where sai cannot register itself."""

    client_id: str = ""
    client_secret: str | None = None
    issuer: str = ""
    redirect_uri: str | None = None
    scopes: list[str] | None = None


class Config(pydantic.BaseModel, coerce_numbers_to_str=True):
    """One entry of .mcp.json. Keys that other programs add are ignored, but their names for a filter count."""

    type: Literal["stdio", "http", "streamable-http", "sse"] | None = None
    command: str = ""
    args: list[str] = []
    env: dict[str, str] = {}
    cwd: str = ""
    url: str = ""
    headers: dict[str, str] = {}
    oauth: OAuth | bool = True
    disabled: bool = False
    include_tools: list[str] | None = pydantic.Field(
        None, validation_alias=pydantic.AliasChoices("include_tools", "includeTools", "enabled_tools")
    )
    exclude_tools: list[str] = pydantic.Field(
        [], validation_alias=pydantic.AliasChoices("exclude_tools", "excludeTools", "disabled_tools", "disabledTools")
    )
    startup_seconds: pydantic.PositiveFloat = 30
    timeout_seconds: pydantic.PositiveFloat = 120

    def offers(self, tool: str) -> bool:
        """Whether the filter lets this tool through, by its name on the server."""
        included = self.include_tools is None or any(fnmatchcase(tool, glob) for glob in self.include_tools)
        return included and not any(fnmatchcase(tool, glob) for glob in self.exclude_tools)

    @property
    def has_own_key(self) -> bool:
        """Whether `headers` authorise requests, in place of a sign-in."""
        return any(name.lower() == "authorization" for name in self.headers)


def config_from(entry: Json, used: dict[str, str]) -> Config:
    """The entry with its variables filled in, which are noted in `used`. An error reads on from the server's name."""
    try:
        config = Config.model_validate(entry)
        config = config if config.disabled else Config.model_validate(_expanded(entry, used))
    except pydantic.ValidationError as error:
        faults = (f"{'.'.join(map(str, each['loc']))} {each['msg'].lower()}" for each in error.errors())
        raise ConfigError(f"is set up wrongly: {'; '.join(faults)}") from None
    if bool(config.command) == bool(config.url):
        raise ConfigError('needs either a "command" or a "url"')
    return config


def _expanded(value: Any, used: dict[str, str]) -> Any:
    def variable(found: re.Match[str]) -> str:
        name, default = found.groups()
        if text := os.environ.get(name):
            used[name] = text
        elif default is None and text is None:
            raise ConfigError(f"needs the environment variable {name}; set it")
        return text or default or ""

    if isinstance(value, dict):
        return {key: _expanded(each, used) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_expanded(each, used) for each in value]
    return _VARIABLE.sub(variable, value) if isinstance(value, str) else value
