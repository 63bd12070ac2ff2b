"""Users' own commands: Markdown files whose text is the prompt."""

from collections.abc import Callable
from typing import NamedTuple

from sai.core import front_matter
from sai.core.errors import ConfigError
from sai.core.guarded_files import read_guarded
from sai.core.places import config_folder
from sai.core.policy import Policy
from sai.core.text import one_line, paragraphs

MOST_COMMANDS = 500
PLACEHOLDER = "$ARGUMENTS"


class OwnCommand(NamedTuple):
    description: str
    template: str

    def prompt(self, arguments: str) -> str:
        if PLACEHOLDER in self.template:
            return self.template.replace(PLACEHOLDER, arguments)
        return paragraphs(self.template, arguments)


def load_commands(policy: Policy, warn: Callable[[str], object]) -> dict[str, OwnCommand]:
    """By name. The user's come last, so that a project cannot change what one of them means."""
    commands = {}
    for folder, bounds in ((policy.root / ".sai/commands", policy), (config_folder() / "commands", None)):
        paths = sorted(folder.glob("*.[mM][dD]"))
        if len(paths) > MOST_COMMANDS:
            warn(f"{folder} was not read: it has over {MOST_COMMANDS} commands; remove some")
            continue
        for path in paths:
            try:
                fields, template = front_matter.split(read_guarded(path, bounds) or "")
            except ConfigError as error:
                warn(f"/{path.stem} is not available: {error}")
                continue
            if template:
                name = one_line(path.stem).lower().replace(" ", "-")
                commands[name] = OwnCommand(one_line(str(fields.get("description") or template), 60), template)
    return commands
