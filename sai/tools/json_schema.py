"""A user's JSON Schema, checked before any model call."""

from typing import Any

import jsonschema
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from sai.core.errors import ConfigError
from sai.core.messages import Json


def validator_for(schema: Json) -> jsonschema.protocols.Validator:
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
    return validator(schema, registry=registry)


def _look_up_references(resource: Resource[Any], resolver: Any) -> None:
    if isinstance(resource.contents, dict) and "$ref" in resource.contents:
        resolver.lookup(resource.contents["$ref"])
    for part in resource.subresources():
        _look_up_references(part, resolver.in_subresource(part))
