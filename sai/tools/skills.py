"""Skills: folders with a SKILL.md. The model sees names and descriptions, and loads the rest when it needs it."""

import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from sai.core import front_matter
from sai.core.errors import ConfigError, ToolError
from sai.core.guarded_files import in_bounds, read_guarded
from sai.core.messages import Json, ToolSpec
from sai.core.places import claude_folder, config_folder
from sai.core.policy import Policy
from sai.core.text import one_line
from sai.core.threads import in_thread
from sai.tools.base import Tool, ToolContext, ToolOutput, object_schema

MAIN = "SKILL.md"
MAX_SKILLS = 100
MAX_DESCRIPTION = 1024
MAX_LISTED = 100
PAGE = 30_000


class Skill(NamedTuple):
    """A folder with a SKILL.md. One that is `in_project` is read with the same care as the project's other files."""

    folder: Path
    description: str
    in_project: bool
    for_model: bool = True
    """False for one that only the user may start, as `/NAME`."""


def find_skills(policy: Policy | None) -> dict[str, Skill]:
    """By folder name. The user's come first, and a project cannot replace them."""
    homes: list[tuple[Path, Policy | None]] = [(config_folder(), None), (claude_folder(), None)]
    homes += [(policy.root / name, policy) for name in (".sai", ".agents", ".claude") if policy]
    skills: dict[str, Skill] = {}
    for home, bounds in homes:
        for main in sorted(home.glob(f"skills/*/{MAIN}")):
            name = one_line(main.parent.name)
            may_be_read = bounds is None or in_bounds(main, bounds)
            if may_be_read and name not in skills and len(skills) < MAX_SKILLS:
                skills[name] = _skill(main, bounds is not None)
    return skills


def skill_tool(policy: Policy) -> Tool | None:
    """The tool `skill`, if there is any for the model to load."""
    skills = {name: skill for name, skill in find_skills(policy).items() if skill.for_model}
    if not skills:
        return None

    async def run(arguments: Json, context: ToolContext) -> ToolOutput:
        if not (skill := skills.get(arguments["name"])):
            raise ToolError(f"There is no such skill. Choose from: {', '.join(skills)}")
        text = await in_thread(load, skill, arguments.get("file") or MAIN, policy)
        start = max(arguments.get("offset") or 0, 0)
        more = f"\n[continues: offset={start + PAGE}]" if len(text) > start + PAGE else ""
        return ToolOutput(text[start : start + PAGE] + more)

    listing = "".join(f"\n- {name}: {skill.description}" for name, skill in skills.items())
    parameters = object_schema({"name": "string"}, {"file": "string", "offset": "integer"})
    description = f"Load a skill's instructions before a task it fits, or one of its files.{listing}"
    return Tool(ToolSpec("skill", description, parameters), run, parallel=True)


def _skill(main: Path, in_project: bool) -> Skill:
    """Other programs share these folders, so a faulty skill is listed with its fault and does not stop sai."""
    try:
        header, body = front_matter.split(read_guarded(main) or "")
    except ConfigError as error:
        return Skill(main.parent, one_line(f"(faulty {MAIN}: {error})", 300), in_project)
    description = one_line(str(header.get("description") or body.partition("\n")[0]), MAX_DESCRIPTION)
    return Skill(main.parent, description, in_project, header.get("disable-model-invocation") is not True)


def load(skill: Skill, file: str, policy: Policy) -> str:
    """The text of one of a skill's files. Its main one is followed by the names of the others."""
    text = _text_of(skill, file, policy)
    if text is not None and file != MAIN:
        return text
    others = ", ".join(islice(_other_files(skill, policy), MAX_LISTED))
    if text is None:
        raise ToolError(f"The skill has no file {file}. Besides {MAIN} it has: {others or 'none'}")
    if not others:
        return text
    where = f" (in {skill.folder.relative_to(policy.root)})" if skill.in_project else ""
    return f"{text}\n\nIts other files{where}: {others}"


def _text_of(skill: Skill, file: str, policy: Policy) -> str | None:
    """None if the skill has no such file."""
    path = skill.folder / file
    if "\0" in file or not _belongs(path, skill, policy):
        return None
    try:
        text = read_guarded(path)
    except ConfigError as error:
        raise ToolError(str(error)) from None
    if text and "\0" in text:
        raise ToolError(f"{file} is not text.")
    return text


def _belongs(path: Path, skill: Skill, policy: Policy) -> bool:
    if skill.in_project:
        return in_bounds(path, policy) and Path(os.path.normpath(path)).is_relative_to(skill.folder)
    real = Path(os.path.realpath(path))
    inside = real.is_relative_to(skill.folder.resolve()) and ".git" not in real.parts
    return path == skill.folder / MAIN or (inside and not policy.is_secret(str(real)))


def _other_files(skill: Skill, policy: Policy) -> Iterator[str]:
    for folder, subfolders, names in os.walk(skill.folder):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        for path in (Path(folder, name) for name in sorted(names) if name != MAIN):
            if _belongs(path, skill, policy):
                yield str(path.relative_to(skill.folder))
