"""List the specialists and skills."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from sai.cli.options import ProjectOptions, Texts
from sai.config.settings import project_policy
from sai.core.text import one_line
from sai.intent.router import route
from sai.intent.specialists import load_specialists
from sai.tools.skills import find_skills


def run(
    options: ProjectOptions,
    request: Annotated[
        Texts, Argument(metavar="[REQUEST]", help="print only the specialist that it would go to")
    ] = None,
) -> int:
    """Print each specialist and skill, or where the router would send a request."""
    specialists = load_specialists(Path(options.folder))
    if request:
        print(route(" ".join(request), specialists, None).specialist.name)
        return 0
    rows = [
        (each.name, "read-only" if each.read_only else "edits", f"{each.description} {each.notice}")
        for each in specialists.values()
    ]
    rows += [(name, "skill", skill.description) for name, skill in find_skills(project_policy(options.folder)).items()]
    width = max(len(name) for name, _, _ in rows)
    for name, rights, description in rows:
        print(f"{name:{width}}  {rights:9}  {one_line(description, 300)}")
    return 0
