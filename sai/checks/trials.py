"""Runs of one request's checks on different states of the files, each made once, in a private view."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from sai.approval import Gate
from sai.checks.files import upwards
from sai.checks.run import CheckRun, run_check
from sai.checks.runners.base import Suite
from sai.checks.selection import EVERYTHING, Selection
from sai.core.decoding import decode, encode
from sai.core.errors import ToolError
from sai.sandbox.sandbox import Access, Sandbox
from sai.workspace.changes import Change, between
from sai.workspace.workspace import Workspace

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


class _Trial(NamedTuple):
    run: CheckRun
    limit: float
    dependencies: list[int]


class Trials:
    """`writable` lets a run leave caches and reports in the project."""

    def __init__(self, workspace: Workspace, sandbox: Sandbox, writable: bool) -> None:
        self.workspace = workspace
        self.sandbox = sandbox
        self.writable = writable
        self.gate: Gate | None = None
        """Through it the user is offered what the sandbox has kept from a check."""
        self._trials: dict[Hashable, _Trial] = {}
        self._edited: set[str] = set()

    def known_baseline(self, suite: Suite) -> CheckRun | None:
        """Its run on the files as they were before the request, if that has been made."""
        trial = self._trials.get((suite, _BASELINE, EVERYTHING, False))
        return trial.run if trial else None

    async def baseline(self, suite: Suite, limit: float) -> CheckRun:
        """Its run on the files as they were before the request."""
        return await self.run(suite, limit, Variant(self.workspace.changes()))

    async def run(self, suite: Suite, limit: float, variant: Variant = PLAIN) -> CheckRun:
        """A result is used again for the same files, and a run of all the tests serves for a run of some."""
        self._edited |= {change.path for change in self.workspace.changes()}
        state = self._state(variant)
        key = suite, state, variant.only, variant.is_rerun
        dependencies = self._dependencies(suite)
        for known in filter(None, map(self._trials.get, [key, (suite, state, EVERYTHING, variant.is_rerun)])):
            if known.dependencies == dependencies and not (known.run.timed_out and known.limit < limit):
                return known.run
        run = await self.run_tidily(suite, limit, variant)
        while await self._was_granted_more(run):
            self._trials.clear()
            run = await self.run_tidily(suite, limit, variant)
        self._trials[key] = _Trial(run, limit, self._dependencies(suite))
        return run

    async def run_tidily(self, suite: Suite, limit: float, variant: Variant = PLAIN) -> CheckRun:
        """Any command, in a view that is thrown away. Only a plain run leaves its caches."""
        from sai.workspace.writer import Occasion, needs_a_clone

        workspace = self.workspace
        shown = [*workspace.supposed.values(), *(change.reversed() for change in variant.without)]
        shown += [self._with_text(path, text) for path, text in (variant.texts or {}).items()]
        reports = workspace.reports if self.writable and not (shown or variant.only.is_partial) else None
        occasion = Occasion(self.sandbox.mounts_views, renames=suite.command in workspace.renaming_commands)
        try:
            async with workspace.writer.own_run(workspace.request, occasion, shown, reports) as view:
                access = Access(write=True, view=view)
                run = await run_check(self.sandbox, suite, access, limit, self._edited, variant.only)
        except ToolError as error:
            return CheckRun(suite, problem=str(error))
        if run.passed or not needs_a_clone(view, run.log + run.output):
            return run
        workspace.renaming_commands.add(suite.command)
        return await self.run_tidily(suite, limit, variant)

    async def _was_granted_more(self, run: CheckRun) -> bool:
        gate, policy = self.gate, self.sandbox.policy
        wishes = {each.grant: f"{each.wish}, since {each.cause}" for each in run.obstacles if each.decides}
        return bool(gate and any([await gate.offer(policy, grant, wish) for grant, wish in wishes.items()]))

    def _state(self, variant: Variant) -> Hashable:
        """What the files hold in this variant."""
        undone = frozenset(change.path for change in variant.without)
        if not variant.texts and undone == {change.path for change in self.workspace.changes()}:
            return _BASELINE
        # A run on supposed files leaves no report, so it cannot stand for the final run.
        lacks_reports = bool(self.workspace.supposed and self.workspace.reports)
        return self.workspace.fingerprint(), undone, frozenset((variant.texts or {}).items()), lacks_reports

    def _with_text(self, path: str, text: str) -> Change:
        old, status = self.workspace.read_bytes(path), self.workspace.tree.stat(path)
        return between(path, old, encode(text, decode(old)[1]), status.st_mode & 0o7777 if status else 0o644)

    def _dependencies(self, suite: Suite) -> list[int]:
        """Installing a package changes no tracked file, but may change the outcome."""
        places = [self.workspace.root / folder for folder in upwards(suite.folder)]
        patterns = ("node_modules", "*env/lib/*/site-packages")
        return [found.lstat().st_mtime_ns for place in places for each in patterns for found in place.glob(each)]
