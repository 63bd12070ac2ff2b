"""List the specialists and skills."""

import argparse
from pathlib import Path

from sai.config.settings import project_policy
from sai.core.text import one_line
from sai.intent.router import route
from sai.intent.specialists import load_specialists
from sai.tools.skills import find_skills


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("request", nargs="*", help="print only the specialist that this request would go to")


def run(args: argparse.Namespace) -> int:
    specialists = load_specialists(Path(args.folder))
    if args.request:
        print(route(" ".join(args.request), specialists, None).specialist.name)
        return 0
    rows = [
        (each.name, "read-only" if each.read_only else "edits", f"{each.description} {each.notice}")
        for each in specialists.values()
    ]
    rows += [(name, "skill", skill.description) for name, skill in find_skills(project_policy(args.folder)).items()]
    width = max(len(name) for name, _, _ in rows)
    for name, rights, description in rows:
        print(f"{name:{width}}  {rights:9}  {one_line(description, 300)}")
    return 0
