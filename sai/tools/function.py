"""`@tool`: a user's typed function as a tool."""

import functools
import inspect
import json
import re
from collections.abc import Callable
from types import MethodType
from typing import Annotated, Any, get_type_hints, overload, override

import pydantic
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_json

from sai.approval import ApprovalRequest
from sai.core.errors import ConfigError, ToolError
from sai.core.messages import Image, Json, ToolSpec
from sai.core.text import head_and_tail
from sai.core.threads import in_thread
from sai.tools.base import Tool, ToolContext, ToolOutput
from sai.tools.validation import explain

Replay = str | Callable[[str], str] | None
MAX_OUTPUT = 100_000


class _Untitled(GenerateJsonSchema):
    """Titles only repeat the names, and every request pays for them."""

    @override
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class FunctionTool[**P, R](Tool):
    """A typed function as a tool. It can still be called as the function that it wraps."""

    def __init__(self, function: Callable[P, R], name: str | None, ask: bool, parallel: bool, replay: Replay) -> None:
        declared = function.func if isinstance(function, functools.partial) else function
        name = name or getattr(declared, "__name__", "")
        if not callable(function):
            ways = "pass a function, `agent.as_tool()` or `sai.langchain.from_langchain(tool)`"
            raise ConfigError(f"an object of type {type(function).__name__} cannot be a tool; {ways}")
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
            raise ConfigError(f"{function!r} cannot be a tool: pass a function whose name is letters, digits, _ or -")
        self._function, self._ask, self._replay = function, ask, replay
        self._parameters = inspect.signature(function).parameters
        try:
            self._model = _arguments_model(function, declared)
            schema = self._model.model_json_schema(schema_generator=_Untitled)
        except (pydantic.PydanticUserError, NameError) as error:
            raise ConfigError(f"the parameters of `{name}` need types that JSON can hold: {error}") from None
        del schema["title"]
        super().__init__(ToolSpec(name, inspect.getdoc(declared) or "", schema), self._run, parallel)
        functools.update_wrapper(self, function, updated=())

    def __call__(self, *arguments: P.args, **keywords: P.kwargs) -> R:
        """Call the function itself, as if it had not been made a tool."""
        return self._function(*arguments, **keywords)

    def __get__(self, instance: object, owner: type) -> FunctionTool[..., R]:
        """On a method, it gives each instance a tool of its own, without `self` among the parameters."""
        if instance is None or next(iter(self._parameters), "") != "self":
            return self
        return FunctionTool(
            MethodType(self._function, instance), self.spec.name, self._ask, self.parallel, self._replay
        )

    async def _run(self, given: Json, context: ToolContext) -> ToolOutput:
        try:
            checked = self._model.model_validate(given)
        except pydantic.ValidationError as error:
            raise ToolError(f"Invalid arguments: {explain(error)}") from None
        if self._ask:
            description = f"{self.spec.name} {json.dumps(given, ensure_ascii=False)}"
            await context.gate.require(
                ApprovalRequest("tool", description, names=[self.spec.name], harmless=self.parallel)
            )
        keywords = {str(field.alias): getattr(checked, key) for key, field in self._model.model_fields.items()}
        ordered = [keywords.pop(name) for name, each in self._parameters.items() if each.kind is each.POSITIONAL_ONLY]
        bound: Callable[..., Any] = functools.partial(self._function, *ordered, **keywords)
        value = bound() if inspect.iscoroutinefunction(bound) else await in_thread(bound)
        value = await value if inspect.isawaitable(value) else value
        if isinstance(value, Image):
            return ToolOutput("An image.", images=(value,))
        text = head_and_tail(value if isinstance(value, str) else to_json(value, fallback=str).decode(), MAX_OUTPUT)
        return ToolOutput(text, replay=self._replay(text) if callable(self._replay) else self._replay)


def _arguments_model(function: Callable[..., Any], declared: Callable[..., Any]) -> type[pydantic.BaseModel]:
    """Fields go by aliases, so that a parameter may be called `json`, `schema` or `_id`."""
    hints = get_type_hints(declared, include_extras=True) if inspect.isroutine(declared) else {}
    fixed = function.keywords if isinstance(function, functools.partial) else {}  # Not the model's to see or change.
    fields: dict[str, Any] = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if name not in fixed and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            given = ... if parameter.default is parameter.empty else parameter.default
            field = given if isinstance(given, FieldInfo) else pydantic.Field(given)
            fields[f"field{len(fields)}"] = (Annotated[hints.get(name, Any), pydantic.Field(alias=name)], field)
    return pydantic.create_model("Arguments", **fields)


@overload
def tool[**P, R](function: Callable[P, R], /) -> FunctionTool[P, R]: ...
@overload
def tool[**P, R](
    *, name: str | None = None, ask: bool = False, parallel: bool = False, replay: Replay = None
) -> Callable[[Callable[P, R]], FunctionTool[P, R]]: ...
def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    ask: bool = False,
    parallel: bool = False,
    replay: Replay = None,
) -> Any:
    """Offer a function, sync or async, to the model. Its docstring is what the model reads.

    `ask` sends each call through the gate. `parallel` says that it only reads, so it may run beside others.
    `replay` is what later requests see of its result: a marker, or a function of the result.
    """
    make = functools.partial(FunctionTool, name=name, ask=ask, parallel=parallel, replay=replay)
    return make if function is None else make(function)
