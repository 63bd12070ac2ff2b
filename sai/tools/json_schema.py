"""A user's JSON Schema, checked before any model call."""

from collections.abc import Iterator
from typing import Any

import jsonschema
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from sai.core.errors import ConfigError
from sai.core.messages import Json


def validator_for(schema: Json) -> jsonschema.protocols.Validator:
    """A validator for the schema. Raises ConfigError if it is invalid, or has a reference that cannot work."""
    validator = jsonschema.validators.validator_for(schema)
    registry: Registry[Any] = Registry()  # Without one, jsonschema would fetch a `$ref` that is a URL.
    try:
        validator.check_schema(schema)
        root = Resource.from_contents(schema, DRAFT202012)
        _look_up_references(root, registry.resolver_with_root(root))
    except jsonschema.SchemaError as error:
        raise ConfigError(f"the output schema is not valid at {error.json_path}: {error.message}") from None
    except Unresolvable as error:
        raise ConfigError(f"the output schema has a $ref to {error.ref!r}, which it lacks; define it there") from None
    except RecursionError:
        raise ConfigError("the output schema is nested too deeply; flatten it with $defs") from None
    return validator(schema, registry=registry)


def _look_up_references(resource: Resource[Any], resolver: Any) -> None:
    if isinstance(resource.contents, dict) and "$ref" in resource.contents:
        _refuse_loops(resource.contents, resolver, [], set())
    for part in resource.subresources():
        _look_up_references(part, resolver.in_subresource(part))


def _refuse_loops(schema: Any, resolver: Any, path: list[int], cleared: set[int]) -> None:
    """A schema may refer to itself for a part of the value, as a tree does, but not for the same value."""
    if not isinstance(schema, dict) or id(schema) in cleared:
        return
    if id(schema) in path:
        raise ConfigError(
            "the output schema has a $ref that leads back to itself, so no answer can be checked against it;"
            " refer to it only under `properties` or `items`"
        )
    path = [*path, id(schema)]
    if isinstance(schema.get("$ref"), str):
        target = resolver.lookup(schema["$ref"])
        _refuse_loops(target.contents, target.resolver, path, cleared)
    for part in _for_the_same_value(schema):
        _refuse_loops(part, resolver.in_subresource(DRAFT202012.create_resource(part)), path, cleared)
    cleared.add(id(schema))


def _for_the_same_value(schema: Json) -> Iterator[Json]:
    parts = [schema.get(key) for key in ("not", "if", "then", "else")]
    parts += [part for key in ("allOf", "anyOf", "oneOf") for part in schema.get(key, ())]
    parts += schema.get("dependentSchemas", {}).values()
    return (part for part in parts if isinstance(part, dict))
