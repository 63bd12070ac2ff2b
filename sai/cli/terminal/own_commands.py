"""Users' own commands: Markdown files whose text is the prompt."""

import re
import shlex
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from sai.core import front_matter
from sai.core.errors import ConfigError, ToolError
from sai.core.guarded_files import read_guarded
from sai.core.places import claude_folder, config_folder
from sai.core.policy import Policy
from sai.core.text import one_line, paragraphs
from sai.tools.skills import MAIN, find_skills, load

MOST_COMMANDS = 500

_PLACEHOLDER = re.compile(
    r"""
    \$ARGUMENTS \[ (?P<index>\d{1,3}) \]    # $ARGUMENTS[0] is the first word
    | \$ARGUMENTS                           # all of them
    | \$ (?P<number>\d) (?! \w | [.,]\d )   # $1, but not $10 or $1.50
    """,
    re.VERBOSE,
)
_INLINE_COMMAND = re.compile(r"(?<!\S)!`[^`\n]+`")
_RUN_THEM = "First run each command that is written as !`command` above, and read its output in that place."


class OwnCommand(NamedTuple):
    """`numbered` says that `$1` in the template is an argument, as it is in a command written for Claude Code."""

    description: str
    template: str
    numbered: bool = False

    def prompt(self, arguments: str) -> str:
        """The request that it stands for. A command in it is left to the model, so that it passes the gate."""
        words, is_used = _words(arguments), False
        first = 0 if re.search(r"\$0(?![\w.])", self.template) else 1

        def filled(found: re.Match[str]) -> str:
            nonlocal is_used
            if found["number"] and not (self.numbered and words):
                return found[0]
            is_used = True
            if not (found["index"] or found["number"]):
                return arguments
            at = int(found["index"]) if found["index"] else int(found["number"]) - first
            return words[at] if 0 <= at < len(words) else ""

        text = _PLACEHOLDER.sub(filled, self.template)
        unused = "" if is_used else arguments
        return paragraphs(text, unused, _RUN_THEM if _INLINE_COMMAND.search(text) else "")


def load_commands(policy: Policy, warn: Callable[[str], object]) -> dict[str, OwnCommand]:
    """By name, which for `git/push.md` is `git:push`. The user's come last, so that a project cannot replace one."""
    commands = _from_skills(policy)
    homes = [(policy.root / ".claude", policy), (policy.root / ".sai", policy)]
    for home, bounds in (*homes, (claude_folder(), None), (config_folder(), None)):
        folder = home / "commands"
        paths = sorted(islice(folder.rglob("*.[mM][dD]"), MOST_COMMANDS + 1))
        if len(paths) > MOST_COMMANDS:
            warn(f"{folder} was not read: it has over {MOST_COMMANDS} commands; remove some")
            continue
        for path in paths:
            name = one_line(":".join(path.relative_to(folder).with_suffix("").parts)).lower().replace(" ", "-")
            try:
                header, template = front_matter.split(read_guarded(path, bounds) or "")
            except ConfigError as error:
                warn(f"/{name} is not available: {error}")
                continue
            if template:
                description = one_line(str(header.get("description") or template), 60)
                numbered = home.name == ".claude" or "argument-hint" in header
                commands[name] = OwnCommand(description, template, numbered)
    return commands


def _from_skills(policy: Policy) -> dict[str, OwnCommand]:
    commands = {}
    for name, skill in find_skills(policy).items():
        with suppress(ConfigError, ToolError):  # `sai agents` names the fault.
            _, template = front_matter.split(load(skill, MAIN, policy))
            commands[name.lower().replace(" ", "-")] = OwnCommand(one_line(skill.description, 60), template)
    return commands


def _words(arguments: str) -> list[str]:
    try:
        return shlex.split(arguments)
    except ValueError:  # An apostrophe is no quote.
        return arguments.split()
