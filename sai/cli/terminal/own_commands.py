"""Users' own commands: Markdown files whose text is the prompt."""

import re
from collections.abc import Callable
from typing import NamedTuple

from sai.core.errors import ConfigError
from sai.core.guarded_files import read_guarded
from sai.core.places import config_folder
from sai.core.policy import Policy
from sai.core.text import one_line, paragraphs

MOST_COMMANDS = 500
PLACEHOLDER = "$ARGUMENTS"
# No YAML parser: commands written for other agents have lines such as `argument-hint: [file] [depth]`.
_FRONT_MATTER = re.compile(r"(?ms)---[ \t]*\n(.*?)^---[ \t]*$")
_DESCRIPTION = re.compile(r"(?m)^description: *(?:[>|]-?\s+)?(.+)")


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
                command = _parse((read_guarded(path, bounds) or "").strip())
            except ConfigError as error:
                warn(f"/{path.stem} is not available: {error}")
                continue
            if command.template:
                commands[one_line(path.stem).lower().replace(" ", "-")] = command
    return commands


def _parse(text: str) -> OwnCommand:
    header = _FRONT_MATTER.match(text)
    template = text[header.end() :].strip() if header else text
    described = header and _DESCRIPTION.search(header[1])
    return OwnCommand(one_line(described[1].strip("\"' ") if described else template, 60), template)
