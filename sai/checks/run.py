"""One run of the check, in the sandbox."""

import os
import re
import shlex
import time
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import NamedTuple

from sai.checks.report import Report, parse
from sai.checks.summary import summarize
from sai.core.errors import ToolError
from sai.core.text import one_line
from sai.core.threads import in_thread
from sai.sandbox.sandbox import Access, Sandbox

MAX_LINE = 1000
MAX_EDITED = 300
GRACE_SECONDS = 2.0
NO_TESTS = "it ran no tests"
_CANNOT_RUN = (
    r"\S*python[\d.]*: No module named \S+"
    r"|(?:/bin/|/usr/bin/)?(?:bash|sh|pyenv): (?:(?:line )?\d+: )?\S+: (?:(?:command )?not found|No such file.*)"
    r"|make: \S+: No such file.*|error: (?:no matching package named|failed to (?:download|get)|rustup could not) .*"
    r"|\S*python[\d.]*: can't open file .*|ImportError: Start directory is not importable.*"
    r"|\S+: error while loading shared libraries: .*"
    r"|.*: dial tcp.*|go: .*module lookup disabled.*"
)
_PASSING = r"(?m)^(?:\S+\.py )?[.sx]+ *(?:\[ *\d+%\])?$|\.\.\. ok$| PASSED\b|^ *(?:ok\s|PASS |[✔✓] )"
_FAILING = r"(?m)^(?:\S+\.py )?[.sx]*[FE][.sxFE]* *(?:\[ *\d+%\])?$|\b(?:FAIL|FAILED)\b|\.\.\. ERROR$|^ *not ok "
# The check gets SIGABRT at its limit, so that Python says where it was. The sandbox's own limit comes just after.
_SCRIPT = """\
scratch=${{TMPDIR:-/tmp}}/sai-check-{name}; trap '[ ! -e "$scratch" ] || rm -rf "$scratch"' EXIT; trap 'sleep 0.2' ABRT
ulimit -c 0; {prepare}
export CI=1 NO_COLOR=1 RUST_BACKTRACE=0 PYTHONDONTWRITEBYTECODE=1 PYTHONFAULTHANDLER=1
export PYTEST_ADDOPTS="--tb=short -rfE --continue-on-collection-errors -o cache_dir=$scratch"
abort() {{
    local children=$(cat /proc/$1/task/*/children)
    kill -ABRT $1
    for child in $children; do [ $child = $BASHPID ] || abort $child; done
}}
{{ sleep {seconds}; abort $$; }} >/dev/null 2>&1 &
bash -o pipefail -c {command}"""


class CheckRun(NamedTuple):
    passed: bool
    timed_out: bool
    output: str
    failing: frozenset[str] = frozenset()
    seconds: float = 0.0
    problem: str = ""
    """Why the run shows nothing either way: a timeout, no tests, no runner or no sandbox."""
    report: Report = Report()
    is_slow: bool = False
    """It timed out, but was no hang: tests were still passing near the limit, and none had failed."""

    @property
    def is_broken(self) -> bool:
        """It failed or hung. A run that could not start, or had no tests, is neither this nor `passed`."""
        return (self.timed_out and not self.is_slow) or not (self.passed or self.problem)

    def summary(self, limit: int) -> str:
        """The failure in about `limit` characters, for a model."""
        heading = f"The check gave no result: {self.problem}.\n" if self.problem else ""
        return (heading + summarize(self.output, max(limit - len(heading), 1))).strip()


class _Progress:
    """Tells a slow suite from a hang by the marks that runners print as they go."""

    def __init__(self, late: float, limit: float) -> None:
        self.late, self.limit = late, limit
        self.passed_late = self.failed = False

    async def note(self, latest: str) -> None:
        now = time.monotonic()
        if now < self.limit and "Fatal Python error" not in latest:
            self.failed |= bool(re.search(_FAILING, latest))
            self.passed_late |= now > self.late and bool(re.search(_PASSING, "\n".join(latest.split("\n")[-2:])))


async def run_check(sandbox: Sandbox, command: str, access: Access, timeout: float, edited: Iterable[str]) -> CheckRun:
    script = _SCRIPT.format(
        name=os.urandom(8).hex(),
        prepare=_prepare(command, edited),
        seconds=f"{timeout:.3f}",
        command=shlex.quote(command),
    )
    root = sandbox.policy.root
    start = time.monotonic()
    progress = _Progress(start + timeout / 2, start + timeout)
    try:
        outcome = await sandbox.run(script, access, timeout + GRACE_SECONDS, progress.note)
    except ToolError as error:
        return CheckRun(False, False, "", problem=str(error))
    seconds = time.monotonic() - start
    output = outcome.output.replace(f"file://{root}/", "").replace(f"{root}/", "")
    output = "\n".join(line[:MAX_LINE].rstrip() for line in output.split("\n"))
    report = await in_thread(parse, output)
    timed_out = outcome.timed_out or (outcome.exit_code != 0 and seconds >= timeout)
    # The runner's own count outweighs a status that `|| true` or an exit hook has masked.
    succeeded = outcome.exit_code == 0 and not report.failed
    is_slow = timed_out and progress.passed_late and not (progress.failed or report.failing)
    if outcome.breach:
        problem = f"it was stopped at a limit: {outcome.breach}"
    elif timed_out:
        problem = f"it did not finish in {timeout:g} s" + ("; raise check_timeout" if is_slow else "")
    elif report.ran == 0 and (succeeded or outcome.exit_code == 5):  # 5 is Python runners' status for "no tests"
        problem = NO_TESTS
    elif not (succeeded or report.ran or report.failing) and (why := re.search(f"(?m)^(?:{_CANNOT_RUN})$", output)):
        problem = f"it could not run: {one_line(why[0])}"
    else:
        problem = ""
    return CheckRun(succeeded and not problem, timed_out, output, report.failing, seconds, problem, report, is_slow)


def _prepare(command: str, edited: Iterable[str]) -> str:
    # Python trusts a .pyc whose source has the same size and whole second, as `a - b` and a quick `a + b` do.
    sources = [PurePosixPath(path) for path in edited if path.endswith(".py")][:MAX_EDITED]
    compiled = " ".join(shlex.quote(f"./{path.parent}/__pycache__/{path.stem}") + ".*.pyc" for path in sources)
    steps = [f'for stale in {compiled}; do [ ! -e "$stale" ] || rm -f "$stale" 2>/dev/null; done']
    if re.search(r"python|pytest", command):  # not for all: sanitizers reserve far more memory than they use
        half_of_memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2048
        steps.append(f"ulimit -d {half_of_memory} 2>/dev/null")
    return "; ".join(steps)
