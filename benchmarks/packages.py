"""One-line bugs in real packages: does the first message hold the faulty function, and does sai repair it?

    python benchmarks/packages.py WORK
    python benchmarks/packages.py WORK --sai .venv/bin/sai --base-url http://127.0.0.1:11434/v1 --model qwen3-coder

The bugs in packages.json were drawn at random from operator swaps that make a package's own tests fail.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tarfile
import time
from pathlib import Path

from sai import Agent
from sai.code.outline import definitions
from sai.code.test_files import is_test_path
from sai.core.policy import Policy
from sai.testing import ScriptedModel
from sai.workspace.workspace import Workspace

BUGS = json.loads(Path(__file__).with_suffix(".json").read_text())
REQUEST = "fix the failing test"
PYTEST = [".venv/bin/python", "-B", "-m", "pytest", "-q", "-p", "no:cacheprovider"]


def pristine(work, bug, python):
    """The unpacked source distribution, with a venv of its own that has pytest and survives being copied."""
    package, version = bug["package"], bug["version"]
    folder, downloads = work / f"{package}-{version}", work / "sdists"
    if not (folder / ".venv/ready").exists():
        pip = [sys.executable, "-m", "pip", "-q"]
        download = ["download", "--no-deps", "--no-binary", package, "-d", downloads, f"{package}=={version}"]
        subprocess.run([*pip, *download], check=True)
        with tarfile.open(downloads / f"{folder.name}.tar.gz") as archive:
            archive.extractall(work, filter="data")
        subprocess.run([python, "-m", "venv", "--without-pip", folder / ".venv"], check=True)
        subprocess.run([*pip, "--python", folder / ".venv/bin/python", "install", "pytest"], check=True)
        (next(folder.glob(".venv/lib/*/site-packages")) / "project.pth").write_text("../../../../src\n")
        subprocess.run(PYTEST, cwd=folder, check=True, capture_output=True)
        (folder / ".venv/ready").touch()
    return folder


def broken(original, bug):
    """A copy with the bug in it, and the function that holds the bug."""
    project = original.with_name("project")
    shutil.rmtree(project, ignore_errors=True)
    shutil.copytree(original, project, symlinks=True)
    before, after = (project / bug["file"]).read_text().split(bug["old"])
    (project / bug["file"]).write_text(text := before + bug["new"] + after)
    line = before.count("\n") + 1
    return project, [each for each in definitions(bug["file"], text) if each.start <= line <= each.end][-1]


def locate(project, bug, faulty):
    """Whether a model that is not small gets the faulty function, from its first line to the fault, unasked."""
    model = ScriptedModel("BLOCKED: only the first message matters.")
    start = time.perf_counter()
    with Agent(model, project, allow_edits=True) as agent:
        agent.ask(REQUEST)
    first = model.requests[0]["messages"][-1]["content"]
    heading = (project / bug["file"]).read_text().split("\n")[faulty.line - 1]
    return {
        "shown": heading in first and bug["new"].split("\n")[0] in first,
        "seconds": round(time.perf_counter() - start, 1),
    }


def repair(project, original, args):
    options = ["--base-url", args.base_url, "--model", args.model, "--timeout", args.timeout]
    command = [args.sai.absolute(), "run", REQUEST, "--allow-edits", "--output-format", "json", *options]
    run = subprocess.run(command, cwd=project, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    usage = json.loads(run.stdout)["usage"]
    for path in Workspace(Policy(project)).files():
        if is_test_path(path):
            (project / path).unlink()
    for path in Workspace(Policy(original)).files():
        if is_test_path(path) or path.endswith((".toml", ".cfg")):
            (project / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(original / path, project / path)
    judged = subprocess.run(["timeout", "120", *PYTEST], cwd=project, capture_output=True)
    tokens = {name: usage[name] for name in ("input_tokens", "output_tokens")}
    return {"repaired": judged.returncode == 0, "exit": run.returncode, **tokens}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path, help="a folder for the packages; kept, and used again")
    parser.add_argument("--python", default="python3.11", help="for the packages, some of which fail on a later one")
    parser.add_argument("--count", type=int, help="only the first so many bugs")
    parser.add_argument("--sai", type=Path, help="also let this sai program try each repair")
    parser.add_argument("--base-url")
    parser.add_argument("--model")
    parser.add_argument("--timeout", default="300", help="seconds for each repair")
    args = parser.parse_args()
    if args.sai and not (args.base_url and args.model):
        parser.error("--sai needs --base-url and --model")
    rows = []
    for bug in BUGS[: args.count]:
        original = pristine(args.work.resolve(), bug, args.python)
        project, faulty = broken(original, bug)
        row = {"package": bug["package"], "function": faulty.full_name, **locate(project, bug, faulty)}
        rows.append(row | repair(project, original, args) if args.sai else row)
        print(json.dumps(rows[-1]), flush=True)
    print(f"the first message holds the faulty function for {sum(row['shown'] for row in rows)} of {len(rows)}")
    if args.sai:
        print(
            ", ".join(
                f"{key} {sum(row[key] for row in rows):,}" for key in ("repaired", "input_tokens", "output_tokens")
            )
        )


if __name__ == "__main__":
    main()
