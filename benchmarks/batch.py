"""Kill `sai batch` half-way, on SQLite and on PostgreSQL, and count what was lost or repeated. Linux only.

    python benchmarks/batch.py [--tasks 200] [--jobs 8]

Each task makes two requests to a scripted model, writes a file, runs a check in the sandbox and lands a branch.
"""

import argparse
import os
import re
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
sys.path.remove(str(Path(__file__).resolve().parent))  # There, `batch` is this file.

from batch.rig import Model, Run, branches, postgres, task, until, write_tasks

from support.projects import commit_all, write_files


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=200)
    parser.add_argument("--jobs", type=int, default=8)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        home = write_files(Path(folder), {".gitconfig": "[user]\nname = test\nemail = test@example.invalid\n"})
        for name in [name for name in os.environ if name.startswith(("SAI_", "XDG_"))]:
            del os.environ[name]
        os.environ |= {"HOME": folder, "PYTHON_KEYRING_BACKEND": "keyring.backends.fail.Keyring"}
        sound = killed_half_way("SQLite, restarted", home / "sqlite", args.tasks, args.jobs)
        with postgres() as url:
            sound &= killed_half_way("PostgreSQL, two workers", home / "shared", args.tasks, args.jobs, url)
        one, many = (memory(home / f"memory{jobs}", jobs) for jobs in (1, 33))
        print(f"memory (PSS): {one:.0f} MB with 1 running task, {many:.0f} with 33: {(many - one) / 32:.2f} MB a task")
    return 0 if sound else 1


def prepared(folder, count):
    repository = commit_all(write_files(folder / "project", {f"src/m{n}.py": f"x = {n}\n" for n in range(50)}))
    names = [f"t{number}" for number in range(count)]
    return repository, names, write_tasks(folder, *map(task, names))


def killed_half_way(title, folder, count, jobs, database=None):
    repository, names, tasks = prepared(folder, count)
    options = ["--jobs", str(jobs), *(["--database", database] if database else [])]
    began = time.monotonic()
    with Model() as model, ExitStack() as stack:
        workers = [stack.enter_context(Run(model, tasks, *options)) for _ in range(2 if database else 1)]
        until(lambda: model.begun.total() >= count // 2 + jobs, 600)
        workers[0].process.kill()
        finished = set(re.findall(r"\] (\w+): done", workers[0].wait().err))
        last = workers[1] if database else stack.enter_context(Run(model, tasks, *options))
        last.wait(1200)
    seconds = time.monotonic() - began
    landed = branches(repository)
    lost = [name for name in names if last.verdicts.get(name) != "done" or name not in landed]
    again = {name for name in names if model.begun[name] > 1}
    print(
        f"{title}: {count * 60 / seconds:.0f} tasks a minute; killed with {len(finished)} finished;"
        f" {len(lost)} lost, {len(again & finished)} finished ones repeated, {len(again - finished)} begun again"
    )
    return not lost and not again & finished and len(again) <= jobs


def memory(folder, jobs):
    """Megabytes for the worker and its children, while `jobs` tasks wait for the model."""
    with Model(limit=0) as model, Run(model, prepared(folder, jobs)[2], "--jobs", str(jobs)) as run:
        until(lambda: len(model.held) == jobs)
        time.sleep(1)
        kilobytes = proportional_size(run.process.pid)
        model.gate.set()
        run.wait()
    return kilobytes / 1024


def proportional_size(pid):
    with suppress(OSError):
        children = " ".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children")).split()
        own = re.search(r"(?m)^Pss: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())
        return int(own[1]) + sum(map(proportional_size, children))
    return 0


if __name__ == "__main__":
    sys.exit(main())
