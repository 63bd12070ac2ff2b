"""JSON schemas, trimmed to what each provider accepts. sai validates against the original."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from sai.core.messages import Json, ToolSpec, table_or_empty
from sai.llm.providers import Provider

_CHOICES = ("oneOf", "anyOf", "allOf")
_DEEPEST = 4
_BOUNDS = "min|max|exclusiveM|multipleOf|uniqueItems"
_NOT_PLAIN = ("$schema", "examples", "discriminator", "exclusiveMinimum", "exclusiveMaximum")


def parameters(tool: ToolSpec, provider: Provider) -> Json:
    """The schema of a tool's parameters, as this provider takes it."""
    schema = object_at_root(tool.parameters)
    return _rewritten(schema, _plain) if "plain_schemas" in provider.quirks else schema


def object_at_root(schema: Json) -> Json:
    """Providers want a plain object, so the properties of any alternatives move up into it, and become optional."""
    properties: Json = {}
    for name, each in _alternative_properties(schema, schema, 0):
        properties[name] = _either(properties.get(name, each), each)
    kept = {key: value for key, value in schema.items() if key not in (*_CHOICES, "$ref")}
    return kept | {"type": "object", "properties": properties | schema.get("properties", {})}


def _either(known: Json, other: Json) -> Json:
    """A schema that allows what either of these does."""
    if other == known or other in known.get("anyOf", ()):
        return known
    choices = known["anyOf"] if known.keys() == {"anyOf"} else [known]
    return {"anyOf": [*choices, other]}


def _alternative_properties(schema: Json, root: Json, depth: int) -> Iterator[tuple[str, Json]]:
    """The name and schema of each property of each alternative."""
    if depth >= _DEEPEST:
        return
    for branch in map(table_or_empty, _branches(schema, root)):
        for name, each in table_or_empty(branch.get("properties")).items():
            yield name, table_or_empty(each)
        yield from _alternative_properties(branch, root, depth + 1)


def _branches(schema: Json, root: Json) -> Iterator[Any]:
    """A branch is often a reference, as pydantic and zod write a union of models."""
    for key in _CHOICES:
        if isinstance(schema.get(key), list):
            yield from schema[key]
    if found := re.fullmatch(r"#/(\$defs|definitions)/(.+)", str(schema.get("$ref"))):
        yield table_or_empty(root.get(found[1])).get(found[2])


def closed(schema: Json) -> Json:
    """The schema as Anthropic takes it: with no bounds, and with every object ruling out further properties."""
    return _rewritten(schema, _closed)


def _closed(schema: Json) -> Json:
    schema = {key: value for key, value in schema.items() if not re.match(_BOUNDS, key)}
    return {"additionalProperties": False} | schema if "properties" in schema else schema


def _plain(schema: Json) -> Json:
    """One subschema, in the few keywords that Gemini knows."""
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
