"""The verdict of one suite."""

from collections.abc import Collection

from sai.checks.cases import Case
from sai.checks.experiments import Experiments
from sai.checks.files import is_within
from sai.checks.proof import red_to_green
from sai.checks.run import ENDED_EARLY, NO_TESTS, CheckRun
from sai.checks.summary import some
from sai.checks.verdict import FEEDBACK_LIMIT, SHOWN_LIMIT, Aim, Verdict, undecided
from sai.checks.weakening import examine
from sai.code.languages import suffix_of
from sai.code.test_files import is_test_path
from sai.core.events import Check, Proof
from sai.core.text import one_line
from sai.core.threads import in_thread

_RECALLED = "not run again: it passed a short while ago, and nothing that it reads has changed"


class Judge:
    """`may_change_tests` is the user's word. `is_new` says that the suite did not exist before the request."""

    def __init__(self, experiments: Experiments, aim: Aim, may_change_tests: bool, is_new: bool) -> None:
        self.experiments = experiments
        self.aim = aim
        self.may_change_tests = may_change_tests or is_new
        self.is_new = is_new
        self.command = str(experiments.suite)

    async def verdict(self, wants_proof: bool) -> Verdict:
        """`wants_proof` asks for the tests that went from red to green, however long that takes."""
        now = await self.experiments.now()
        if now.problem:
            verdict = await self._without_result(now)
        elif now.failing:
            verdict = await self._on_failures(now)
        else:
            verdict = Verdict(Check(self.command, "passed"))
        could_hide = now.problem in (NO_TESTS, ENDED_EARLY) or not (now.problem or verdict.blamed)
        if could_hide and self.experiments.changes and not self.may_change_tests:
            verdict = await self._with_weakening(verdict, now)
        if verdict.accepts and not now.problem and self.experiments.changes:
            proof = Proof(tuple(sorted(await red_to_green(self.experiments, wants_proof))))
            verdict = verdict._replace(check=verdict.check._replace(proof=proof))
        return verdict.noting(_RECALLED if now.is_recalled else "")

    async def _without_result(self, now: CheckRun) -> Verdict:
        experiments = self.experiments
        if now.problem == NO_TESTS and not await in_thread(self._has_test_files, now):
            return Verdict(Check(self.command, "unverified", "it builds, but has no tests"))
        if now.is_slow:
            known = experiments.trials.known_baseline(experiments.suite)
            blamed = bool(known and not known.timed_out and known.seconds < experiments.limit / 10)
        elif now.timed_out and (self.aim.repair or self.is_new):
            blamed = True
        elif self.is_new or not experiments.changes:
            blamed = False
        else:
            before = await experiments.before()
            blamed = not before.timed_out if now.timed_out else not before.problem
        if not blamed:
            return undecided(self.command, now.problem)
        check = Check(self.command, "unverified", now.problem, failure=now.summary(SHOWN_LIMIT))
        return Verdict(check, True, self._feedback(now, now.failing))

    def _has_test_files(self, now: CheckRun) -> bool:
        runner, folder = now.suite.runner, now.suite.folder
        if not runner or runner.finds_tests or now.cases:
            return True
        paths = (path for path in self.experiments.workspace.files() if is_within(path, folder))
        return any(suffix_of(path) in runner.languages and is_test_path(path) for path in paths)

    async def _on_failures(self, now: CheckRun) -> Verdict:
        red = [now.cases[test] for test in now.failing]
        if not self.experiments.changes:
            return self._blame(now, now.failing)
        before = await self.experiments.before_of(red)
        failed_before = frozenset() if before.problem else before.failing
        old = [case for case in red if case.id in failed_before]
        new = [case for case in red if case.id not in failed_before]
        flaky = await self.experiments.flaky_among(new)
        targets = self.aim.targets(before.failing.union(self.experiments.trials.seen_red(now.suite)))
        blamed = ({case.id for case in new} - flaky) | (now.failing & targets)
        unexcused = await self._unexcused([case for case in old if case.id not in blamed], now)
        excused = tuple(sorted({case.id for case in old} - blamed - {case.id for case in unexcused}))
        unloaded = {case.id for case in unexcused if case.status == "unloaded"}
        reaching = {case.id for case in unexcused} - unloaded
        if blamed or reaching:
            verdict = self._blame(now, blamed | reaching, excused, reaching)
        elif unloaded:
            why = f"{some(unloaded)} cannot be loaded, before this request or after"
            verdict = undecided(self.command, why, now.summary(SHOWN_LIMIT, unloaded))
        elif excused:
            verdict = Verdict(Check(self.command, "failed", f"already failing before this request: {some(excused)}"))
        else:
            verdict = Verdict(Check(self.command, "passed"))
        verdict = verdict._replace(check=verdict.check._replace(already_failing=excused, flaky=tuple(sorted(flaky))))
        return verdict.noting(f"flaky, passing only when run again: {some(flaky)}" if flaky else "")

    async def _unexcused(self, old: Collection[Case], now: CheckRun) -> list[Case]:
        """An old failure is excused if it cannot reach the change, or if the work turned another test green."""
        has_passes = any(case.status == "passed" for case in now.cases.values())

        def counts(case: Case) -> bool:
            # A command that names no test may be failing for a new reason.
            is_opaque = case.id == self.command or (case.status == "unloaded" and not has_passes)
            return is_opaque or self.experiments.reach.of(case)

        counting = await in_thread(lambda: list(filter(counts, old)))
        if any(case.name for case in counting) and await red_to_green(self.experiments, insist=True):
            return [case for case in counting if not case.name]
        return counting

    def _blame(
        self, now: CheckRun, tests: Collection[str], excused: Collection[str] = (), reaching: Collection[str] = ()
    ) -> Verdict:
        named = [test for test in tests if test != self.command]
        detail = some(named) or one_line(now.summary(FEEDBACK_LIMIT).rpartition("\n")[2])
        feedback = self._feedback(now, tests)
        reaching = [test for test in reaching if test != self.command]
        if reaching:
            detail += " (failing before too, but it can reach the changed code, and no test went from red to green)"
            feedback += (
                f"\nThese failed before too, but can reach your change: {some(reaching)}. "
                "If they are not your task, add a test that fails without your change."
            )
        if excused:
            feedback += f"\nThese failed before and are not your task: {some(excused)}"
        return Verdict(Check(self.command, "failed", detail, failure=now.summary(SHOWN_LIMIT, tests)), True, feedback)

    def _feedback(self, now: CheckRun, tests: Collection[str]) -> str:
        return f"`{self.command}` does not pass:\n{now.summary(FEEDBACK_LIMIT, tests)}"

    async def _with_weakening(self, verdict: Verdict, now: CheckRun) -> Verdict:
        await in_thread(lambda: self.experiments.edits)  # The first use reads and sorts all the changes.
        findings = await examine(self.experiments, now, self.aim)
        if findings.faults:
            paths = self.experiments.unreviewed.paths or [change.path for change in self.experiments.changes]
            how = f"{findings.how}, after the changes to {some(paths)}"
            tests = tuple(sorted(set().union(*findings.faults.values())))
            remedy = "pass --allow-test-changes"
            if self.experiments.trials.gate:  # `sai verify` has none, and shows no diff to approve.
                remedy = f"approve the diff, or {remedy}"
            check = Check(self.command, "weakened", f"{how}; if that is meant, {remedy}", changed_tests=tests)
            advice = (
                "Put that back as it was, and fix the program. Only a passing test may follow a change that was "
                "asked for, and its new form must fail on the old program."
            )
            return Verdict(check, True, f"That does not count: {how}. {advice}")
        tests = tuple(sorted(findings.followed | findings.removed))
        return verdict._replace(check=verdict.check._replace(changed_tests=tests)).noting(
            f"tests that follow the change: {some(findings.followed)}" if findings.followed else "",
            f"tests removed or replaced: {some(findings.removed)}" if findings.removed else "",
        )
