"""One run of one check, in the sandbox."""

import os
import re
import shlex
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import PurePosixPath
from typing import NamedTuple

from sai.checks.cases import Case, Status
from sai.checks.files import Files, is_within
from sai.checks.recording import Recording, Results
from sai.checks.runners.base import Runner, Suite
from sai.checks.selection import EVERYTHING, Selection
from sai.checks.summary import failures_in_full, summarize
from sai.core.errors import ToolError
from sai.core.text import one_line
from sai.core.threads import in_thread
from sai.sandbox.obstacles import Obstacle
from sai.sandbox.sandbox import Access, Outcome, Sandbox

OnOutput = Callable[[str], Awaitable[None]]

MAX_LINE = 1000
MAX_EDITED = 300
GRACE_SECONDS = 2.0
NO_TESTS = "it ran no tests"
ENDED_EARLY = "it ended in the middle of a test"
_COLOURS = re.compile(r"\x1b\[[\d;]*m")
_CANNOT_RUN = re.compile(
    r"""^(
        \S*python[\d.]*:\ (No\ module\ named\ \S+ | can't\ open\ file\ .*)
        | ImportError:\ Start\ directory\ is\ not\ importable.*
        | (/bin/|/usr/bin/)?(bash|sh|pyenv):\ ((line\ )?\d+:\ )?\S+:\ ((command\ )?not\ found | No\ such\ file.*)
        | make:\ \S+:\ No\ such\ file.*
        | \S+:\ error\ while\ loading\ shared\ libraries:\ .*
        | error:\ (no\ matching\ package\ named | failed\ to\ (download|get) | rustup\ could\ not)\ .*   # cargo
        | .*:\ dial\ tcp.* | go:\ .*module\ lookup\ disabled.*
        | \[ERROR\]\ .*\ in\ offline\ mode.*                                                             # Maven
    )$""",
    re.VERBOSE | re.MULTILINE,
)
# The check gets SIGABRT at its limit, so that Python says where it was. The sandbox's own limit comes just after.
_SCRIPT = """\
trap 'sleep 0.2' ABRT
ulimit -c 0; {prepare}
export CI=1 RUST_BACKTRACE=0 PYTHONDONTWRITEBYTECODE=1 PYTHONFAULTHANDLER=1
{before}
abort() {{
    local children=$(cat /proc/$1/task/*/children || pgrep -P $1)
    kill -ABRT $1
    for child in $children; do [ $child = $self ] || abort $child; done
}}
{{ sleep {seconds}; self=$(exec sh -c 'echo $PPID'); abort $$; }} >/dev/null 2>&1 &
bash -o pipefail -c {command}
status=$?
{after}
exit $status"""


@dataclass(frozen=True)
class CheckRun:
    """A command that names no tests counts as one test, whose id is the command."""

    suite: Suite
    cases: Mapping[str, Case] = field(default_factory=dict)
    log: str = ""
    """All that it printed."""
    seconds: float = 0.0
    problem: str = ""
    """Why the run shows nothing either way: a timeout, no tests, no runner or no sandbox."""
    timed_out: bool = False
    is_slow: bool = False
    """It timed out, but was no hang: it was still printing near the limit, and no test had failed."""
    runners: frozenset[Runner] = frozenset()
    """Those that it started."""
    obstacles: Sequence[Obstacle] = ()
    """What the sandbox kept from it."""
    only: Selection = EVERYTHING
    """The tests that it was asked for."""
    is_recalled: bool = False
    """It was made for an earlier request, on the same files."""
    exit_code: int = 0

    @property
    def has_skips(self) -> bool:
        """Whether any test was skipped."""
        return any(case.status == "skipped" for case in self.cases.values())

    @cached_property
    def failing(self) -> frozenset[str]:
        """The ids of what is red."""
        return frozenset(test for test, case in self.cases.items() if case.is_red)

    @property
    def passed(self) -> bool:
        """Whether it ran tests, and none failed."""
        return not (self.problem or self.failing)

    @property
    def is_broken(self) -> bool:
        """It failed or hung. A run that could not start, or had no tests, is neither this nor `passed`."""
        return not self.is_slow if self.timed_out else bool(self.failing) and not self.problem

    @cached_property
    def output(self) -> str:
        """Each failure in full, to find the code that it points to."""
        return self.log if self.problem else failures_in_full(self._red(self.failing), self.log)

    def outcome_of(self, case: Case) -> Case | None:
        """How a test of another run fared in this one: its own entry, or that of what kept it from loading."""
        obstacles = (each for each in self._obstacles if is_within(case.place, each.place))
        return self.cases.get(case.id) or next(obstacles, None)

    def status_of(self, case: Case) -> Status | None:
        """The status of that outcome. None if the test was not there."""
        outcome = self.outcome_of(case)
        return outcome.status if outcome else None

    def completed_by(self, other: CheckRun) -> CheckRun:
        """A run of some files, with the other's word on the tests of all the rest."""
        if not self.only.is_partial:
            return self
        rest = {test: case for test, case in other.cases.items() if not self.only.holds_place(case.place)}
        # The command as a whole may fail for running so few, as when it measures coverage.
        own = {test: case for test, case in self.cases.items() if test != str(self.suite)}
        return replace(self, cases=rest | own, problem="" if self.problem == NO_TESTS else self.problem)

    def summary(self, limit: int, tests: Iterable[str] | None = None) -> str:
        """The failures, or those of `tests`, in about `limit` characters."""
        heading = f"The check gave no result: {self.problem}.\n" if self.problem else ""
        heading += "".join(f"Only the user can mend this: {each}.\n" for each in self.obstacles if each.decides)
        tests = self.failing if tests is None else tests
        red = [] if self.problem else self._red(tests)
        return (heading + summarize(red, self.log, max(limit - len(heading), 1))).strip()

    @cached_property
    def _obstacles(self) -> list[Case]:
        names_none = not any(case.name for case in self.cases.values())
        found = (case for case in self._red(self.failing) if case.status == "unloaded" or names_none)
        return [case._replace(status="unloaded") for case in found]

    def _red(self, tests: Iterable[str]) -> list[Case]:
        wanted = set(tests)
        return [case for test, case in self.cases.items() if test in wanted]


class Trial(NamedTuple):
    """A run, and what it was made under. `started` and `ended` are by the clock, in nanoseconds."""

    run: CheckRun
    limit: float
    dependencies: list[int]
    started: int
    ended: int


def combined(runs: Sequence[CheckRun]) -> CheckRun:
    """Several suites' runs as one, which is chiefly that of the first to fail."""
    broken = [run for run in runs if run.is_broken]
    without_result = [run for run in runs if run.problem]
    chief = (broken or without_result or runs)[0]
    if len(runs) == 1 or chief.problem:
        return chief
    cases = {test: case for run in runs if not run.problem for test, case in run.cases.items()}
    obstacles = [each for run in runs for each in run.obstacles]
    return replace(chief, cases=cases, seconds=sum(run.seconds for run in runs), obstacles=obstacles)


async def run_check(
    sandbox: Sandbox,
    suite: Suite,
    access: Access,
    timeout: float,
    edited: Iterable[str],
    only: Selection = EVERYTHING,
    on_output: OnOutput | None = None,
) -> CheckRun:
    """`edited` are the files that may have stale bytecode, and `only` the tests of interest."""
    last_output = 0.0

    async def note(text: str) -> None:
        nonlocal last_output
        if (now := time.monotonic() - start) < timeout:
            last_output = now
        if on_output:
            await on_output(text)

    try:
        with closing(Recording(*await sandbox.temporary_folder(), suite, only)) as recording:
            recording.open()
            script = script_for(recording, timeout, edited)
            start = time.monotonic()
            outcome = await sandbox.run(script, access, timeout + GRACE_SECONDS, note)
            seconds = time.monotonic() - start
            run = await read_run(sandbox, recording, outcome, seconds)
    except (ToolError, OSError) as error:
        return CheckRun(suite, problem=str(error), only=only)
    was_aborted = outcome.exit_code != 0 and seconds >= timeout
    if outcome.breach or not (outcome.timed_out or was_aborted):
        return run
    cases = {test: case for test, case in run.cases.items() if test != str(suite)}
    statuses = {case.status for case in cases.values()}
    is_slow = last_output > timeout / 2 and "failed" not in statuses and statuses != {"unfinished"}
    problem = f"it did not finish in {timeout:g} s" + ("; raise check_timeout" if is_slow else "")
    return replace(run, cases=cases, problem=problem, timed_out=True, is_slow=is_slow)


async def read_run(sandbox: Sandbox, recording: Recording, outcome: Outcome, seconds: float) -> CheckRun:
    """What a command that has ended under this recording shows."""
    suite = recording.suite
    results = await in_thread(recording.read, Files(sandbox.policy.root))

    def tidy(text: str) -> str:
        for root in (results.root, sandbox.policy.root):
            text = text.replace(f"file://{root}/", "").replace(f"{root}/", "")
        return "\n".join(line[:MAX_LINE].rstrip() for line in _COLOURS.sub("", text).split("\n"))

    log = tidy(outcome.output)
    cases = {
        test: case._replace(message=tidy(case.message)) if case.message else case
        for test, case in results.cases.items()
    }
    said = "\n".join([outcome.output, *(case.message for case in results.cases.values() if case.message)])
    skipped = any(case.status == "skipped" for case in cases.values())
    obstacles = await sandbox.obstacles(outcome._replace(output=said), skipped)
    problem = _problem(suite, outcome, results, log)
    if not problem and (whole := _as_one_test(suite, outcome, results, log)):
        cases[whole.id] = whole
    run = CheckRun(suite, cases, log, seconds, problem, runners=results.runners, obstacles=obstacles)
    return replace(run, only=recording.only, exit_code=outcome.exit_code)


def _problem(suite: Suite, outcome: Outcome, results: Results, log: str) -> str:
    if outcome.breach:
        return f"it was stopped at a limit: {outcome.breach}"
    if results.problem:
        return results.problem
    statuses = {case.status for case in results.cases.values()}
    if outcome.exit_code == 0 and "unfinished" in statuses:
        return ENDED_EARLY
    # 5 is the status of Python's runners for "no tests".
    if statuses <= {"skipped"} and outcome.exit_code in (0, 5) and _should_report(suite, results):
        return NO_TESTS
    if outcome.exit_code and not statuses & {"passed", "failed"}:
        if re.search(r"^No (tests|test files) found|^Error: No test files found", log, re.MULTILINE):
            return NO_TESTS
        if why := _CANNOT_RUN.search(log):
            return f"it could not run: {one_line(why[0])}"
    return ""


def _as_one_test(suite: Suite, outcome: Outcome, results: Results, log: str) -> Case | None:
    """Stands for the command, where its tests do not account for how it ended."""
    cases = results.cases.values()
    if not outcome.exit_code:
        return None if cases else Case(str(suite), "passed", suite.folder)
    if any(case.is_red for case in cases):
        return None
    did_not_load = not cases and (_should_report(suite, results) or "ImportError while loading conftest" in log)
    return Case(str(suite), "unloaded" if did_not_load else "failed", suite.folder)


def _should_report(suite: Suite, results: Results) -> bool:
    return bool(results.runners or suite.junit or (suite.runner and suite.runner.always_reports))


def script_for(recording: Recording, timeout: float, edited: Iterable[str]) -> str:
    """Bash that runs the recording's command, and aborts it after `timeout` seconds."""
    # Python trusts a .pyc whose source has the same size and whole second, as `a - b` and a quick `a + b` do.
    sources = [PurePosixPath(path) for path in edited if path.endswith(".py")][:MAX_EDITED]
    compiled = " ".join(shlex.quote(f"./{path.parent}/__pycache__/{path.stem}") + ".*.pyc" for path in sources)
    steps = [f'for stale in {compiled}; do [ ! -e "$stale" ] || rm -f "$stale" 2>/dev/null; done']
    if re.search(r"python|pytest", recording.suite.command):  # not for all: sanitizers reserve far more than they use
        half_of_memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2048
        steps.append(f"ulimit -d {half_of_memory} 2>/dev/null")
    return _SCRIPT.format(
        prepare="; ".join(steps),
        before=recording.before,
        seconds=f"{timeout:.3f}",
        command=shlex.quote(recording.command),
        after=recording.after,
    )
