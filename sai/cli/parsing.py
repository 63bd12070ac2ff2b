"""Turning a function into a typer command, with groups of options that several commands share."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any, override

import typer
from typer.core import TyperCommand

_TEXT_MARK = "\0"
"""Hides a word's leading dash from the parser. No real argument can hold this character."""


class _Command(TyperCommand):
    """Takes `-1`, or a prompt such as `- add a flag`, for text and not for an unknown option."""

    @override
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        for parameter in self.get_params(ctx):
            _validate_only_when_needed(parameter)
        marked = []
        takes_value = {flag for each in self.params if not getattr(each, "is_flag", False) for flag in each.opts}
        for before, word in zip(["", *args], args, strict=False):
            is_value = before in takes_value or word.partition("=")[0] in takes_value
            marked.append(_TEXT_MARK + word if _reads_as_text(word) and not is_value else word)
        rest = super().parse_args(ctx, marked)
        ctx.params = {name: _unmarked(value) for name, value in ctx.params.items()}
        return rest


def _reads_as_text(word: str) -> bool:
    return word.startswith("-") and (word[1:2].isdigit() or any(character.isspace() for character in word))


def _unmarked(value: object) -> object:
    if isinstance(value, list | tuple):
        return [_unmarked(each) for each in value]
    return value.removeprefix(_TEXT_MARK) if isinstance(value, str) else value


def as_command(function: Callable[..., int], add_completion: bool = False, **details: Any) -> TyperCommand:
    """The command that calls `function`. `details`, such as `help`, are those of `Typer.command`.

    A parameter whose type is a dataclass stands for all of that class's fields, each an option.
    """
    app = typer.Typer(add_completion=add_completion, rich_markup_mode=None)  # Plain help spares importing rich.
    app.command(cls=_Command, context_settings={"help_option_names": ["-h", "--help"]}, **details)(_spread(function))
    command = typer.main.get_command(app)
    assert isinstance(command, TyperCommand)
    return command


def _validate_only_when_needed(parameter: Any) -> None:
    """typer validates each value with pydantic, whose import would double the time to sai's first request."""
    validate, kind = parameter.process_value, parameter.type_descriptor

    def process_value(context: Any, value: Any) -> Any:
        if value is None or value == ():
            is_sound = not parameter.required
        else:
            is_sound = kind.item_type is str or value in (kind.choices or ()) or value is parameter.default
        if not is_sound:
            return validate(context, value)
        return parameter.callback(context, parameter, value) if parameter.callback else value

    parameter.process_value = process_value


def _spread(function: Callable[..., int]) -> Callable[..., int]:
    """`function` with each group's fields as parameters of its own, since typer reads only a flat signature."""
    own = inspect.signature(function).parameters
    groups: dict[str, Any] = {
        name: each.annotation for name, each in own.items() if dataclasses.is_dataclass(each.annotation)
    }
    flat = [each for name, each in own.items() if name not in groups]
    for group in groups.values():
        flat += inspect.signature(group).parameters.values()

    def call(**values: Any) -> int:
        for name, group in groups.items():
            values[name] = group(**{field.name: values.pop(field.name) for field in dataclasses.fields(group)})
        return function(**values)

    call.__dict__["__signature__"] = inspect.Signature([each.replace(kind=each.KEYWORD_ONLY) for each in flat])
    call.__annotations__ = {each.name: each.annotation for each in flat}
    return call
