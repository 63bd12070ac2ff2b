"""Which lines the failing tests run and the passing ones mostly do not, from a short traced run of pytest."""

import json
import re
import shlex
from pathlib import Path

from sai.checks.run import CheckRun
from sai.checks.runners.base import Suite
from sai.checks.selection import Selection
from sai.checks.trials import Trials, Variant

MOST_FAILING = 20
SECONDS = 3
SECONDS_FOR_NAMED = 0.5
"""The user who names a test is waiting for that one, which its neighbours already set apart."""
_SCRIPT = """\
plugins=$(mktemp -d); trap 'rm -rf "$plugins"' EXIT; printf %s {source} > "$plugins/sai_tracer.py"
export SAI_TRACER={options} PYTEST_ADDOPTS="$PYTEST_ADDOPTS --continue-on-collection-errors -p sai_tracer"
export PYTHONPATH="$plugins${{PYTHONPATH:+:}}$PYTHONPATH"
{command}"""


def can_trace(failure: CheckRun) -> bool:
    """Whether pytest named the failing tests."""
    return not failure.problem and any(".py::" in name for name in failure.failing)


async def trace(trials: Trials, failure: CheckRun) -> dict[tuple[str, int], float]:
    """From 0 to 1, for each path and line. Empty if the run fails: it is only a hint, and no part of the verdict."""
    folder = failure.suite.folder
    failing = sorted(name.removeprefix(f"{folder}/") for name in failure.failing if ".py::" in name)
    seconds = SECONDS_FOR_NAMED if failure.only.is_partial else SECONDS
    script = _SCRIPT.format(
        source=shlex.quote(Path(__file__).with_name("tracer.py").read_text()),
        options=shlex.quote(json.dumps({"failing": failing[:: len(failing) // MOST_FAILING + 1], "seconds": seconds})),
        command=re.sub(r"\bPYTHONPATH=", 'PYTHONPATH="$plugins":', failure.suite.command),
    )
    tracing = Suite(script, folder, has_tests=False)
    run = await trials.run_tidily(
        tracing, min(failure.seconds, 2 * SECONDS) + 3 * SECONDS, Variant(only=Selection(tuple(failing)))
    )
    found = re.findall(r"(?m)^heat (\d\.\d+) (.+):([\d,]+)$", run.log)
    return {(path, int(line)): float(heat) for heat, path, lines in found for line in re.findall(r"\d+", lines)}
