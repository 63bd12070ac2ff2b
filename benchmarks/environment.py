"""Do a project's tests give the same results in the sandbox as outside it, and how much longer do they take?

Start it from the shell in which the tests work. They also run with no sandbox, so use it only on code that you trust.
Results are compared test by test. The time outside is that of the bare command. The time inside is that of sai's whole
check, in a new view each time. Each is the best of N. The first run inside, which starts the sandbox, is given too.
"""

import asyncio
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing
from typing import Annotated

from typer import Argument, Option

from sai.agent.project import Project
from sai.checks.outside import differences, run_outside
from sai.cli.options import AgentOptions, settings_from
from sai.cli.parsing import as_command


async def inside(project, settings):
    """Each suite's run, and the seconds that all of them took."""
    start = time.perf_counter()
    verifier = project.verifier(settings, writable=True)
    runs = await verifier.runs() if verifier else []
    return runs, time.perf_counter() - start


def bare(runs, root):
    """Whether each suite's own command succeeds, and the seconds that all of them took."""
    start = time.perf_counter()
    commands = [(["bash", "-o", "pipefail", "-c", run.suite.command], root / run.suite.folder) for run in runs]
    done = [subprocess.run(line, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True) for line, cwd in commands]
    return [each.returncode == 0 for each in done], time.perf_counter() - start


def main(
    options: AgentOptions,
    project: Annotated[str, Argument(metavar="FOLDER")],
    runs: Annotated[int, Option(metavar="N", min=1, max=20)] = 2,
):
    options.folder = project
    sys.exit(asyncio.run(compare(project, settings_from(options), runs)))


async def compare(folder, settings, rounds):
    times_inside, times_outside = [], []
    with closing(Project(folder, settings)) as project:
        for _ in range(rounds):
            runs, seconds = await inside(project, settings)
            if not runs:
                sys.exit("No check was found; name one with --check.")
            succeeded, bare_seconds = bare(runs, project.root)
            times_inside.append(seconds)
            times_outside.append(bare_seconds)

    found = []
    for run, bare_success in zip(runs, succeeded, strict=True):
        found += differences(run, await run_outside(run, project.policy, settings.check_timeout))
        if run.passed != bare_success:
            found.append(f"`{run.suite}` {'passes' if bare_success else 'fails'} as a bare command, and not inside")
        if run.problem:
            found.append(f"`{run.suite}` shows nothing: {run.problem}")
    statuses = Counter(case.status for run in runs for case in run.cases.values())
    counts = ", ".join(f"{number:,} {status}" for status, number in statuses.most_common())
    here, there = min(times_inside), min(times_outside)
    times = f"{there:.2f} s outside | {here:.2f} s inside | {here / there:.2f} times | first {times_inside[0]:.2f} s"
    print("differs" if found else "same", counts, times, sep=" | ")
    for line in found[:20]:
        print(f"  {line}")
    return 1 if found else 0


if __name__ == "__main__":
    as_command(main, help=__doc__)()
