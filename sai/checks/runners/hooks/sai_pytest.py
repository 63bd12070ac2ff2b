"""A pytest plugin that records each test's outcome. PYTEST_DONT_REWRITE"""

from __future__ import annotations

import os
from typing import Any

import pytest
from sai_record import Record, is_outermost, lies_in, wanted_names, wanted_places  # type: ignore[import-not-found]

MAX_CAPTURED = 1500


def pytest_configure(config: Any) -> None:
    """Start recording, unless this is a pytest that a test has started."""
    if not is_outermost():
        return
    # A run that stops at an old failure would hide a new one.
    vars(config.option).update(maxfail=0, continue_on_collection_errors=True, lf=False)
    if getattr(config.option, "tbstyle", "") in ("auto", "no", "line"):
        config.option.tbstyle = "short"
    recorder = Recorder(str(getattr(config, "rootpath", None) or config.rootdir))
    is_partial = recorder.wanted or recorder.places
    if is_partial and hasattr(config.option, "dist"):  # xdist's workers would not know the selection
        vars(config.option).update(dist="no", tx=[])
    config.pluginmanager.register(recorder)


class Recorder:
    """The hooks that leave out unwanted tests, and write down each outcome."""

    def __init__(self, root: str) -> None:
        self.root = root
        self.wanted = wanted_names()
        self.places = wanted_places()
        self.record = Record("pytest")

    @pytest.hookimpl(tryfirst=True)
    def pytest_make_collect_report(self, collector: Any) -> Any:
        """A file that is not wanted is not even imported. Packages were modules too before pytest 8."""
        from _pytest.reports import CollectReport

        if not self.places or not isinstance(collector, pytest.File) or isinstance(collector, pytest.Package):
            return None
        path = os.path.join(self.root, collector.nodeid)
        return None if lies_in(path, self.places) else CollectReport(collector.nodeid, "passed", None, [])

    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        """Keep only the tests that sai asked for by name."""
        if self.wanted:
            items[:] = [item for item in items if _name(item.nodeid) in self.wanted]

    def pytest_collectreport(self, report: Any) -> None:
        """Record a file that cannot be loaded."""
        if report.failed:
            file = os.path.join(self.root, report.nodeid.partition("::")[0])
            self.record.add("unloaded", file, "", "", report.longreprtext)

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        """Until its outcome follows, a test counts as unfinished. That shows which one hung."""
        self._add("unfinished", nodeid)

    def pytest_runtest_logreport(self, report: Any) -> None:
        """Record a failure in any phase, a skip, or a pass of the test itself."""
        if report.failed:
            captured = [f"{title}:\n{text[-MAX_CAPTURED:]}" for title, text in report.sections]
            self._add("failed", report.nodeid, "\n".join([report.longreprtext, *captured]))
        elif report.skipped:
            self._add("skipped", report.nodeid)
        elif report.passed and report.when == "call":
            self._add("passed", report.nodeid)

    def _add(self, status: str, nodeid: str, message: str = "") -> None:
        file, _, title = nodeid.partition("::")
        self.record.add(status, os.path.join(self.root, file), title, _name(nodeid), message)


def _name(nodeid: str) -> str:
    return nodeid.partition("::")[2].partition("[")[0].rpartition("::")[2]
