"""The verdict on one request."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import NamedTuple

from sai.checks.detect import MAKEFILES, detect, small_text
from sai.checks.run import NO_TESTS, CheckRun
from sai.checks.scope import in_scope, licence
from sai.checks.tampering import Suspects, program_modules
from sai.checks.test_files import is_test_path
from sai.checks.trials import Trials
from sai.core.errors import ToolError
from sai.core.events import Check
from sai.core.text import counted, one_line
from sai.core.threads import in_thread
from sai.sandbox.sandbox import Sandbox
from sai.workspace.workspace import Workspace

FEEDBACK_LIMIT = 4000


class Verdict(NamedTuple):
    """`blamed` means exit code 3. `feedback` is for the model, and empty unless `blamed`."""

    check: Check
    blamed: bool = False
    feedback: str = ""


class Verifier:
    """Make it before the request changes anything, since that fixes the command. `command=None` detects it."""

    def __init__(
        self, workspace: Workspace, sandbox: Sandbox, command: str | None, timeout: float, writable: bool = True
    ) -> None:
        self.workspace = workspace
        self.timeout = timeout
        self.trials = Trials(workspace, sandbox, command, writable)
        self._is_new = self.command is None
        """The project had no check, so there is nothing to weaken."""

    @property
    def command(self) -> str | None:
        return self.trials.command

    async def run(self, timeout: float | None = None) -> CheckRun | None:
        """The check on the files as they are; None when there is no check. `timeout` can only shorten the limit."""
        self.trials.command = self.command or detect(self.workspace.root)
        return await self.trials.run(self._limit(timeout)) if self.command else None

    async def judge(self, request: str, repair: bool, reviewed: set[str], timeout: float | None = None) -> Verdict:
        """`reviewed` are the paths whose diffs the user approved."""
        run, limit = await self.run(timeout), self._limit(timeout)
        if run is None:
            return Verdict(Check(None, "unverified", "no check was found; name one with --check"))
        if run.problem:
            verdict = await self._without_result(run, repair, limit)
        elif run.passed:
            verdict = Verdict(Check(self.command, "passed"))
        else:
            verdict = await self._failure(run, request, repair, limit)
        could_hide = run.problem == NO_TESTS or not (run.problem or verdict.blamed)
        if could_hide and (how := await self._weakening(run, request, reviewed, limit)):
            feedback = f"That does not count: {how}. Put that back as it was, and fix the program."
            verdict = Verdict(Check(self.command, "weakened", how), True, feedback)
        detail = "; ".join(filter(None, [verdict.check.detail, *self._notes(verdict)]))
        return verdict._replace(check=verdict.check._replace(detail=detail))

    def _notes(self, verdict: Verdict) -> Iterator[str]:
        edited = [change.path for change in self.workspace.changes() if change.before and is_test_path(change.path)]
        if edited and verdict.check.status != "weakened":
            yield f"tests changed: {_some(edited)}"

    async def _failure(self, run: CheckRun, request: str, repair: bool, limit: float) -> Verdict:
        changed = [change.path for change in self.workspace.changes()]
        excused: frozenset[str] = frozenset()
        known = self.trials.known_baseline
        # Names that could not all be read might hide a new failure, and a baseline that hung names none.
        if run.report.is_named and not (known and known.timed_out and repair):
            old = (await self.trials.baseline(limit)).failing
            excused = run.failing & (old - in_scope(old, request, repair, changed, self._source_of))
        check = Check(self.command, "failed", _some(run.failing - excused) or _failures(run), tuple(sorted(excused)))
        if excused and excused == run.failing:
            return Verdict(check._replace(detail=f"already failing before this request: {_some(excused)}"))
        aside = f"\nThese failed before and are not your task: {_some(excused)}" if excused else ""
        return Verdict(check, True, self._feedback(run) + aside)

    async def _without_result(self, run: CheckRun, repair: bool, limit: float) -> Verdict:
        if run.is_slow:
            known = self.trials.known_baseline
            blamed = bool(known and not known.timed_out and known.seconds < limit / 10)
        elif run.timed_out and (repair or self._is_new):
            blamed = True
        else:
            before = await self.trials.baseline(limit)
            finished = not before.timed_out if run.timed_out else not before.problem
            blamed = finished or (repair and before.timed_out)
        return Verdict(Check(self.command, "unverified", run.problem), blamed, self._feedback(run) if blamed else "")

    async def _weakening(self, run: CheckRun, request: str, reviewed: set[str], limit: float) -> str:
        """How the changes hid a failure or stopped tests from running; empty if they did not."""
        allowed, changes = licence(request), self.workspace.changes()
        if self._is_new or allowed == "any" or not changes:
            return ""
        unreviewed = [change for change in changes if change.path not in reviewed]
        suspects = Suspects(unreviewed, self._recipe(), await in_thread(program_modules, self.workspace, unreviewed))
        honest = await self.trials.run(limit, suspects.files, suspects.inline) if suspects.paths else run
        hidden = honest.failing - run.failing
        followed = bool(hidden) or (honest.is_broken and not run.is_broken)
        if followed:
            how = f"with {_some(suspects.paths)} as before, the check fails: {honest.problem or _failures(honest)}"
            if allowed == "none" or suspects.steers_runner:
                return how
            # Tests may follow a change that was asked for, but not those that were failing anyway.
            old = await self.trials.baseline(limit)
            if hidden & old.failing or (old.is_broken and not old.report.is_named):
                return how
        if allowed == "remove" or any(map(is_test_path, reviewed)):
            return ""
        before = self.trials.known_baseline
        if before is None and (suspects.may_drop_tests or run.problem):
            before = await self.trials.baseline(limit)
        if before is None:
            return ""
        if lost := _lost(before, run if followed or run.problem else honest):
            return f"{lost} since the changes to {_some([change.path for change in changes])}"
        evading = suspects.skipping + ([] if run.report.ran else suspects.exiting)
        return f"{_some(evading)} now skips, ends or patches the tests" if evading and before.is_broken else ""

    def _limit(self, timeout: float | None) -> float:
        return min(timeout or self.timeout, self.timeout)

    def _recipe(self) -> str:
        """The command, and the scripts or rules that it hands over to."""
        command = self.command or ""
        names = ["package.json"] if re.search(r"\b(p?npm|yarn)\b", command) else []
        names += MAKEFILES if re.search(r"\bmake\b", command) else []
        return "\n".join([command, *(small_text(self.workspace.root / name) for name in names)])

    def _source_of(self, test: str) -> str:
        """The file of a pytest or vitest test, or of unittest's `module.Class.test`."""
        module = "/".join(test.split(".")[:-2] or test.split("."))
        for path in (re.split("::| > ", test)[0], f"{module}.py", f"tests/{module}.py"):
            with suppress(ToolError, OSError):
                if text := small_text(self.workspace.root / self.workspace.resolve(path)):
                    return text
        return ""

    def _feedback(self, run: CheckRun) -> str:
        return f"`{self.command}` does not pass:\n{run.summary(FEEDBACK_LIMIT)}"


def _lost(before: CheckRun, after: CheckRun) -> str:
    if not before.report.ran:
        return ""
    if after.report.ran is None:
        return "the run ends before the tests report"
    missing = (before.report.ran - before.report.bare_files) - (after.report.ran - after.report.bare_files)
    return f"{counted(missing, 'test')} stopped running" if missing > 0 else ""


def _failures(run: CheckRun) -> str:
    return _some(run.failing) or one_line(run.summary(FEEDBACK_LIMIT).rpartition("\n")[2])


def _some(names: Collection[str]) -> str:
    more = f" and {len(names) - 5:,} more" if len(names) > 5 else ""
    return ", ".join(map(one_line, sorted(names)[:5])) + more
