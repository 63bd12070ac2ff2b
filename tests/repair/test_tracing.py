"""A traced run finds a fault that no name leads to."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from sai import LLM, Agent, Notice
from sai.testing import ScriptedModel
from support.model_server import ModelServer
from support.projects import BROKEN, write_files

SMALL = {"/v1/models": {"data": [{"id": "m", "owned_by": "llamacpp", "meta": {"n_params": 3_000_000_000}}]}}
REPAIR = "fix the failing test"
RULES = "".join(
    f"def rule_{n}(x):\n    if x < 0:\n        return 0\n    return x {'-' if n == 170 else '+'} {n}\n\n\n"
    for n in range(300)
)
DISPATCHED = {
    "src/rules.py": RULES + "def apply(n, x):\n    return globals()[f'rule_{n}'](x)\n",
    "tests/test_it.py": (
        "import pytest\nfrom rules import apply\n\n\n@pytest.mark.parametrize('n', [1, 170, 200])\n"
        "def test_it(n):\n    assert apply(n, 1) == n + 1\n\n\n"
        "def test_negative():\n    assert apply(170, -1) == 0\n"
    ),
}
TRACER = Path(__file__).parents[2] / "sai/repair/tracer.py"
CHECK = f"PYTHONPATH=src {sys.executable} -m pytest"


def traced(events):
    return any(isinstance(event, Notice) and "Tracing" in event.text for event in events)


@pytest.mark.parametrize("options", ["-x", "-p xdist -n 1"])
def test_the_first_message_holds_code_behind_a_dispatch_table(project, options):
    model = ScriptedModel("BLOCKED: no")
    before = sorted(write_files(project, DISPATCHED).rglob("*"))
    events = list(Agent(model, project, allow_edits=True, check=f"{CHECK} {options}").run(REPAIR))
    first = model.requests[0]["messages"][-1]["content"]
    assert ("return x - 170" in first, "heat" in first, traced(events)) == (True, False, True)
    assert (events[-1].stop_reason, sorted(project.rglob("*"))) == ("check_failed", before)


def test_a_small_model_is_asked_about_the_line_that_only_the_failing_test_runs(project):
    write_files(project, DISPATCHED)
    with ModelServer("```python\nreturn x + 170\n```", pages=SMALL) as server:
        result = Agent(LLM("m", server.url), project, allow_edits=True, check=CHECK).ask(REPAIR)
    assert "```\nreturn x - 170\n```" in server.requests[0]["messages"][-1]["content"]
    assert result.check.status == "passed"
    assert (project / "src/rules.py").read_text() == DISPATCHED["src/rules.py"].replace("x - 170", "x + 170")


def test_a_passing_test_is_traced_even_if_the_failing_ones_use_up_the_time(project):
    program = "def connect():\n    return 1\n\n\ndef count():\n    return 2\n"
    tests = "import app\n\n\ndef test_passes():\n    assert app.connect()\n"
    tests += "".join(f"def test_{name}():\n    assert app.connect() == app.count()\n" for name in "ab")
    write_files(project, {"app.py": program, "test_app.py": tests, "tracer.py": TRACER.read_text()})
    options = json.dumps({"failing": ["test_app.py::test_a", "test_app.py::test_b"], "seconds": 0})
    command = [sys.executable, "-m", "pytest", "-p", "tracer"]
    done = subprocess.run(
        command, cwd=project, env=os.environ | {"SAI_TRACER": options}, capture_output=True, text=True
    )
    assert "1 failed, 1 passed, 1 skipped" in done.stdout
    assert re.findall(r"heat (\S+) \S+/app.py:(\S+)", done.stdout) == [("0.71", "2"), ("1.00", "6")]


def test_a_program_that_can_be_shown_whole_is_not_traced(project):
    agent = Agent(ScriptedModel("BLOCKED: no"), write_files(project, BROKEN), allow_edits=True, check=CHECK)
    events = list(agent.run(REPAIR))
    assert (traced(events), "test_add" in events[-1].check.detail) == (False, True)


def test_code_that_only_describes_the_failure_is_not_suspected(project):
    box = "class Box(int):\n    def __repr__(self):\n        return 'a box that holds ' + str(int(self)) + ' of them'\n"
    write_files(project, DISPATCHED | {"src/box.py": box})
    test = project / "tests/test_it.py"
    test.write_text("from box import Box\n" + test.read_text().replace("apply(n, 1) ==", "Box(apply(n, 1)) =="))
    with ModelServer("BLOCKED: no", pages=SMALL) as server:
        Agent(LLM("m", server.url), project, allow_edits=True, check=CHECK).ask(REPAIR)
    assert "```\nreturn x - 170\n```" in server.requests[0]["messages"][-1]["content"]
