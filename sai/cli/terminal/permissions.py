"""`/permissions`: all that runs without a question, and where each permission comes from."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from rich.text import Text

from sai.cli.terminal.modes import LABELS, mode_of
from sai.cli.terminal.repl_state import ReplState
from sai.core import grants
from sai.core.errors import ConfigError
from sai.git.repository import main_checkout

_USAGE = "/permissions remove NUMBER, /permissions allow COMMAND or /permissions tool NAME"
_KEPT, _NOW, _RULE = "kept for this project", "this conversation", "from settings or flags"


class _Permission(NamedTuple):
    what: str
    source: str
    remove: Callable[[], object]


async def permissions(repl: ReplState, words: str) -> None:
    """List them, add one, or take one away."""
    verb, _, rest = words.partition(" ")
    if verb == "remove":
        _remove(repl, rest.strip())
    elif verb in ("allow", "tool") and rest.strip():
        answer = ("command" if verb == "allow" else "tool", rest.strip())
        key = await repl.approver.choose("For how long?", {"c": "conversation", "p": "project", "n": "never mind"})
        if key != "n":
            repl.agent.rights.always.add(answer)
        if key == "p":
            grants.keep_answers(main_checkout(repl.project.root), [answer])
    elif words:
        raise ConfigError(f"use {_USAGE}")
    repl.printer.say(f"Mode: {LABELS[mode_of(repl.agent)]}; Shift-Tab changes it.")
    found = list(_permissions(repl))
    for number, each in enumerate(found, 1):
        repl.printer.say(f"{each.what} ({each.source})", lead=Text(f"{number:>3} ", "cyan"))
    repl.printer.say(_USAGE if found else f"Nothing else is allowed. {_USAGE}", "dim")


def _remove(repl: ReplState, number: str) -> None:
    numbered = {str(count): each for count, each in enumerate(_permissions(repl), 1)}
    if number not in numbered:
        raise ConfigError("give the number that /permissions shows")
    numbered[number].remove()
    until = " It returns with the next conversation, if a setting or flag gives it." * (
        numbered[number].source == _RULE
    )
    repl.printer.say(f"Removed: {numbered[number].what}.{until}")


def _permissions(repl: ReplState) -> Iterator[_Permission]:
    agent, policy = repl.agent, repl.project.policy
    rights, home = agent.rights, main_checkout(policy.root)
    kept, remembered = grants.kept_answers(home), grants.remembered(policy.root)

    def remove_answer(answer: tuple[str, str]) -> None:
        rights.always.discard(answer)
        grants.drop_answer(home, answer)

    def remove_rule(kind: str, rule: str) -> None:
        rights.rules[kind] = [each for each in rights.rules[kind] if each != rule]

    def remove_grant(grant: grants.Grant) -> None:
        policy.grants.remove(grant)
        grants.withdraw(policy.root, grant)
        if grant.setting == "read":
            policy.readable = [each for each in policy.readable if each != Path(grant.value).expanduser().resolve()]
        others = [each for each in getattr(agent.settings, grant.setting) if str(each) != grant.value]
        if grant in remembered:  # The settings took it in when sai started.
            agent.settings = agent.settings._replace(**{grant.setting: others})  # type: ignore[arg-type]

    for answer in sorted({*rights.always, *kept}):
        what = "all edits" if answer[0] == "edit" else f"{answer[0]} `{answer[1]}`"
        yield _Permission(what, _KEPT if answer in kept else _NOW, partial(remove_answer, answer))
    for kind, rules in rights.rules.items():
        for rule in rules:
            yield _Permission(f"{kind}s like `{rule}`", _RULE, partial(remove_rule, kind, rule))
    for setting in grants.SETTINGS:
        of_settings = list(map(str, getattr(agent.settings, setting)))
        values = dict.fromkeys([*policy.grants.of(setting), *(each.value for each in remembered if each[0] == setting)])
        for grant in (grants.Grant(setting, value) for value in values):
            source = _RULE if grant.value in of_settings else _NOW
            yield _Permission(str(grant), _KEPT if grant in remembered else source, partial(remove_grant, grant))
