"""The four runs that a verdict can draw on: the old or the new program, under the old or the new tests."""

from collections.abc import Collection
from functools import cached_property

from sai.checks.cases import Case
from sai.checks.edits import Edits, Gone
from sai.checks.files import Files
from sai.checks.nearest import nearest_tests
from sai.checks.reach import Reach
from sai.checks.run import NO_TESTS, CheckRun
from sai.checks.runners.base import Suite
from sai.checks.runners.make import makefile_in
from sai.checks.selection import EVERYTHING, Selection
from sai.checks.standing_alone import stand_alone
from sai.checks.suite_sources import SuiteSources
from sai.checks.tampering import Suspects, program_modules
from sai.checks.trials import Trials, Variant
from sai.workspace.changes import Change


class Experiments:
    """For one suite and the changes as they stand. `reviewed` are the paths whose diffs the user approved."""

    def __init__(self, trials: Trials, suite: Suite, limit: float, reviewed: Collection[str]) -> None:
        self.trials = trials
        self.suite = suite
        self.limit = limit
        self.reviewed = reviewed
        self.workspace = trials.workspace
        self.changes = self.workspace.changes()

    async def now(self) -> CheckRun:
        """The new program under the new tests."""
        return await self.trials.run(self.suite, self.limit)

    async def before(self) -> CheckRun:
        """The old program under the old tests."""
        return await self.trials.baseline(self.suite, self.limit)

    async def before_of(self, red: Collection[Case]) -> CheckRun:
        """The old program under enough of the old tests to tell which of these failures are old."""
        few = await self.trials.baseline(self.suite, self.limit, Selection.of_cases(red))
        if not few.only.is_partial or few.problem not in ("", NO_TESTS):
            return await self.before()
        # Alone, a test may pass or fail for lack of what the others leave behind. Then only a whole run can tell.
        old = [case for case in red if case.id in few.failing]
        if any(not case.fails_like(few.cases[case.id]) for case in old):
            return await self.before()
        new = [case for case in red if case.id not in few.failing]
        return await self.before() if await self.passing_again(new) else few

    async def before_within_scope(self) -> CheckRun:
        """The old program under the old tests. Those that the changes to tests cannot bear on are not run again."""
        run = await self.trials.baseline(self.suite, self.limit, await self._scope())
        return run.completed_by(await self.now())

    async def old_tests(self) -> CheckRun:
        """The same for the new program, with each change to a test taken back that the user has not approved."""
        run = await self.trials.run(self.suite, self.limit, self._under_old_tests._replace(only=await self._scope()))
        return run.completed_by(await self.now())

    async def old_program(self, cases: Collection[Case] = ()) -> CheckRun:
        """The old program under the new tests: all of them, or at least `cases`."""
        program = [change for change in self.changes if change.path not in self.suspects.paths]
        if self.trials.earlier.is_quick(self.suite):
            cases = ()  # The proof will ask for all of them anyway.
        return await self._at_least(cases, Variant(program, self.suspects.new_inline_tests()))

    async def passing_alone(self, cases: Collection[Case]) -> set[str]:
        """Which of these pass on the old program when nothing but their own source is new.

        One new import or test can keep a whole file or package from loading there, whatever the others assert.
        """
        cases = [case for case in cases if (edit := self.edits.of(case)) and edit.new]
        if not cases:
            return set()
        texts = self.edits.transplanted(cases)
        run = await self._at_least(cases, Variant([each for each in self.changes if each.path not in texts], texts))
        return {case.id for case in cases if run.status_of(case) == "passed"}

    async def passing_again(self, cases: Collection[Case], under_old_tests: bool = False) -> set[str]:
        """Which of these failures pass when they are run again, with few or no other tests."""
        cases = [case for case in cases if case.status != "unloaded"]
        if not cases:
            return set()
        again = await self._at_least(cases, self._rerun(under_old_tests))
        return {case.id for case in cases if again.status_of(case) == "passed"}

    async def flaky_among(self, cases: Collection[Case], under_old_tests: bool = False) -> set[str]:
        """Which of these failures pass when nothing has changed."""
        if not await self.passing_again(cases, under_old_tests):
            return set()
        cases = [case for case in cases if case.status != "unloaded"]
        # A test that passes alone may be failing for what another test leaves behind.
        again = await self.trials.run(self.suite, self.limit, self._rerun(under_old_tests))
        return {case.id for case in cases if again.status_of(case) == "passed" or (again.passed and not case.name)}

    @cached_property
    def suspects(self) -> Suspects:
        """All the changes, sorted."""
        return Suspects(self.changes, self._recipe, self._named_like_tests)

    @cached_property
    def unreviewed(self) -> Suspects:
        """Those that nobody has approved."""
        changes = [change for change in self.changes if change.path not in self.reviewed]
        return Suspects(changes, self._recipe, self._named_like_tests) if self.reviewed else self.suspects

    @cached_property
    def edits(self) -> Edits:
        """How the tests' source changed, in the files that nobody has approved."""
        holds_own_tests = (
            each for each in self.changes if each.path.endswith(".rs") and each.path not in self.reviewed
        )
        return Edits([*self.unreviewed.files, *holds_own_tests])

    @cached_property
    def sources(self) -> SuiteSources:
        """The suite's test files as they are now."""
        return SuiteSources(self.workspace, self.suite)

    @cached_property
    def nearest(self) -> Selection | None:
        """The few tests that are likeliest to notice the changes, if there are many others."""
        return nearest_tests(self.changes, self.sources)

    @cached_property
    def gone(self) -> Gone:
        """What the program has lost."""
        tests = {change.path for change in self.suspects.files}
        return Gone([change for change in self.changes if change.path not in tests])

    @cached_property
    def reach(self) -> Reach:
        """A test that is only added beside another is no change that the other could notice."""
        added = {change.path for change in self.suspects.files if _only_adds_tests(change)}
        changed = [change.path for change in self.changes if change.path not in added]
        return Reach(Files.now(self.workspace), self.workspace.files(), changed)

    @property
    def _under_old_tests(self) -> Variant:
        return Variant(self.unreviewed.files, self.unreviewed.old_inline_tests())

    def _rerun(self, under_old_tests: bool) -> Variant:
        return (self._under_old_tests if under_old_tests else Variant())._replace(is_rerun=True)

    async def _scope(self) -> Selection:
        """The files whose tests changed or were red, if the changes can hide nothing in the others."""
        now, suspects = await self.now(), self.suspects
        if now.problem or suspects.may_drop_tests or suspects.inline or not self._tests_stand_alone:
            return EVERYTHING
        red = self.trials.seen_red(self.suite).values()
        return Selection.of(places={*suspects.paths, *(case.place for case in red)})

    @cached_property
    def _tests_stand_alone(self) -> bool:
        return stand_alone(self.suspects.files, self.sources)

    async def _at_least(self, cases: Collection[Case], variant: Variant) -> CheckRun:
        only = Selection.of_cases(cases)
        if only.is_partial:
            run = await self.trials.run(self.suite, self.limit, variant._replace(only=only))
            if not run.problem and all(run.status_of(case) not in (None, "skipped") for case in cases):
                return run
        return await self.trials.run(self.suite, self.limit, variant)

    @cached_property
    def _named_like_tests(self) -> set[str]:
        return program_modules(self.workspace, self.changes)

    @cached_property
    def _recipe(self) -> str:
        """The command, and the scripts or rules that it hands over to."""
        files, (command, folder, *_) = Files.now(self.workspace), self.suite
        words = command.split()
        scripts = files.text(folder, "package.json") if {"npm", "pnpm", "yarn"} & set(words) else ""
        return "\n".join([command, scripts, makefile_in(files, folder) if "make" in words else ""])


def _only_adds_tests(change: Change) -> bool:
    old, new = (set((text or "").split("\n")) for text in (change.old_text(), change.new_text()))
    added = "\n".join(new - old)
    return old <= new and any(mark in added for mark in ("def test", "func Test", "it(", "test(", "@Test", "#[test]"))
