"""When the model runs a check itself, sai records that run, and need not make it again."""

import time
from contextlib import closing
from dataclasses import replace

from sai.checks.recording import Recording
from sai.checks.run import GRACE_SECONDS, OnOutput, read_run, script_for
from sai.checks.runners.base import Suite
from sai.checks.selection import EVERYTHING
from sai.checks.trials import Trials
from sai.sandbox.sandbox import Access, Outcome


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
    is_readable = str(spoken) not in run.cases or spoken == suite
    # sai's own run leaves the reports that the user asked for, and offers what the sandbox kept from it.
    must_run_again = access.exceeds_a_check or run.obstacles or trials.workspace.reports
    if is_readable and not (outcome.timed_out or run.problem or must_run_again):
        await trials.note(replace(run, suite=suite), timeout, started)
    return outcome
