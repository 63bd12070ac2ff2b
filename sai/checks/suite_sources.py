"""The source files of one suite's tests."""

from collections.abc import Iterator
from functools import cached_property

from sai.checks.files import Files, is_within
from sai.checks.runners.base import Suite
from sai.code.languages import CODE, suffix_of
from sai.code.test_files import is_test_path
from sai.workspace.workspace import Workspace


class SuiteSources:
    """They are found by name, so their helpers are among them. Each is read when it is first needed."""

    def __init__(self, workspace: Workspace, suite: Suite) -> None:
        self.workspace = workspace
        self.suite = suite
        self.files = Files.now(workspace)

    @cached_property
    def listing(self) -> list[str]:
        """Every file of the project."""
        return self.workspace.files()

    @cached_property
    def paths(self) -> list[str]:
        """The files of tests."""
        languages = self.suite.runner.languages if self.suite.runner else CODE
        own = (path for path in self.listing if suffix_of(path) in languages and is_within(path, self.suite.folder))
        return [path for path in own if is_test_path(path)]

    def texts(self) -> Iterator[tuple[str, str]]:
        """Each of them with its text."""
        return zip(self.paths, self._texts, strict=True)

    @cached_property
    def _texts(self) -> list[str]:
        return [self.files.text(path) for path in self.paths]
