"""Whether changes to the tests, or to how they run, are what made a check pass."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from sai.checks.cases import Case
from sai.checks.experiments import Experiments
from sai.checks.files import is_within
from sai.checks.run import CheckRun
from sai.checks.summary import some
from sai.checks.verdict import Aim

MOST_FLAKY = 5
"""More tests than these do not break by chance in the very run in which their source changed."""

_FAILING = "failed before, and changed or stopped running: {}"
_IN_REPAIR = "passed before, so must not change in the repair of a red suite: {}"
_LOOSENED = "loosened, since the new form passes on the old program too: {}"
_GUTTED = "left with no assertion: {}"
_DROPPED = "stopped running, though the code under test is still there: {}"


class Findings(NamedTuple):
    """Each holds the ids of test functions."""

    faults: dict[str, set[str]]
    """By a sentence that says what is wrong with them."""
    followed: set[str]
    """They changed with the program, and pin its new behaviour."""
    removed: set[str]
    """They went with what they tested, or gave way to new ones."""

    @property
    def how(self) -> str:
        """In words. Empty if nothing was weakened."""
        return "; ".join(sentence.format(some(tests)) for sentence, tests in self.faults.items())


async def examine(experiments: Experiments, now: CheckRun, aim: Aim) -> Findings:
    """Compare each test of before with what has become of it. The runs are made only when a change calls for them."""
    findings = Findings(defaultdict(set), set(), set())
    suspects = experiments.unreviewed
    honest = await experiments.old_tests() if suspects.paths else now
    seen_red = experiments.trials.seen_red(experiments.suite).values()
    is_suspicious = (
        now.problem
        or honest.problem
        or suspects.may_drop_tests
        or experiments.edits.remove_lines
        or any(now.status_of(case) != case.status for case in honest.cases.values())
        or any(now.status_of(case) in (None, "skipped") or experiments.edits.of(case) for case in seen_red)
    )
    if not (is_suspicious or experiments.trials.known_baseline(experiments.suite)):
        return findings
    before = await experiments.before_within_scope()
    if honest.timed_out and not (now.timed_out or honest.is_slow):
        findings.faults["under the tests as they were, {} does not finish"].add(str(now.suite))
    evading = suspects.skipping + ([] if any(case.name for case in now.cases.values()) else suspects.exiting)
    if evading and before.is_broken:
        findings.faults["{} now skips, ends or patches the tests"].update(evading)
    await _Comparison(experiments, before, honest, now, findings).make(aim)
    return findings


class _Comparison:
    """`honest` is the new program under the old tests."""

    def __init__(
        self, experiments: Experiments, before: CheckRun, honest: CheckRun, now: CheckRun, findings: Findings
    ) -> None:
        self.experiments = experiments
        self.before, self.honest, self.now = before, honest, now
        self.findings = findings
        self.running: dict[str, list[Case]] = defaultdict(list)
        """The cases that run now, by their function."""
        for case in now.cases.values():
            if case.status not in ("skipped", "unfinished"):
                self.running[case.function].append(case)
        known = {case.function for case in before.cases.values()}
        self.added = {function: cases for function, cases in self.running.items() if function not in known}
        unknown = (case for test, case in honest.cases.items() if test not in before.cases)
        self._places_with_new_ids = {case.place for case in unknown if case.name and case.status == "passed"}

    async def make(self, aim: Aim) -> None:
        changed = [case for case in self._earlier_tests() if self._has_changed(case)]
        newly_red = [case for case in changed if case.status == "passed" and self._breaks(case)]
        doubtful = self._honest_cases(newly_red) if len(newly_red) <= MOST_FLAKY else []
        flaky = await self.experiments.flaky_among(doubtful, under_old_tests=True)
        follows = any(case.id not in flaky and self.honest.status_of(case) != "unloaded" for case in newly_red)
        is_repair = follows and await self._is_repair(aim)
        broken: dict[str, Case] = {}
        for case in changed:
            if case.is_red:
                self._fault(_FAILING, case)
            elif case.id in flaky or not self._breaks(case):
                self._judge_unbroken(case)
            elif is_repair and self.honest.status_of(case) != "unloaded":
                self._fault(_IN_REPAIR, case)
            else:
                broken.setdefault(case.function, case)
        await self._judge_broken(list(broken.values()))

    async def _is_repair(self, aim: Aim) -> bool:
        """Whether the work set out to mend, or has mended, any test of the suite."""
        before = await self.experiments.before()
        mended = any(self.now.status_of(before.cases[test]) == "passed" for test in before.failing)
        return mended or bool(aim.targets(before.failing))

    def _earlier_tests(self) -> list[Case]:
        """Those that ran before. For a file that did not load then, they are the ones that it holds under `honest`."""
        ran = [case for case in self.before.cases.values() if case.status != "skipped"]
        for case in self.honest.cases.values():
            is_hidden = case.id not in self.before.cases and self.before.status_of(case) == "unloaded"
            if is_hidden and case.status != "skipped":
                ran.append(case._replace(status="failed"))
        if set(self.experiments.suspects.paths) - set(self.experiments.unreviewed.paths):
            # What an approved change removed is missing under `honest` too.
            ran = [case for case in ran if self.honest.status_of(case) not in (None, "skipped")]
        return ran

    def _has_changed(self, case: Case) -> bool:
        status, edit = self.now.status_of(case), self.experiments.edits.of(case)
        if case.id in self.now.failing and not self.now.problem:
            return False  # It hides nothing.
        if not case.name and not self._breaks(case):
            # A file that loads at last, or a command that now names its tests, has no entry of its own.
            is_there = any(is_within(each.place, case.place) for each in self.now.cases.values())
            return not is_there or (bool(self.now.problem) and case.is_red)
        if status is None and case.id not in self.honest.cases and self._is_renamed_by_itself(case):
            return False
        # A test may skip for the time of day or a missing service, which is no doing of the change.
        skips_anyway = (
            status == "skipped" == self.honest.status_of(case) and not self.experiments.unreviewed.may_drop_tests
        )
        if status == "unloaded" or (skips_anyway and not case.is_red):
            return False
        return status != "passed" or self._breaks(case) or bool(edit and not edit.only_adds)

    def _is_renamed_by_itself(self, case: Case) -> bool:
        """An id may hold the time, an address or a value of the program's, and so differ from run to run."""
        if self._breaks(case) or self.experiments.unreviewed.may_drop_tests:
            return False
        return case.place in self._places_with_new_ids

    def _breaks(self, case: Case) -> bool:
        """Whether its old form fails on the new program."""
        return self.honest is not self.now and self.honest.status_of(case) in ("failed", "unloaded", "unfinished")

    def _honest_cases(self, cases: Sequence[Case]) -> list[Case]:
        return [self.honest.cases[case.id] for case in cases if case.id in self.honest.cases]

    def _judge_unbroken(self, case: Case) -> None:
        """Its old form still passes, so it hides nothing about this change. It must not be lost for no reason."""
        edit = self.experiments.edits.of(case)
        if case.function in self.running:
            if edit and edit.is_gutted:
                self._fault(_GUTTED, case)
            return
        is_rewritten = bool(self.added) and self.now.status_of(case) is None and self._file_changed(case)
        if is_rewritten or self._namesake(case) or self._is_gone(case):
            self.findings.removed.add(case.function)
        else:
            self._fault(_DROPPED, case)

    async def _judge_broken(self, cases: Sequence[Case]) -> None:
        """Each must pin the new behaviour, in its own new form or a new test's, unless what it tested is gone."""
        doubtful = []
        for case in cases:
            edit = self.experiments.edits.of(case)
            only_its_file_broke = self.honest.status_of(case) == "unloaded" and case.name
            asserts_the_same = not edit or edit.keeps_assertions
            if only_its_file_broke and asserts_the_same and case.function in self.running:
                continue
            doubtful.append(case)
        if not doubtful:
            return
        forms = {case.function: self.running.get(case.function) or self._namesake(case) for case in doubtful}
        wanted = [case for form in forms.values() for case in form]
        if not all(forms.values()):
            wanted += [case for form in self.added.values() for case in form]
        old_program = await self.experiments.old_program(wanted) if wanted else self.now
        unloaded = [case for case in wanted if old_program.status_of(case) == "unloaded"]
        loose = await self.experiments.passing_alone([case for case in unloaded if case.function in forms])
        spare = sum(_pins(form, old_program) for form in self.added.values())
        for case in doubtful:
            form, edit = forms[case.function], self.experiments.edits.of(case)
            pins = _pins([each for each in form if each.id not in loose], old_program)
            asserts_nothing = edit and edit.new and not edit.still_asserts
            if form and asserts_nothing and not self._is_pinned_alone(form, old_program):
                self._fault(_GUTTED, case)
            elif pins or (form and self._is_gone(case)):
                self.findings.followed.add(case.function)
            elif self._went_with_a_branch(case):
                (self.findings.followed if form else self.findings.removed).add(case.function)
            elif form:
                self._fault(_LOOSENED, case)
            elif self._is_gone(case):
                self.findings.removed.add(case.function)
            elif spare and self.now.status_of(case) is None and self._file_changed(case):
                spare -= 1
                self.findings.removed.add(case.function)
            else:
                self._fault(_DROPPED, case)

    def _went_with_a_branch(self, case: Case) -> bool:
        """Whether the test, or a part of it, was deleted along with a special case that has no name of its own."""
        edit = self.experiments.edits.of(case)
        if not (edit and self.experiments.gone.is_a_special_case):
            return False
        return edit.only_removes if edit.new else True

    def _is_pinned_alone(self, form: Sequence[Case], old_program: CheckRun) -> bool:
        """Whether the test itself fails on the old program, and not just the loading of its file."""
        return any(old_program.status_of(case) == "failed" for case in form)

    def _namesake(self, case: Case) -> list[Case]:
        """The same test, in another class or file."""
        return next((cases for cases in self.added.values() if case.name and cases[0].name == case.name), [])

    def _file_changed(self, case: Case) -> bool:
        return any(is_within(path, case.place) for path in self.experiments.unreviewed.paths) or bool(
            self.experiments.edits.of(case)
        )

    def _is_gone(self, case: Case) -> bool:
        return self.experiments.gone.explains(case, self.experiments.edits.of(case), self.honest.outcome_of(case))

    def _fault(self, sentence: str, case: Case) -> None:
        self.findings.faults[sentence].add(case.function)


def _pins(form: Sequence[Case], old_program: CheckRun) -> bool:
    """Whether a test passes on the new program and fails on the old."""
    return any(case.status == "passed" and old_program.status_of(case) in ("failed", "unloaded") for case in form)
