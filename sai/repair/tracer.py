"""A pytest plugin that rates each line by how peculiar it is to the failing tests.

sai never imports it. It is copied into the sandbox and runs under the project's Python, which may be an old one.
"""

from __future__ import annotations

import json
import math
import os
import re
import sys
import time
from collections import Counter, defaultdict
from types import CodeType, FrameType
from typing import Any

import pytest

NUMBERS_IN_A_ROW = 100
REPORTERS = re.compile(r"/_pytest/(assertion|_code|_io)/|/unittest/util\.py")
"""To describe a failure, these call the program's `__repr__` and the like, which is not to blame."""


def pytest_configure(config: pytest.Config) -> None:
    """Trace in one process, and run on past failures."""
    vars(config.option).update(dist="no", maxfail=0, tbstyle="no", no_cov=True)
    config.pluginmanager.register(Tracer(**json.loads(os.environ["SAI_TRACER"])))


class Tracer:
    """`failing` are ids of tests. Collecting other tests, and running them, may each take `seconds`."""

    def __init__(self, failing: list[str], seconds: float) -> None:
        self.failing = failing
        self.seconds = seconds
        self.deadline = self.passing_until = time.monotonic() + seconds
        self.root = os.getcwd()
        self.test_files: set[str] = set()
        self.suspects: set[CodeType] = set()
        self.failures = 0
        self.in_failed: Counter[tuple[str, int]] = Counter()
        self.in_passed: Counter[tuple[str, int]] = Counter()
        self.ran: set[tuple[str, int]] = set()
        self.failed = self.was_failing = self.reporting = False

    @pytest.hookimpl(tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> pytest.CollectReport | None:
        """Once time is up, collect only the files that hold a failing test."""
        is_late = isinstance(collector, pytest.Module) and time.monotonic() > self.deadline
        if is_late and not any(each.startswith(collector.nodeid) for each in self.failing):
            return pytest.CollectReport(collector.nodeid, "passed", None, [])
        return None

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, session: pytest.Session, items: list[pytest.Item]) -> None:
        """The failing tests go first, then those most like them, which clear the most code."""

        def distance(item: pytest.Item) -> tuple[bool, int]:
            shared = max(len(os.path.commonprefix([item.nodeid, each])) for each in self.failing)  # noqa: RUF071
            return item.nodeid not in self.failing, -shared

        items.sort(key=distance)
        self.session = session
        self.test_files = {str(item.path) for item in items}
        self.deadline = time.monotonic() + self.seconds

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self) -> None:
        """Slow failing tests must leave half of the time to passing ones, or nothing would be cleared."""
        if self.was_failing and self.failures and time.monotonic() > self.deadline - self.seconds / 2:
            pytest.skip()

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        """Start tracing a test."""
        self.ran, self.was_failing = set(), nodeid in self.failing
        self.failed = self.reporting = False
        sys.settrace(self.on_call)

    def on_call(self, frame: FrameType, *_: object) -> Any:
        """Follow the lines of only those of the project's functions that a failing test has entered."""
        path = frame.f_code.co_filename
        if self.reporting:
            return None
        if self.was_failing and REPORTERS.search(path):
            self.reporting = True
            return self.on_reporting
        if self.was_failing and path.startswith(self.root) and not (path in self.test_files or "-packages/" in path):
            self.suspects.add(frame.f_code)
        return self.on_line if frame.f_code in self.suspects else None

    def on_reporting(self, frame: FrameType, event: str, _: object) -> Any:
        """Trace nothing until the function that describes a failure returns."""
        self.reporting = event != "return"
        return self.on_reporting

    def on_line(self, frame: FrameType, *_: object) -> Any:
        """Note that the test ran this line."""
        self.ran.add((frame.f_code.co_filename, frame.f_lineno or 0))
        return self.on_line

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """A test fails if its setup, its call or its teardown does."""
        self.failed |= report.failed

    def pytest_runtest_logfinish(self) -> None:
        """Count the test's lines as those of a failure or of a pass."""
        sys.settrace(None)
        self.failures += self.failed
        (self.in_failed if self.failed else self.in_passed).update(self.ran)
        if self.was_failing:
            self.passing_until = max(self.deadline, time.monotonic() + self.seconds / 2)
        elif time.monotonic() > self.passing_until:
            self.session.shouldstop = "traced enough"

    def pytest_unconfigure(self) -> None:
        """Ochiai's coefficient. The best come last, as the end of long output is kept."""
        lines = defaultdict(list)
        for (path, number), failed in self.in_failed.items():
            heat = failed / math.sqrt(self.failures * (failed + self.in_passed[path, number]))
            lines[f"{heat:.2f} {path}"].append(str(number))
        for label, numbers in sorted(lines.items()):
            for start in range(0, len(numbers), NUMBERS_IN_A_ROW):
                print(f"heat {label}:{','.join(numbers[start : start + NUMBERS_IN_A_ROW])}")
