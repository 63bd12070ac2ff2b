"""Answering the shell when the user presses Tab after `sai`."""

from collections.abc import Callable, Mapping
from typing import Any, override

from typer.core import TyperCommand, TyperGroup


def complete(purposes: Mapping[str, str], load: Callable[[str | None], TyperCommand]) -> int:
    """Print what can follow on the line that the shell has put in the environment."""

    class Commands(TyperGroup):
        """Lists the commands by name and purpose, and loads only the one that the line uses."""

        @override
        def resolve_command(self, ctx: Any, args: list[str]) -> tuple[str | None, TyperCommand | None, list[str]]:
            name = args[0] if args[0] in purposes else None
            return name, load(name), args[1:]

    listed = [TyperCommand(name, help=purpose) for name, purpose in purposes.items()]
    options = [each for each in load(None).params if each.param_type_name == "option"]
    return int(Commands(name="sai", commands=listed, params=options).main([], prog_name="sai"))
