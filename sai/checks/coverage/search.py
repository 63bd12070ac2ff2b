"""Looking for a test that runs each changed statement, with as few runs as will settle it."""

import posixpath
import re
from collections.abc import Collection, Sequence

from sai.checks.cases import Case
from sai.checks.coverage.copies import maybe_copied, witnesses
from sai.checks.coverage.marked_runs import MarkedRuns
from sai.checks.coverage.marking import MarkedFile, language_of, mark
from sai.checks.files import Files, is_within
from sai.checks.run import CheckRun
from sai.checks.selection import EVERYTHING, Selection
from sai.checks.summary import some
from sai.code.languages import suffix_of
from sai.code.test_files import is_test_path
from sai.core.events import Proof
from sai.core.threads import in_thread
from sai.workspace.changes import Change

BRIEF_SECONDS = 3
"""A suite as brief as this is mostly its runner's start, so it is run whole at once."""
QUICK_SECONDS = 15
"""A suite as quick as this is run whole even if nobody asked for evidence."""
SHARE = 0.15
"""Of a slower suite's time, what its likeliest tests may take."""
_TEST_AFFIX = re.compile(r"^tests?[_-]?|[._-]?(test|spec)s?$")


class Search:
    """`runs` are the verdict's own, and `proof` has the tests that they turned green."""

    def __init__(self, marked_runs: MarkedRuns, runs: Sequence[CheckRun], proof: Proof, limit: float) -> None:
        self.marked_runs = marked_runs
        self.runs = runs
        self.proof = proof
        self.limit = limit
        self.workspace = marked_runs.trials.workspace
        self._files = Files.now(self.workspace)
        self._marked: dict[str, MarkedFile] = {}
        self._next_number = 0

    async def result(self, changes: Sequence[Change], thorough: bool) -> Proof:
        """The proof, with what is found about these changes. `thorough` allows a slow suite to be run whole."""
        if unmarked := await in_thread(self._mark, changes):
            return self._unknown(f"sai cannot parse {some(unmarked)}")
        self.proof = self.proof._replace(statements=len(self._lines(self._wanted)))
        runs = sorted(self.runs, key=self._is_for_another_language)
        for run in runs:
            if self._unseen and run.seconds > BRIEF_SECONDS and any(runner.selects_by for runner in run.runners):
                await self._run_the_likeliest(run, thorough)
        affordable = [run for run in runs if thorough or run.seconds <= QUICK_SECONDS]
        disturbed = []
        for run in affordable:
            marked = await self._run(run, EVERYTHING, self.limit) if self._unseen else None
            if marked and not _went_alike(run, marked):
                disturbed.append(marked)
        if self._unseen and len(affordable) < len(runs):
            unseen = some(self._lines(self._unseen))
            return self._unknown(f"the suite is too slow to search for a test of {unseen}; `sai verify` does so")
        if self._unseen and disturbed:
            return self._unknown(f"with markers in the code, {_difference(disturbed[0])}")
        if self._unseen and (copied := await in_thread(self._maybe_copied)):
            return self._unknown(f"the tests may run a built or installed copy of {some(copied)}")
        return self.proof._replace(unexercised=self._lines(self._unseen))

    def _mark(self, changes: Sequence[Change]) -> list[str]:
        """Returns the files that cannot be marked."""
        for change in changes:
            if (text := change.new_text()) is not None:
                self._add(change.path, change.old_text() or "", text)
        unmarked = [change.path for change in changes if change.path not in self._marked]
        self._marked = {path: file for path, file in self._marked.items() if file.lines}
        for witness in {each for path in self._marked for each in witnesses(self._files, path)} - self._marked.keys():
            if self._is_plain_source(witness):
                text = self.workspace.read_text(witness)
                self._add(witness, text, text)
        return unmarked

    def _add(self, path: str, old: str, new: str) -> None:
        if file := mark(path, old, new, self.marked_runs.folder, self._next_number):
            self._marked[path] = file
            self._next_number = file.numbers.stop

    def _is_plain_source(self, path: str) -> bool:
        if unwritten := self.workspace.supposed.get(path):
            return bool(unwritten.new_text() and language_of(path))
        status = self.workspace.tree.stat(path)
        is_open = not self.workspace.policy.is_secret(path) and not (self.workspace.root / path).is_symlink()
        return bool(status and status.st_nlink == 1 and is_open and language_of(path))

    async def _run_the_likeliest(self, run: CheckRun, thorough: bool) -> None:
        """Those that turned green, then the others in changed test files and in files named after the changed code."""
        cases = [case for case in run.cases.values() if case.status == "passed"]
        green = [case for case in cases if case.id in self.proof.red_to_green]
        nearby = self._nearby(cases)
        # A quick suite is run whole next, so one try is all that it is worth.
        tries = [Selection.of_cases(green), Selection.of(places={case.place for case in nearby})]
        tries = [only for only in tries if only.is_partial and not all(map(only.holds, cases))]
        seconds = self.limit if thorough else max(SHARE * run.seconds, BRIEF_SECONDS)
        for only in tries[: 1 if run.seconds <= QUICK_SECONDS else None]:
            if self._unseen and seconds > 0:
                marked = await self._run(run, only, seconds)
                seconds -= marked.seconds if marked else 0

    def _nearby(self, cases: Collection[Case]) -> list[Case]:
        edited = [change.path for change in self.workspace.changes() if is_test_path(change.path)]
        changed = [path for path, file in self._marked.items() if file.lines]
        subjects = set(map(_subject, changed))
        folders = {posixpath.dirname(path) for path in changed}  # Go's tests are placed by package.
        near = {
            place
            for place in {case.place for case in cases}
            if _subject(place) in subjects or place in folders or any(is_within(path, place) for path in edited)
        }
        return [case for case in cases if case.place in near]

    async def _run(self, run: CheckRun, only: Selection, limit: float) -> CheckRun | None:
        texts = {path: file.text for path, file in self._marked.items()}
        return await self.marked_runs.run(run.suite, only, limit, texts, self._wanted)

    def _maybe_copied(self) -> list[str]:
        marks, unseen = self.marked_runs.marks(), self._unseen
        loaded = {path for path, file in self._marked.items() if not marks.isdisjoint(file.numbers)}
        doubted = [path for path, file in self._marked.items() if not unseen.isdisjoint(file.lines)]
        cases = [case for run in self.runs for case in run.cases.values()]
        return maybe_copied(self._files, self.workspace.files, doubted, loaded, cases)

    def _is_for_another_language(self, run: CheckRun) -> bool:
        return not any(suffix_of(path) in runner.languages for runner in run.runners for path in self._marked)

    @property
    def _wanted(self) -> set[int]:
        return {number for file in self._marked.values() for number in file.lines}

    @property
    def _unseen(self) -> set[int]:
        return self._wanted - self.marked_runs.marks()

    def _lines(self, numbers: Collection[int]) -> tuple[str, ...]:
        files = self._marked.values()
        places = {(file.path, line) for file in files for number, line in file.lines.items() if number in numbers}
        return tuple(f"{path}:{line}" for path, line in sorted(places))

    def _unknown(self, why: str) -> Proof:
        return self.proof._replace(why_unknown=why)


def _went_alike(plain: CheckRun, marked: CheckRun) -> bool:
    """Only then does a missing mark show that the verdict's run missed the statement too. Ids may hold random parts."""
    return not marked.problem and len(marked.failing) <= len(plain.failing) and _passes(marked) >= _passes(plain)


def _passes(run: CheckRun) -> int:
    return sum(case.status == "passed" for case in run.cases.values())


def _difference(marked: CheckRun) -> str:
    if marked.problem:
        return f"the check gave no result: {marked.problem}"
    return "the tests did not all pass as they had"


def _subject(path: str) -> str:
    """`parser`, for `parser.py`, `_parser.py`, `test_parser.py` and `parser.test.ts`."""
    return _TEST_AFFIX.sub("", posixpath.splitext(posixpath.basename(path))[0].lower()).strip("_")
