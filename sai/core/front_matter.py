"""Markdown that opens with settings: TOML between `+++` lines, or YAML between `---` lines."""

import tomllib
from typing import Any

from sai.core.errors import ConfigError
from sai.core.messages import Json
from sai.core.text import one_line

MAX_HEADER = 16_000


def split(text: str) -> tuple[Json, str]:
    """The front matter, empty if there is none, and the body. The caller adds the file's name to a ConfigError."""
    first, *lines = text.lstrip().split("\n")
    fence = first.rstrip()
    if fence not in ("+++", "---"):
        return {}, text.strip()
    end = next((number for number, line in enumerate(lines) if line.rstrip() == fence), None)
    if end is None:
        raise ConfigError(f"the front matter never ends; close it with a line of {fence}")
    header = "\n".join(["", *lines[:end], ""])  # the blank line keeps the parser's line numbers true
    if len(header) > MAX_HEADER:
        raise ConfigError(f"the front matter is over {MAX_HEADER:,} characters; shorten it")
    try:
        fields = tomllib.loads(header) if fence == "+++" else _yaml(header)
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"correct the front matter: {one_line(str(error), 300)}") from None
    if not isinstance(fields, dict):
        raise ConfigError("the front matter must be `key: value` lines")
    return {str(key): value for key, value in fields.items()}, "\n".join(lines[end + 1 :]).strip()


def _yaml(header: str) -> Any:
    import yaml

    try:
        if any(isinstance(token, yaml.AliasToken) for token in yaml.scan(header)):
            raise ValueError("YAML aliases can grow without bound; write the value out, in quotes")
        return yaml.safe_load(header) or {}
    except yaml.YAMLError as error:
        raise ValueError(error) from None
