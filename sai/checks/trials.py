"""Runs of one request's checks on different states of the files, each made once, in a private view."""

import time
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from sai.approval import Gate
from sai.checks.cases import Case
from sai.checks.earlier import EarlierRuns
from sai.checks.files import upwards
from sai.checks.progress import reporting
from sai.checks.run import CheckRun, Trial, run_check
from sai.checks.runners.base import Suite
from sai.checks.selection import EVERYTHING, Selection
from sai.core.decoding import decode, encode
from sai.core.errors import ToolError
from sai.core.events import Emit, discard
from sai.core.text import one_line
from sai.core.threads import in_thread
from sai.sandbox.sandbox import Access, Sandbox
from sai.workspace.changes import Change, between
from sai.workspace.workspace import Workspace
lazy from sai.workspace.writer import Occasion, needs_a_clone

_BASELINE = "baseline"


class Variant(NamedTuple):
    """How a run differs from a plain one on the files as they are."""

    without: Sequence[Change] = ()
    """Changes to take back."""
    texts: Mapping[str, str] | None = None
    """Other text for these files."""
    only: Selection = EVERYTHING
    """The tests of interest."""
    is_rerun: bool = False
    """The plain run's result must not stand in for it."""


PLAIN = Variant()


class Trials:
    """`writable` lets a run leave caches and reports in the project."""

    def __init__(self, workspace: Workspace, sandbox: Sandbox, writable: bool) -> None:
        self.workspace = workspace
        self.sandbox = sandbox
        self.writable = writable
        self.gate: Gate | None = None
        """Through it the user is offered what the sandbox has kept from a check."""
        self.emit: Emit = discard
        """It hears how far each run has come."""
        self.earlier = EarlierRuns(workspace, sandbox)
        self.latest: Trial | None = None
        """sai's last run of a whole suite on the files as they were then, until the model runs a command."""
        self._trials: dict[Hashable, dict[Selection, Trial]] = defaultdict(dict)
        self._edited: set[str] = set()

    @property
    def edited(self) -> set[str]:
        """The files that the request has changed at any time."""
        self._edited |= {change.path for change in self.workspace.changes()}
        return self._edited

    def known_baseline(self, suite: Suite) -> CheckRun | None:
        """Its whole run on the files as they were before the request, if that has been made."""
        trial = self._trials[suite, _BASELINE, False].get(EVERYTHING)
        return trial.run if trial else None

    def seen_red(self, suite: Suite) -> dict[str, Case]:
        """The tests that any run so far has shown to be red before the request."""
        runs = [trial.run for trial in self._trials[suite, _BASELINE, False].values() if trial.run.is_broken]
        return {test: run.cases[test] for run in runs for test in run.failing}

    def known(self, suite: Suite, limit: float, variant: Variant = PLAIN) -> CheckRun | None:
        """A run already made that can stand for this one: on the same files, and of at least its tests."""
        dependencies = self._dependencies(suite)
        for only, known in self._trials[self._key(suite, variant)].items():
            had_less_time = known.run.timed_out and known.limit < limit
            if only.includes(variant.only) and known.dependencies == dependencies and not had_less_time:
                return known.run
        return None

    async def baseline(self, suite: Suite, limit: float, only: Selection = EVERYTHING) -> CheckRun:
        """Its run on the files as they were before the request."""
        if self.earlier.is_quick(suite):
            only = EVERYTHING  # One run then answers every later question about these files.
        return await self.run(suite, limit, Variant(self.workspace.changes(), only=only))

    async def run(self, suite: Suite, limit: float, variant: Variant = PLAIN) -> CheckRun:
        """A result is used again for the same files."""
        if not suite.can_select(variant.only):
            variant = variant._replace(only=EVERYTHING)
        if known := self.known(suite, limit, variant):
            return known
        started = time.time_ns()
        run = await self.run_tidily(suite, limit, variant)
        while await self._was_granted_more(run):
            self._trials.clear()
            run = await self.run_tidily(suite, limit, variant)
        if not (run.runners or run.problem):  # No runner started that could have left a test out.
            run = replace(run, only=EVERYTHING)
        trial = await self.note(run, limit, started, variant)
        if variant == PLAIN:
            self.latest = trial
        return run

    async def note(self, run: CheckRun, limit: float, started: int, variant: Variant = PLAIN) -> Trial:
        """Keep a run for later use. `started` is by the clock, in nanoseconds."""
        trial = Trial(run, limit, self._dependencies(run.suite), started, time.time_ns())
        self._trials[self._key(run.suite, variant)][run.only] = trial
        is_whole_and_new = not (run.only.is_partial or run.is_recalled or run.problem)
        if run.suite.has_tests and is_whole_and_new:
            is_on_disk = not (variant.without or variant.texts or self.workspace.supposed)
            await in_thread(self.earlier.keep, run, started if is_on_disk else None, trial.dependencies)
        return trial

    async def recall(self, suite: Suite, limit: float) -> None:
        """Take over an earlier request's pass, if nothing has changed since that a test could notice."""
        if self.known(suite, limit) or self.workspace.supposed:
            return
        if run := await in_thread(self.earlier.pass_of, suite, self._dependencies(suite)):
            await self.note(run, limit, 0)

    async def run_tidily(self, suite: Suite, limit: float, variant: Variant = PLAIN) -> CheckRun:
        """Any command, in a view that is thrown away. Only a plain run leaves its caches."""
        workspace = self.workspace
        shown = [*workspace.supposed.values(), *(change.reversed() for change in variant.without)]
        shown += [self._with_text(path, text) for path, text in (variant.texts or {}).items()]
        is_plain = not (shown or variant.only.is_partial)
        reports = workspace.reports if self.writable and is_plain else None
        occasion = Occasion(self.sandbox.mounts_views, renames=suite.command in workspace.renaming_commands)
        try:
            async with (
                workspace.writer.own_run(workspace.request, occasion, shown, reports) as view,
                reporting(self.emit, *self._activity(suite, variant)) as on_output,
            ):
                access = Access(write=True, view=view)
                run = await run_check(self.sandbox, suite, access, limit, self.edited, variant.only, on_output)
        except ToolError as error:
            return CheckRun(suite, problem=str(error), only=variant.only)
        if run.passed or not needs_a_clone(view, run.log + run.output):
            return run
        workspace.renaming_commands.add(suite.command)
        return await self.run_tidily(suite, limit, variant)

    async def _was_granted_more(self, run: CheckRun) -> bool:
        gate, policy = self.gate, self.sandbox.policy
        wishes = {each.grant: f"{each.wish}, since {each.cause}" for each in run.obstacles if each.decides}
        return bool(gate and any([await gate.offer(policy, grant, wish) for grant, wish in wishes.items()]))

    def _activity(self, suite: Suite, variant: Variant) -> tuple[str, float | None]:
        """What the user is told of a run, and how long it may take."""
        files = " with changes taken back" if variant.without else ""
        if variant.only.is_partial:
            return f"Running some of the tests{files}", None
        return f"Running {one_line(str(suite), 60)}{files}", self.earlier.seconds_of(suite)

    def _key(self, suite: Suite, variant: Variant) -> Hashable:
        return suite, self._state(variant), variant.is_rerun

    def _state(self, variant: Variant) -> Hashable:
        """What the files hold in this variant."""
        undone = frozenset(change.path for change in variant.without)
        if not variant.texts and undone == {change.path for change in self.workspace.changes()}:
            return _BASELINE
        # A run on supposed files leaves no report, so it cannot stand for the final run.
        lacks_reports = bool(self.workspace.supposed and self.workspace.reports)
        return self.workspace.fingerprint(), undone, frozenset((variant.texts or {}).items()), lacks_reports

    def _with_text(self, path: str, text: str) -> Change:
        old, mode = self.workspace.read_bytes(path), self.workspace.mode_of(path)
        return between(path, old, encode(text, decode(old)[1]), mode & 0o7777)

    def _dependencies(self, suite: Suite) -> list[int]:
        """Installing a package changes no tracked file, but may change the outcome."""
        places = [self.workspace.root / folder for folder in upwards(suite.folder)]
        patterns = ("node_modules", "*env/lib/*/site-packages")
        return [found.lstat().st_mtime_ns for place in places for each in patterns for found in place.glob(each)]
