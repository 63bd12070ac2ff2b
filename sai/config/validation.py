"""Checking tables of settings, with errors that name the source, the key and the remedy."""

import math
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple
lazy import difflib

from sai.core.errors import ConfigError
from sai.core.messages import Json
from sai.core.text import one_line

VERSION = 1
_KEY_NAMES = frozenset({"api_key", "apikey", "x_api_key", "key", "token", "secret", "password", "authorization"})


class Kind(NamedTuple):
    """The values that a key takes. `wanted` describes them for an error: "`key` must be ..."."""

    wanted: str
    fits: Callable[[Any], bool]
    is_single: bool = True
    """False for lists and tables, which no environment variable can give."""


def is_text(value: Any) -> bool:
    """Whether this is a string that is not blank, and has no NUL."""
    return isinstance(value, str) and bool(value.strip()) and "\0" not in value


def is_texts(value: Any) -> bool:
    """Whether this is a list of such strings as `is_text` accepts."""
    return isinstance(value, list | tuple) and all(map(is_text, value))


def is_number(value: Any) -> bool:
    """Whether this is a finite number that is not negative. True and False are not numbers."""
    return type(value) in (int, float) and 0 <= value < math.inf


def list_of(items: str, fits: Callable[[Any], object]) -> Kind:
    """The kind of a list whose every item `fits`. `items` describes them."""
    return Kind(f"a list of {items}", lambda value: isinstance(value, list | tuple) and all(map(fits, value)), False)


def _table(wanted: str, fits: Callable[[Any], bool]) -> Kind:
    return Kind(wanted, lambda value: isinstance(value, dict) and all(map(fits, value.values())), False)


TEXT = Kind("text in quotes", is_text)
TEXTS = list_of('texts, as in ["a", "b"]', is_text)
SWITCH = Kind("true or false", lambda value: isinstance(value, bool))
COUNT = Kind("a whole number above 0", lambda value: type(value) is int and value > 0)
AMOUNT = Kind("a number above 0", lambda value: is_number(value) and value > 0)
TABLE = _table("a table", lambda _: True)
TABLES = _table("a table of tables, one for each name", TABLE.fits)
NAMES = _table('a table of name = "model"', is_text)


def validated(table: Json, kinds: Mapping[str, Kind], source: object) -> Json:
    """`table` without its `version`, or raise ConfigError. No value is echoed: it could be a key."""
    values = dict(table)
    if values.pop("version", VERSION) != VERSION:
        raise ConfigError(f"{source}: this sai reads only `version = {VERSION}`; upgrade sai, or correct the version")
    for key, value in values.items():
        if key not in kinds:
            refuse_keys({key: value}, source)
            raise ConfigError(f"{source}: unknown key `{one_line(key)}`; {suggestion(key, kinds)}")
        if not kinds[key].fits(value):
            raise ConfigError(f"{source}: `{key}` must be {kinds[key].wanted}")
    return values


def refuse_keys(table: Json, source: object) -> None:
    """Settings get shared and committed, so a provider's key may not be among them."""
    for name, value in table.items():
        spelled = name.lower().replace("-", "_")
        if isinstance(value, dict):
            refuse_keys(value, source)
        elif spelled in _KEY_NAMES or spelled.endswith("_api_key"):
            raise ConfigError(
                f"{source}: `{one_line(name)}`: keys do not belong in settings; remove it, "
                "then use `sai auth` or the provider's environment variable"
            )


def suggestion(wrong: str, known: Collection[str]) -> str:
    """The remedy for a misspelt name: the closest known one, or else all of them."""
    close = difflib.get_close_matches(wrong.lower()[:100], known, n=1)
    return f"did you mean `{close[0]}`?" if close else f"choose from {one_line(', '.join(sorted(known)), 600)}"
