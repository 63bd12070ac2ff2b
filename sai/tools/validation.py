"""Validating what a model sent against a type or a JSON Schema, with errors that it can act on."""

import json
import re
from typing import Any

import pydantic

from sai.core.errors import ConfigError
from sai.core.messages import Json
lazy from sai.tools.json_schema import validator_for


def explain(error: pydantic.ValidationError) -> str:
    """pydantic's first ten complaints, on one line."""
    return "; ".join(f"{'.'.join(map(str, each['loc'])) or 'value'}: {each['msg']}" for each in error.errors()[:10])


class OutputShape:
    """What `output=` asks for: any type that pydantic knows, or a JSON Schema."""

    def __init__(self, shape: Any) -> None:
        self._adapter: pydantic.TypeAdapter[Any] | None = None
        if isinstance(shape, dict):
            self.schema: Json = shape
            self._validator = validator_for(shape)
        else:
            try:
                self._adapter = pydantic.TypeAdapter(shape)
                self.schema = self._adapter.json_schema()
            except pydantic.PydanticUserError:
                raise ConfigError(f"output={shape!r} is neither a type that JSON can hold nor a schema") from None

    @property
    def instruction(self) -> str:
        """What tells the model to answer in this shape."""
        return f"Your final reply must be only JSON that fits this schema: {json.dumps(self.schema)}"

    def read(self, answer: str) -> Any:
        """The validated value, or ValueError with what is wrong."""
        fenced = None if answer.lstrip().startswith(("{", "[")) else re.search(r"(?s)```\w*\n(.*)```", answer)
        text = fenced[1] if fenced else answer
        if self._adapter:
            try:
                return self._adapter.validate_json(text)
            except pydantic.ValidationError as error:
                raise ValueError(explain(error)) from None
        value = json.loads(text)
        problems = [f"{each.json_path}: {each.message}" for each in self._validator.iter_errors(value)]
        if problems:
            raise ValueError("; ".join(problems[:10]))
        return value
