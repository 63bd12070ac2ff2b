"""What sai needs to know of a test runner."""

import json
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

from sai.checks.cases import Case
from sai.checks.files import Files
from sai.checks.selection import Selection

_NOTHING: Mapping[str, str] = MappingProxyType({})


class Suite(NamedTuple):
    """A command that checks one part of a project, and runs in `folder`."""

    command: str
    folder: str = ""
    runner: Runner | None = None
    """None where the user named the command, which may then start any runner."""
    paths: tuple[str, ...] = ()
    """Globs of the files that it is for, if the user listed them."""
    junit: str = ""
    """A glob of the JUnit files that it writes, if the user named them."""
    members: tuple[str, ...] = ()
    """Globs of the folders of the workspace that it is the root of."""
    fans_out: bool = False
    """It only runs each member's own tests."""
    has_tests: bool = True
    """False for a linter or a build, whose run is not recorded."""

    def can_select(self, only: Selection) -> bool:
        """Whether a run can be expected to leave the other tests out. The user's own command may start any runner."""
        runner = self.runner
        if self.junit or not runner or runner.starts_any:
            return not self.junit
        return bool(("names" in runner.selects_by and only.names) or ("places" in runner.selects_by and only.places))

    def __str__(self) -> str:
        return f"cd {self.folder} && {self.command}" if self.folder else self.command


class Probe(NamedTuple):
    """How to make a runner record its results, whatever script starts it.

    `$SAI_RESULTS` is a private folder. Results go to `$SAI_RESULTS/out/NAME.*`, where NAME is the runner's.
    `$SAI_RESULTS/places` has the full path of each selected file or folder on a line, and is empty for all.
    """

    files: Mapping[str, str] = _NOTHING
    """Texts to put in that folder, or one level below it."""
    wrappers: Mapping[str, str] = _NOTHING
    """For a program on PATH, bash to run in its place. There, `$real` is the program."""
    before: str = ""
    """Bash to run before the check."""
    reports: str = ""
    """For a runner that writes its results in the project, a pattern for their paths, as for `find -path`."""


class Reading(NamedTuple):
    """Where a run took place."""

    files: Files
    root: str
    """The project's path, as the run saw it."""
    folder: str

    def relative(self, path: str) -> str:
        """An absolute path as the project's own, or the suite's folder for one that lies outside."""
        inner = posixpath.relpath(path, self.root) if path else ".."
        if inner.startswith(".."):
            return self.folder
        return "" if inner == "." else inner


class Runner:
    """Subclass it in a module of this package, and set `RUNNER` there to an instance."""

    name = ""
    languages: frozenset[str] = frozenset()
    """The suffixes of the code that it can test. Of the runners for one language, a folder gets the first to fit."""
    rank = 5
    manifests: tuple[str, ...] = ()
    """A folder with one of these files is a part of the project."""
    config = ""
    """A regex of the paths that can decide which tests run. When one changes, no test may go missing."""
    helpers: tuple[str, ...] = ()
    """The names of the other runners that its command may start."""
    starts_any = False
    """Its command may start any other runner."""
    finds_tests = True
    """`detect` gives a suite only where there are tests. If not, a run with none means that the part has none."""
    selects_by: tuple[Literal["names", "places"], ...] = ()
    """The parts of a selection that its probe heeds."""
    always_reports = True
    """Its command leaves results whenever tests run, so a failure without any is a suite that did not load."""

    def detect(self, files: Files, folder: str) -> Suite | None:
        """The suite of this folder, from a few of its files. Nothing is run."""
        raise NotImplementedError

    def is_part(self, files: Files, folder: str) -> bool:
        """Whether `detect` should be asked about this folder. It is always asked about the project's root."""
        return files.has(folder, *self.manifests)

    def is_config(self, path: str) -> bool:
        """Whether `config` matches this path, in any folder."""
        return bool(self.config and re.fullmatch(rf"(?:.*/)?(?:{self.config})", path))

    def steers(self, path: str, old: str, new: str) -> bool:
        """Whether this change to a `config` file could alter a test's outcome. If so, it is judged as a test is."""
        return old != new

    def probe(self, only: Selection) -> Probe:
        """`only` are the tests to run. To run more than those is no fault."""
        return Probe()

    def adapt(self, command: str) -> str:
        """The check's command, changed if need be so that it does not undo the probe."""
        return command

    def read(self, text: str, reading: Reading) -> Iterable[Case]:
        """The tests in one file of results."""
        return ()


def json_lines(text: str) -> Iterator[dict[str, Any]]:
    """The objects among these lines. A run that was stopped may leave half of one."""
    for line in text.split("\n"):
        if line.startswith("{"):
            try:
                yield json.loads(line)
            except ValueError:
                continue


def any_of(names: Sequence[str]) -> str:
    """A regex that matches these texts, in the syntax that JavaScript, Go and CMake share."""
    return "|".join(re.sub(r"[\\^$.*+?()[\]{}|/]", r"\\\g<0>", name) for name in names)
