"""Django's `manage.py test`."""

import re
from typing import override

from sai.checks.files import Files
from sai.checks.runners.base import Suite
from sai.checks.runners.python import PythonRunner, tests_in


class Django(PythonRunner):
    """It runs unittest, whose hook records the results."""

    name = "django"
    rank = 1
    config = r"manage\.py|settings(/\w+)?\.py"
    helpers = ("unittest",)

    @override
    def detect(self, files: Files, folder: str) -> Suite | None:
        if not files.has(folder, "manage.py"):
            return None
        tests = tests_in(files, folder)
        return tests.suite(self, ["manage.py test"]) if tests.cases and not tests.need_pytest else None

    @override
    def steers(self, path: str, old: str, new: str) -> bool:
        if path.endswith("manage.py"):
            return old != new
        return re.findall(r"TEST_RUNNER.*", old) != re.findall(r"TEST_RUNNER.*", new)


RUNNER = Django()
