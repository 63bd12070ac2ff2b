"""Markdown that opens with settings: TOML between `+++` lines, or YAML between `---` lines."""

import re
import tomllib
from typing import Any

lazy import yaml

from sai.core.errors import ConfigError
from sai.core.messages import Json
from sai.core.text import one_line

MAX_HEADER = 16_000

_KEY = re.compile(r"(?m)^([\w-]+):(?=\s)")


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
    """Other agents take `description: Triggers: publish` for text, so a value that is not YAML is text here too."""
    try:
        return _strict_yaml(header) or {}
    except _NotYaml:
        before, *entries = _KEY.split(header)
        if not entries or re.search(r"(?m)^\s*[^#\s]", before):
            raise
    fields = {}
    for key, value in zip(entries[::2], entries[1::2], strict=True):
        try:
            fields.update(_strict_yaml(f"{key}:{value}"))
        except _NotYaml:
            text = " ".join(value.split())
            is_quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\""
            fields[key] = text[1:-1] if is_quoted else text
    return fields


class _NotYaml(ValueError):
    pass


def _strict_yaml(text: str) -> Any:
    try:
        if {yaml.AnchorToken, yaml.AliasToken} <= set(map(type, yaml.scan(text))):
            raise ValueError("YAML aliases can grow without bound; write the value out, in quotes")
        return yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise _NotYaml(error) from None
