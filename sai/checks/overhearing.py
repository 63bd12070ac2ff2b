"""When the model runs a check itself, sai records that run, and need not make it again."""

import re
import shlex
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

from sai.checks.recording import Recording
from sai.checks.run import GRACE_SECONDS, OnOutput, read_run, script_for
from sai.checks.runners.base import Suite
from sai.checks.selection import EVERYTHING
from sai.checks.trials import Trials
from sai.sandbox.sandbox import Access, Outcome

_SHORTENED = re.compile(r"( 2>&1)?( *\| *tail -(n *)?\d+)? *$")
# They change only what is printed, or whether Python saves its bytecode.
_IDLE_OPTION = re.compile(r"-q+|-v+|--quiet|--verbose|--tb=\w+|--no-header|--color=\w+|-B")


def may_be_a_check(command: str, listed: Sequence[Suite]) -> bool:
    """A quick look, which spares every other command the search for the project's checks."""
    return any(is_same_check(command, suite) for suite in listed) if listed else bool(re.search("test|check", command))


def is_same_check(command: str, suite: Suite) -> bool:
    """Whether it runs the same tests in the same way. It may print more or less."""
    try:
        asked, own = _essence(_SHORTENED.sub("", command.strip(), count=1)), _essence(str(suite))
    except ValueError:
        return False
    return asked == own and (not suite.junit or command.strip() == str(suite))


async def overhear(
    trials: Trials, suite: Suite, command: str, access: Access, timeout: float, on_output: OnOutput, output_limit: int
) -> Outcome:
    """Run the model's own command under the suite's probes."""
    sandbox = trials.sandbox
    spoken = suite._replace(command=command.strip().removeprefix(f"cd {suite.folder} && "))
    with closing(Recording(*await sandbox.temporary_folder(), spoken, EVERYTHING)) as recording:
        recording.open()
        script = script_for(recording, timeout + GRACE_SECONDS, trials.edited)
        started, start = time.time_ns(), time.monotonic()
        outcome = await sandbox.run(script, access, timeout, on_output, output_limit)
        run = await read_run(sandbox, recording, outcome, time.monotonic() - start)
    has_more_rights = access.network or access.packages or access.git or access.reach
    is_readable = str(spoken) not in run.cases or spoken == suite
    # sai's own run leaves the reports that the user asked for, and offers what the sandbox kept from it.
    must_run_again = has_more_rights or run.obstacles or trials.workspace.reports
    if is_readable and not (outcome.timed_out or run.problem or must_run_again):
        await trials.note(replace(run, suite=suite), timeout, started)
    return outcome


def _essence(command: str) -> list[str]:
    """Quotes and line ends are kept, since they may change what a word means to the shell."""
    words = shlex.shlex(command)
    words.whitespace, words.whitespace_split, words.commenters = " ", True, ""
    return [word for word in words if not _IDLE_OPTION.fullmatch(word)]
