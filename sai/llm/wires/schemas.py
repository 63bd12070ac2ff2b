"""JSON schemas, trimmed to what each provider accepts. sai validates against the original."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from sai.core.messages import Json, ToolSpec
from sai.llm.providers import Provider

_CHOICES = ("oneOf", "anyOf", "allOf")
_DEEPEST = 4
_BOUNDS = "min|max|exclusiveM|multipleOf|uniqueItems"
_NOT_PLAIN = ("$schema", "examples", "discriminator", "exclusiveMinimum", "exclusiveMaximum")


def parameters(tool: ToolSpec, provider: Provider) -> Json:
    schema = object_at_root(tool.parameters)
    return _rewritten(schema, _plain) if "plain_schemas" in provider.quirks else schema


def object_at_root(schema: Json) -> Json:
    """Providers want a plain object, so the properties of any alternatives move up into it, and become optional."""
    properties: Json = {}
    for name, each in _alternative_properties(schema, schema, 0):
        known = properties.setdefault(name, each)
        if known != each and each not in known.get("anyOf", ()):
            properties[name] = {"anyOf": [*(known["anyOf"] if known.keys() == {"anyOf"} else [known]), each]}
    kept = {key: value for key, value in schema.items() if key not in (*_CHOICES, "$ref")}
    return kept | {"type": "object", "properties": properties | schema.get("properties", {})}


def _alternative_properties(schema: Json, root: Json, depth: int) -> Iterator[tuple[str, Json]]:
    """A branch is often a reference, as pydantic and zod write a union of models."""
    branches = [branch for key in _CHOICES if isinstance(schema.get(key), list) for branch in schema[key]]
    if found := re.fullmatch(r"#/(\$defs|definitions)/(.+)", str(schema.get("$ref"))):
        definitions = root.get(found[1])
        branches.append(definitions.get(found[2]) if isinstance(definitions, dict) else None)
    for branch in branches if depth < _DEEPEST else ():
        if isinstance(branch, dict):
            own = branch.get("properties")
            for name, each in own.items() if isinstance(own, dict) else ():
                yield name, each if isinstance(each, dict) else {}
            yield from _alternative_properties(branch, root, depth + 1)


def closed(schema: Json) -> Json:
    """Anthropic refuses bounds, and wants every object to rule out further properties."""
    return _rewritten(schema, _closed)


def _closed(schema: Json) -> Json:
    schema = {key: value for key, value in schema.items() if not re.match(_BOUNDS, key)}
    return {"additionalProperties": False} | schema if "properties" in schema else schema


def _plain(schema: Json) -> Json:
    schema = {key: value for key, value in schema.items() if key not in _NOT_PLAIN}
    if "const" in schema:
        schema["enum"] = [schema.pop("const")]
    if isinstance(schema.get("type"), list):
        kinds = schema.pop("type")
        schema.setdefault("anyOf", [{"type": kind} for kind in kinds])
    if "anyOf" in schema and "type" in schema:
        kind = {"type": schema.pop("type")}
        schema["anyOf"] = [kind | choice for choice in schema["anyOf"]]
    return schema


def _rewritten(schema: Json, change: Callable[[Json], Json]) -> Json:
    """Apply `change` to each subschema, but not to a property that is merely named like a keyword."""

    def within(value: Any) -> Any:
        if isinstance(value, list):
            return [within(item) for item in value]
        return _rewritten(value, change) if isinstance(value, dict) else value

    result = dict(schema)
    for key, value in schema.items():
        if key in ("properties", "$defs", "definitions"):
            result[key] = {name: within(part) for name, part in value.items()}
        elif key in ("items", "prefixItems", "additionalProperties", *_CHOICES):
            result[key] = within(value)
    return change(result)
