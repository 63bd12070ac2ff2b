"""unittest, and plain scripts of assertions."""

import posixpath
import shlex
from typing import override

from sai.checks.files import Files, join, upwards
from sai.checks.runners.base import Suite
from sai.checks.runners.python import PythonRunner, tests_in


class Unittest(PythonRunner):
    """For a project without pytest."""

    name = "unittest"
    always_reports = False
    rank = 3

    @override
    def detect(self, files: Files, folder: str) -> Suite | None:
        tests = tests_in(files, folder)
        if tests.need_pytest:
            return None
        commands = [_discovery(files, folder, path) for path in tests.cases if path not in tests.scripts]
        commands += map(shlex.quote, tests.scripts)
        search = ["."] if any("/" in path for path in tests.scripts) else []
        return tests.suite(self, list(dict.fromkeys(commands)), search)


def _discovery(files: Files, folder: str, path: str) -> str:
    """Discovery enters only packages, so it must start again at each folder that lacks an `__init__.py`."""
    above = upwards(posixpath.dirname(path))
    start = next(each for each in above if not each or not files.has(join(folder, each), "__init__.py"))
    options = ["-s", start] if start else []
    if not posixpath.basename(path).startswith("test"):
        options += ["-p", "*_test.py"]
    return shlex.join(["-m", "unittest", *(["discover", *options] if options else [])])


RUNNER = Unittest()
