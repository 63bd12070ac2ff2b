"""A `test` or `check` target in a Makefile."""

import re
from typing import override

from sai.checks.files import Files
from sai.checks.runners.base import Runner, Suite
from sai.code.languages import CODE

MAKEFILES = ("GNUmakefile", "makefile", "Makefile")


class Make(Runner):
    """It has no results of its own. Any runner that its rules start records as usual."""

    name = "make"
    always_reports = False
    languages = CODE
    rank = 9
    starts_any = True
    manifests = MAKEFILES
    config = r"GNUmakefile|[Mm]akefile|[^/]+\.mk"

    @override
    def detect(self, files: Files, folder: str) -> Suite | None:
        targets = " ".join(re.findall(r"^([\w ./-]+)::?(?![:=])", makefile_in(files, folder), re.MULTILINE)).split()
        target = next((each for each in ("test", "check", "tests") if each in targets), None)
        return Suite(f"make {target}", folder, self, members=("**",)) if target else None

    @override
    def steers(self, path: str, old: str, new: str) -> bool:
        return _test_rules(old) != _test_rules(new)


def makefile_in(files: Files, folder: str) -> str:
    """The text of the one that make would read."""
    return next(filter(None, (files.text(folder, name) for name in MAKEFILES)), "")


def _test_rules(text: str) -> list[str]:
    """The rules about tests, and the variables that they use."""
    rules = [rule.strip() for rule in re.split(r"\n(?=\S)", text)]
    steering = [rule for rule in rules if re.search(r"(?i)test|check|SHELL|IGNORE|MAKEFLAGS", rule)]
    variables = set(re.findall(r"\$[({](\w+)", "".join(steering)))
    return steering + [rule for rule in rules if variables.intersection(re.findall(r"^\w+", rule))]


RUNNER = Make()
