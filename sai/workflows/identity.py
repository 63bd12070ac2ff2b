"""Recognising a call in a later process, by its function and its arguments."""

import functools
import re
from typing import Any


def identity_of(call: functools.partial[Any]) -> str:
    """Text that is the same for the same call in any process."""
    return ascii((call.func.__qualname__, _steady(call.args), _steady(call.keywords)))


def _steady(value: object, holders: tuple[int, ...] = ()) -> object:
    """Its content, without addresses or the order of sets."""
    if id(value) in holders:
        return "..."
    inner = functools.partial(_steady, holders=(*holders, id(value)))
    if isinstance(value, list | tuple):
        return [*map(inner, value)]
    if isinstance(value, set | frozenset | dict):
        return sorted(ascii(inner(each)) for each in (value.items() if isinstance(value, dict) else value))
    shown = re.sub(r" at 0x[0-9a-f]+>", ">", repr(value))
    # The default repr makes all instances alike. That suits only sai's agents and models, which change as they work.
    if type(value).__repr__ is not object.__repr__ or type(value).__module__.startswith("sai."):
        return shown
    attributes = getattr(value, "__dict__", {}).items()
    return shown, inner({name: each for name, each in attributes if name[0] != "_" or isinstance(each, str | int)})
