"""The verdict on one request: which checks it calls for, and what they add up to."""

import re
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import NamedTuple

from sai.approval import Gate
from sai.checks import static
from sai.checks.cases import Case
from sai.checks.coverage.coverage import Coverage
from sai.checks.early import early_failure
from sai.checks.experiments import Experiments
from sai.checks.files import Files, is_within
from sai.checks.hindrance import allowing_for_the_sandbox
from sai.checks.judging import Judge
from sai.checks.linters import linters_for
from sai.checks.named import named_tests
from sai.checks.overhearing import overhear
from sai.checks.parts import Parts, is_member, listed_for
from sai.checks.repeating import repeated
from sai.checks.run import CheckRun, OnOutput, combined
from sai.checks.runners.base import Suite
from sai.checks.spelling import is_same_check, may_be_a_check
from sai.checks.suite_sources import SuiteSources
from sai.checks.summary import some
from sai.checks.trials import Trials, Variant
from sai.checks.verdict import Aim, Verdict, as_one_line, sum_of, undecided
from sai.code.languages import CODE, GO, JAVASCRIPT, JVM, RUST, C, is_code, suffix_of
from sai.code.test_files import is_test_path
from sai.core.events import Check, Emit
from sai.core.threads import in_thread
from sai.sandbox.sandbox import Access, Outcome, Sandbox
from sai.workspace.workspace import Workspace


class Rules(NamedTuple):
    """What the user has said about the verdict."""

    listed: Sequence[Suite] = ()
    """The checks to run, in place of those that sai would detect."""
    timeout: float = 300.0
    allow_test_changes: bool = False
    require_proof: bool = False


class _Plan(NamedTuple):
    suites: dict[Suite, list[str]]
    """Each with the changed code that it is there for."""
    new: Collection[Suite] = ()
    """Those that the request itself brought into being."""
    linters: Sequence[Suite] = ()
    has_checks: bool = True


class Verifier:
    """The checks are those of the project as it was before the request, and any that the request added."""

    def __init__(self, workspace: Workspace, sandbox: Sandbox, rules: Rules, writable: bool = True) -> None:
        self.workspace = workspace
        self.rules = rules
        self.timeout = rules.timeout
        self.trials = Trials(workspace, sandbox, writable)
        self._lacking: frozenset[str] = frozenset()
        self._sent_back: dict[Suite, Sequence[Case]] = {}
        self._planned: tuple[object, _Plan] | None = None

    @property
    def suites(self) -> list[Suite]:
        """The tests that would run now."""
        return list(self._plan().suites)

    @property
    def command(self) -> str | None:
        """The same, as one line that a shell can run."""
        return as_one_line([str(suite) for suite in self.suites])

    def attend(self, gate: Gate | None, emit: Emit) -> None:
        """Tell the user how far each run has come, and offer them what the sandbox has kept from one."""
        self.trials.gate, self.trials.emit = gate, emit

    async def run(self, timeout: float | None = None, like: CheckRun | None = None) -> CheckRun | None:
        """The tests on the files as they are; None when there are none. `timeout` can only shorten the limit.

        If `like` was a run of only some tests, then so is this.
        """
        if like and like.only.is_partial:
            return await self.trials.run(like.suite, self._limit(timeout), Variant(only=like.only))
        runs = await self._runs(self._limit(timeout))
        return combined(runs) if runs else None

    async def first_run(self, aim: Aim, timeout: float) -> CheckRun | None:
        """For a repair: the tests that the request names if they fail, and otherwise all."""
        suites = (await in_thread(self._plan)).suites if aim.mentions else {}
        for suite in suites:
            if self.trials.earlier.is_quick(suite):
                continue
            if only := await in_thread(named_tests, aim.mentions, SuiteSources(self.workspace, suite)):
                run = await self.trials.run(suite, self._limit(timeout), Variant(only=only))
                if run.is_broken and (run.timed_out or aim.targets(run.failing - {str(suite)})):
                    return run
        return await self.run(timeout)

    async def early_verdict(self, aim: Aim) -> Verdict | None:
        """A failure that a few tests already show, for the model to mend. Only `judge` has the last word."""
        if not self.workspace.changes():
            return None
        for suite in (await in_thread(self._plan)).suites:
            await self.trials.recall(suite, self.timeout)
            experiments = Experiments(self.trials, suite, self.timeout, ())
            if failure := await early_failure(experiments, aim, self._sent_back.get(suite, ())):
                self._sent_back[suite] = failure.cases
                return failure.verdict
        return None

    async def run_command(
        self, command: str, access: Access, timeout: float, on_output: OnOutput, output_limit: int
    ) -> Outcome:
        """Run a command of the model's. If it is one of the checks, one run serves both the model and sai."""
        trials = self.trials
        latest, trials.latest = trials.latest, None
        suite = await self._suite_run_by(command) if access.write else None
        if not suite:
            return await trials.sandbox.run(command, access, timeout, on_output, output_limit)
        outcome = None
        if latest and not access.exceeds_a_check:
            outcome = await in_thread(repeated, trials, latest, suite, command, output_limit)
        return outcome or await overhear(trials, suite, command, access, timeout, on_output, output_limit)

    async def runs(self) -> list[CheckRun]:
        """The same, a run for each suite."""
        return await self._runs(self.timeout)

    async def judge(
        self, aim: Aim, reviewed: Collection[str] = (), timeout: float | None = None, wants_evidence: bool = False
    ) -> Verdict:
        """`reviewed` are the paths whose diffs the user approved. `wants_evidence` lets a slow suite run again."""
        limit = self._limit(timeout)
        if self.workspace.changes() or not aim.repair:  # Else the user has just said that an earlier pass is stale.
            for suite in (await in_thread(self._plan)).suites:
                await self.trials.recall(suite, limit)
        runs = await self._runs(limit)
        plan, verdicts = self._plan(), []
        for run in runs:
            experiments = Experiments(self.trials, run.suite, limit, reviewed)
            judge = Judge(experiments, aim, self.rules.allow_test_changes, run.suite in plan.new)
            verdict = await judge.verdict(self.rules.require_proof)
            self._sent_back[run.suite] = [run.cases[test] for test in run.failing] if verdict.blamed else []
            has_a_stake = aim.repair or bool(plan.suites[run.suite])
            verdicts.append(await allowing_for_the_sandbox(verdict, run, self.trials, limit, has_a_stake))
        verdicts += self._on_coverage(plan, runs)
        if not any(verdict.blamed for verdict in verdicts):
            verdicts += await self._without_tests(plan, runs, limit)
        verdict = sum_of(verdicts)
        if verdict.check.status == "passed" and not any(run.cases for run in runs):
            verdict = verdict._replace(check=verdict.check._replace(status="unverified"))
        edited = [each.path for each in self.workspace.changes() if each.before and is_test_path(each.path)]
        if edited and verdict.check.status != "weakened":
            verdict = verdict.noting(f"tests changed: {some(edited)}")
        if verdict.accepts and verdict.check.proof:
            thorough = wants_evidence or self.rules.require_proof
            proof = await self._coverage.added_to(verdict.check.proof, runs, limit, thorough)
            verdict = verdict._replace(check=verdict.check._replace(proof=proof))
        return self._held_to_proof(verdict)

    @cached_property
    def _coverage(self) -> Coverage:
        return Coverage(self.trials)

    async def _suite_run_by(self, command: str) -> Suite | None:
        if not may_be_a_check(command, self.rules.listed):
            return None
        suites = (await in_thread(self._plan)).suites
        return next((each for each in suites if is_same_check(command, each)), None)

    async def _runs(self, limit: float) -> list[CheckRun]:
        runs: list[CheckRun] = []
        for suite in (await in_thread(self._plan)).suites:
            if any(_includes(run, suite) for run in runs):
                continue
            run = await self.trials.run(suite, limit)
            if suite.runner and "No module named pytest" in run.problem and not self._lacking:
                self._lacking = frozenset({"pytest"})
                return await self._runs(limit)
            runs.append(run)
        return runs

    def _on_coverage(self, plan: _Plan, runs: Sequence[CheckRun]) -> list[Verdict]:
        """Says so if no check ran, or none that ran is for the code that changed."""
        if not plan.has_checks:
            return [Verdict(Check(None, "unverified", "no check was found; name one with --check"))]
        code = [change.path for change in self.workspace.changes() if is_code(change.path)]
        covered = {path for run in runs for path in plan.suites[run.suite] if suffix_of(path) in _languages(run)}
        missed = [path for path in code if path not in covered]
        if missed and not covered:
            return [undecided(None, f"no check covers {some(missed)}; name one with --check, or list it in `checks`")]
        if missed or not runs:
            return [Verdict(Check(None, "unverified", f"no check covers {some(missed) or 'these files'}"))]
        return []

    async def _without_tests(self, plan: _Plan, runs: Sequence[CheckRun], limit: float) -> list[Verdict]:
        verdicts = []
        compiled = {each for run in runs if run.passed for runner in run.runners for each in runner.languages}
        compiled &= GO | RUST | JVM
        for linter in plan.linters:
            if verdict := await static.lint(self.trials, linter, limit):
                verdicts.append(verdict)
                if re.search(r"tsc|type", linter.command) and not verdict.check.detail:
                    compiled |= JAVASCRIPT - {".js", ".mjs", ".cjs", ".jsx"}
        return [*verdicts, *filter(None, [await static.parse(self.trials, frozenset(compiled), limit)])]

    def _held_to_proof(self, verdict: Verdict) -> Verdict:
        proof = verdict.check.proof
        is_proved = proof and proof.red_to_green
        if is_proved or not (self.rules.require_proof and verdict.accepts):
            return verdict
        check = verdict.check._replace(status="unverified")
        verdict = Verdict(check, undecided=True, lacks_proof=True)
        return verdict.noting("--require-proof needs a test that fails without the change")

    def _plan(self) -> _Plan:
        state = self.workspace.fingerprint(), self._lacking
        if not self._planned or self._planned[0] != state:
            paths = [change.path for change in self.workspace.changes()]
            self._planned = state, (self._listed(paths) if self.rules.listed else self._detected(paths))
        return self._planned[1]

    def _listed(self, paths: Sequence[str]) -> _Plan:
        listed = self.rules.listed
        suites = [each for each in listed if not paths or listed_for([each], paths) or self._was_red(each)]
        return _Plan({each: [path for path in filter(is_code, paths) if listed_for([each], [path])] for each in suites})

    def _detected(self, paths: Sequence[str]) -> _Plan:
        before, now = Files.before(self.workspace.root, self.workspace.changes()), Files.now(self.workspace)
        before.lacking = now.lacking = self._lacking
        parts = Parts(before, paths)
        if not paths:
            return _Plan({suite: [] for suite in parts.whole()}, has_checks=bool(parts.suites))
        new = parts.add_suites_of(Parts(now, paths))
        affected = parts.affected_by(paths)
        # What a repair set out to mend must end green, wherever the work was done.
        suites = [suite for suite in parts.suites if suite in affected or self._was_red(suite)]
        code = {path: parts.suites_for(path) for path in filter(is_code, paths)}
        served = {each: [path for path in code if each in code[path] or _spans(each, path)] for each in suites}
        return _Plan(served, new, linters_for(now, paths, parts.dependents_of), bool(parts.suites))

    def _was_red(self, suite: Suite) -> bool:
        known = self.trials.known_baseline(suite)
        return bool(self.trials.seen_red(suite) or (known and known.is_broken))

    def _limit(self, timeout: float | None) -> float:
        return min(timeout or self.timeout, self.timeout)


def _spans(suite: Suite, path: str) -> bool:
    return suite.fans_out and is_within(path, suite.folder)


def _includes(run: CheckRun, suite: Suite) -> bool:
    """Whether the run of a workspace's root has already tested this member."""
    is_below = is_member(suite.folder, run.suite) and suite.runner is run.suite.runner
    return is_below and any(is_within(case.place, suite.folder) for case in run.cases.values())


def _languages(run: CheckRun) -> frozenset[str]:
    """What a run can have tested. A command of several steps may have done more than start the runners it did."""
    suite = run.suite
    if suite.runner and not suite.runner.starts_any:
        return suite.runner.languages
    if suite.paths or not run.runners or re.search(r"&&|;|\n|\b(ba)?sh\b|^\./", suite.command):
        return CODE
    return C.union(*(runner.languages for runner in run.runners))
