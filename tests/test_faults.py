"""A short run of the benchmark in which a simulated user works beside sai, under kills and full disks."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="the full disk is a tmpfs in a mount namespace")
@pytest.mark.parametrize(("overlay", "first_seed"), [("true", "0"), ("false", "8")])
def test_the_user_loses_nothing(overlay, first_seed):
    command = [sys.executable, Path(__file__).parents[1] / "benchmarks/faults.py", "8", first_seed]
    done = subprocess.run(command, env=os.environ | {"SAI_OVERLAY": overlay}, capture_output=True, text=True)
    assert (done.returncode, "0 of 8 runs failed" in done.stdout) == (0, True), done.stderr
    assert " 0 ~ runs that tested the old code" not in done.stdout
