"""pytest."""

import posixpath
import re
import shlex
from typing import override

from sai.checks.files import Files
from sai.checks.runners.base import Reading, Suite
from sai.checks.runners.python import PythonRunner, tests_in

_SHARED_FILES = ("pyproject.toml", "setup.cfg")
_OWN_SECTION = re.compile(r"\A\[.*\b(?:pytest|pytest11|tox)\b|^[\w.]*pytest\.|^addopts", re.MULTILINE)


class Pytest(PythonRunner):
    """Also runs unittest's cases, where it is installed."""

    name = "pytest"
    rank = 2
    config = (
        r"conftest\.py|noxfile\.py|\.?pytest\.(ini|toml)|tox\.ini|pyproject\.toml|setup\.cfg"
        r"|(site|user)customize\.py|[^/]+\.pth"
    )

    @override
    def detect(self, files: Files, folder: str) -> Suite | None:
        tests = tests_in(files, folder)
        # Even without pytest: that it is missing is the honest answer, where unittest would pass these tests by.
        if not (tests.all and (tests.has_pytest or tests.need_pytest)):
            return None
        is_collected = any(re.fullmatch(r"(test_.*|.+_test)\.py", posixpath.basename(path)) for path in tests.all)
        return tests.suite(self, [shlex.join(["-m", "pytest", *([] if is_collected else tests.all)])])

    @override
    def steers(self, path: str, old: str, new: str) -> bool:
        if posixpath.basename(path) in _SHARED_FILES:
            return _own_sections(old) != _own_sections(new)
        return old != new

    @override
    def id_of(self, place: str, title: str, reading: Reading) -> str:
        return f"{place}::{title}" if title else place or "."


def _own_sections(text: str) -> list[list[str]]:
    sections = re.split(r"^(?=\[)", text, flags=re.MULTILINE)
    return [section.split() for section in sections if _OWN_SECTION.search(section)]


RUNNER = Pytest()
