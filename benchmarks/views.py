"""What a writing command costs in a large project: python benchmarks/views.py FOLDER [FILES]

FOLDER gets a git repository of FILES small files (100,000) beside 2 GB of ignored data, and keeps it for next time.
A command's time is from the model's reply to its next request, in a new `sai run` with empty state and cache folders.
The scripted model answers at once, so sai gains no time while it thinks. Set SAI_OVERLAY=false to measure clones.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from sai.testing import call
from support.command import sai
from support.model_server import ModelServer
from support.projects import commit_all, write_files

ROUNDS = 5
COMMAND = "echo {0} >> src/0/0/module_0.py"


def make(project, count):
    files = {f"src/{n // 2000}/{n // 20 % 100}/module_{n}.py": f"VALUE = {n}\n" * 20 for n in range(count)}
    commit_all(write_files(project, files | {".gitignore": "data/\n"}))
    write_files(project, {f"data/{n // 100}/{n}.bin": os.urandom(1000) * 200 for n in range(10_000)})


def measure(project):
    """The seconds of the first command and of a later one, and the bytes in the state folder."""
    arrivals = []

    def timed(reply):
        return lambda _: arrivals.append(time.perf_counter()) or reply

    replies = [call("bash", command=COMMAND.format(number)) for number in range(3)]
    with tempfile.TemporaryDirectory(dir=project.parent) as home, ModelServer(*map(timed, [*replies, "ok"])) as server:
        environment = os.environ | {"XDG_STATE_HOME": f"{home}/state", "XDG_CACHE_HOME": f"{home}/cache"}
        options = ["-C", project, "-m", "m", "--base-url", server.url, "--allow-edits", "--no-check"]
        done = sai("run", "append a line", *options, env=environment)
        assert done.returncode == 0 and "module_0.py" in done.stderr, done.stderr
        stored = sum(file.stat().st_size for file in Path(home, "state").rglob("*"))
    return arrivals[1] - arrivals[0], arrivals[3] - arrivals[2], stored


def main(folder, count="100000"):
    project = Path(folder, f"project-{count}").absolute()
    if not project.exists():
        make(project, int(count))
    start = time.perf_counter()
    subprocess.run(["bash", "-c", COMMAND.format("outside")], cwd=project, check=True)
    outside = time.perf_counter() - start
    first, later, stored = map(statistics.median, zip(*(measure(project) for _ in range(ROUNDS)), strict=True))
    print(f"the first writing command adds {first - outside:.3f} s, and a later one {later - outside:.3f} s")
    print(f"the state folder holds {stored / 1e6:.2f} MB")


if __name__ == "__main__":
    main(*sys.argv[1:])
