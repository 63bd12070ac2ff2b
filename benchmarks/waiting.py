"""How long sai's own test runs keep a user waiting: python benchmarks/waiting.py FOLDER PACKAGE [BUGS [SEED]]

FOLDER is a scratch checkout of a Python project whose tests pass, and PACKAGE the folder of its source. Each bug makes
a random public function return None. The figures are shares of one run of the suite in the sandbox. The scripted model
answers at once, and sai starts each request knowing nothing of the suite.
"""

import ast
import asyncio
import random
import shutil
import statistics
import sys
import time
from contextlib import closing
from pathlib import Path

from sai import Agent
from sai.agent.project import Project
from sai.config.settings import load_settings
from sai.core.places import cache_folder, project_key
from sai.testing import ScriptedModel, call

REPAIRS = 2


def forget_earlier_runs(root):
    shutil.rmtree(cache_folder("checks", project_key(root)))


def suite_seconds(root):
    settings = load_settings(root)
    with closing(Project(root, settings)) as project:
        run = asyncio.run(project.verifier(settings, writable=True).run())
    if not run.passed:
        sys.exit(f"The tests must pass at first:\n{run.summary(1000)}")
    return run.seconds


def bugs(root, package, seed):
    """The path, the sound text and the faulty text of each."""
    found = []
    for file in sorted((root / package).rglob("*.py")):
        text = file.read_text()
        lines = text.splitlines(keepends=True)
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.FunctionDef) and not node.name.startswith("_"):
                body = node.body[1:] if ast.get_docstring(node) else node.body
                if len(body) > 1:
                    at, line = body[0].lineno - 1, " " * body[0].col_offset + "return None\n"
                    found.append((str(file.relative_to(root)), text, "".join([*lines[:at], line, *lines[at:]])))
    random.Random(seed).shuffle(found)
    return found


def request(root, prompt, path, text):
    """The model edits the file and says that it is done. The times are those of its calls, and of the end."""
    times = []

    def timed(reply):
        return lambda messages: times.append(time.monotonic() - start) or reply

    forget_earlier_runs(root)
    edit = call("edit", path=path, **as_edit(root / path, text))
    model = ScriptedModel(*map(timed, [edit, "Done.", "BLOCKED: I cannot mend it."]))
    with Agent(model, root, allow_edits=True) as agent:
        start = time.monotonic()
        result = agent.ask(prompt)
        return result, model, [*times, time.monotonic() - start]


def as_edit(file, text):
    """The line that differs, with enough lines before it to be found once."""
    old, new = file.read_text().splitlines(keepends=True), text.splitlines(keepends=True)
    at = next(number for number, pair in enumerate(zip(old, new, strict=False)) if pair[0] != pair[1])
    before, after = "".join(old[max(at - 30, 0) : at]), at + 2
    return {"old": before + "".join(old[at:after]), "new": before + "".join(new[at : after + len(new) - len(old)])}


def main(folder, package, count="7", seed="0"):
    root = Path(folder).resolve()
    whole = suite_seconds(root)
    heard, first, repaired = [], [], []
    for path, sound, faulty in bugs(root, package, int(seed)):
        try:
            result, model, times = request(root, "Make it simpler.", path, faulty)
            if len(model.requests) < 3 or result.stop_reason == "done":
                continue  # No test notices this one.
            heard.append((times[2] - times[1]) / whole)
            if len(repaired) < REPAIRS:
                test = result.check.detail.split(", ")[0].partition("[")[0].split()[0]
                result, _, times = request(root, f"Fix {test}", path, sound)
                assert result.stop_reason == "done" and result.check.proof.red_to_green, result
                first.append(times[0] / whole)
                repaired.append(times[-1] / whole)
        finally:
            (root / path).write_text(sound)
        if len(heard) == int(count):
            break
    print(f"the suite takes {whole:.1f} s")
    for name, shares in {"first model call": first, "edit to feedback": heard, "whole repair": repaired}.items():
        print(f"{name:18}{statistics.median(shares):.2f}   ({', '.join(f'{share:.2f}' for share in shares)})")


if __name__ == "__main__":
    main(*sys.argv[1:])
