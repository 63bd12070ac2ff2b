"""Specialists are data: Markdown files whose front matter holds their rights and their routing rules."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sai.config import validation as v
from sai.config.settings import project_policy
from sai.config.trust import is_trusted
from sai.core import front_matter
from sai.core.errors import ConfigError
from sai.core.guarded_files import in_bounds, read_guarded
from sai.core.places import bundled, claude_folder, config_folder
from sai.core.policy import Policy
from sai.core.text import one_line
from sai.intent.claude_agents import as_specialist
from sai.intent.wording import phrases

_RULES = ("verbs", "chores", "topics", "symptoms", "products")
_KINDS = {
    "name": v.Kind("one word", lambda value: v.is_text(value) and bool(re.fullmatch(r"[\w-]{1,40}", value))),
    "description": v.TEXT,
    "read_only": v.SWITCH,
    "wants_diff": v.SWITCH,
    "sticks": v.SWITCH,
    **dict.fromkeys(_RULES, v.Kind("phrases, in a list or between commas", lambda x: v.is_text(x) or v.is_texts(x))),
}


class Specialist(NamedTuple):
    """A role: its guidance, its rights, and the words that send a request to it."""

    name: str
    description: str = ""
    guidance: str = ""
    read_only: bool = False
    wants_diff: bool = False
    verbs: frozenset[str] = frozenset()
    """Openings of a clause that ask for its job: a change, unless it is read-only."""
    chores: frozenset[str] = frozenset()
    """Openings that ask for work which need not change a file."""
    topics: frozenset[str] = frozenset()
    """What a general verb ("add", "fix") or question must be about to be its job."""
    symptoms: frozenset[str] = frozenset()
    """Words of a fault report. Work for a specialist who has them is a repair."""
    products: frozenset[str] = frozenset()
    """What it answers with, as in "write a plan"."""
    sticks: bool = True
    """It keeps a follow-up that names nobody else's subject."""
    notice: str = ""
    """What was ignored for want of trust."""


def load_specialists(root: Path | None) -> dict[str, Specialist]:
    """The bundled ones, the user's and the project's. A file with a known name overrides only what it states."""
    found: dict[str, Specialist] = {}
    for folder in (bundled("agents"), claude_folder() / "agents", config_folder() / "agents"):
        for path, text in _files(folder):
            specialist = _parse(path, text, found)
            found[specialist.name.lower()] = specialist
    if policy := project_policy(root):
        for path, text in project_specialists(policy):
            specialist = _parse(path, text, found)
            limited = _without_trust(specialist, found.get(specialist.name.lower()))
            if limited != specialist and not is_trusted(policy.root, path, text):
                where = one_line(str(path.relative_to(policy.root)))
                notice = f"ignored the rights and rules in {where}; `sai trust` allows them"
                specialist = limited._replace(notice=notice)
            found[specialist.name.lower()] = specialist
    return found


def project_specialists(policy: Policy) -> Iterator[tuple[Path, str]]:
    """The project's files and their texts. Those that come later win."""
    for home in (".claude", ".sai"):
        yield from _files(policy.root / home / "agents", policy)


def _files(folder: Path, policy: Policy | None = None) -> Iterator[tuple[Path, str]]:
    is_claudes = folder.parent.name == ".claude"
    for path in sorted(folder.rglob("*.md") if is_claudes else folder.glob("*.md")):
        if policy and not in_bounds(path, policy):
            continue
        if not is_claudes and (text := read_guarded(path)):
            yield path, text
        elif is_claudes:
            # That folder is another program's, and may hold notes: what is no agent there must not stop sai.
            with suppress(ConfigError):
                text = read_guarded(path) or ""
                if front_matter.split(text)[0].keys() & {"name", "description"}:
                    yield path, text


def _parse(path: Path, text: str, known: dict[str, Specialist]) -> Specialist:
    try:
        header, body = front_matter.split(text)
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None
    if "/.claude/agents/" in str(path):
        header = as_specialist(header, path.stem)
        header["name"] = known.get(header["name"].lower(), Specialist(header["name"])).name
    fields = v.validated({"name": path.stem.capitalize(), **header}, _KINDS, path)
    for rule in fields.keys() & _RULES:
        fields[rule] = phrases(fields[rule] if isinstance(fields[rule], str) else ",".join(fields[rule]))
    base = known.get(fields["name"].lower(), Specialist(fields["name"]))
    return base._replace(**fields, guidance=body or base.guidance)


def _without_trust(wanted: Specialist, known: Specialist | None) -> Specialist:
    """A project may add or tighten to a reader. Else only its words count: rules could send a question to a writer."""
    if wanted.read_only and not (known and known.read_only):
        return wanted
    base = known or Specialist(wanted.name)
    return base._replace(name=wanted.name, description=wanted.description, guidance=wanted.guidance)
