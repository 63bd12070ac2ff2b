"""A short run of the benchmark in which a simulated user works beside sai, under kills and full disks."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="the full disk is a tmpfs in a mount namespace")
# Eight seeds in a row meet every harm. Those for clones meet a kill, a full disk and the library.
@pytest.mark.parametrize(("overlay", "runs", "first_seed"), [("true", "8", "0"), ("false", "3", "12")])
def test_the_user_loses_nothing(overlay, runs, first_seed):
    command = [sys.executable, Path(__file__).parents[1] / "benchmarks/faults.py", runs, first_seed]
    done = subprocess.run(command, env=os.environ | {"SAI_OVERLAY": overlay}, capture_output=True, text=True)
    assert (done.returncode, f"0 of {runs} runs failed" in done.stdout) == (0, True), done.stderr
    assert " 0 ~ runs that tested the old code" not in done.stdout
