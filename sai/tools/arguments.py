"""From the text that a model wrote to arguments that fit a tool."""

import json
from contextlib import suppress
from typing import Any

lazy import json_repair

from sai.core.errors import ToolError
from sai.core.messages import Json, ToolSpec, table_or_empty

_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "array": (list,),
    "object": (dict,),
}


class RemoteSpec(ToolSpec):
    """A tool of another program, which judges its own arguments. There, null can mean "clear this"."""


def parse(text: str) -> Json:
    """A JSON object, mended if need be. Text that stops short is never mended: half an `rm` is a valid call."""
    value: Any = None
    try:
        value = json.loads(text or "{}", strict=False)
        if isinstance(value, str):
            value = json.loads(value, strict=False)
    except ValueError, RecursionError:
        if text.rstrip("` \n").endswith("}"):
            with suppress(ValueError, RecursionError):
                value = json_repair.loads(text)
    if not isinstance(value, dict):
        raise ToolError("The arguments are not a whole JSON object. Send the call again.")
    return value


def fit(arguments: Json, spec: ToolSpec) -> Json:
    """Check names and top-level types, forgiving what small models do: null for absent, and "5" for 5."""
    properties: Json = spec.parameters.get("properties", {})
    if isinstance(spec, RemoteSpec):
        return _passed_on(arguments, properties)
    required = spec.parameters.get("required", ())
    kept = {name: value for name, value in arguments.items() if value is not None or name in required}
    problems = [f"`{name}` is missing" for name in required if name not in kept]
    takes_any_name = spec.parameters.get("additionalProperties", not properties)
    if not takes_any_name:
        problems += [f"`{name}` is unknown" for name in kept if name not in properties]
    for name, value in kept.items():
        if kind := _missed_type(value, properties.get(name)):
            kept[name] = _converted(value, kind)
            if type(kept[name]) not in _TYPES[kind]:
                problems.append(f"`{name}` must be of type {kind}")
    if problems:
        raise ToolError(f"{'; '.join(problems)}. Use {spec.name}({', '.join(properties)}).")
    return kept


def _missed_type(value: Any, schema: Any) -> str | None:
    """The one type that the schema asks for, if the value is not of it."""
    kind = table_or_empty(schema).get("type")
    if isinstance(kind, str) and kind in _TYPES and type(value) not in _TYPES[kind]:
        return kind
    return None


def _passed_on(arguments: Json, properties: Json) -> Json:
    """All of them as they are, except for a slip that the property's one type rules out."""
    passed: Json = {}
    for name, value in arguments.items():
        schema = properties.get(name, {})
        kind = _missed_type(value, schema)
        if not kind:
            passed[name] = value
        elif value is not None:
            converted = _converted(value, kind)
            passed[name] = converted if type(converted) in _TYPES[kind] else value
        elif schema.get("nullable"):
            passed[name] = None
    return passed


def _converted(value: Any, kind: str) -> Any:
    if kind == "string" and type(value) in _TYPES["number"]:
        return str(value)
    if kind == "integer" and isinstance(value, float) and value.is_integer():
        return int(value)
    if kind == "boolean" and isinstance(value, str):
        return {"true": True, "false": False}.get(value.strip().lower(), value)
    with suppress(TypeError, ValueError, RecursionError):
        return json.loads(value)
    return value
