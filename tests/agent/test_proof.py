"""A fix is asked to come with a test that shows it."""

import pytest

from sai import LLM, Agent
from sai.agent.proof import NO_PROOF, PROOF_REQUIRED, TEST_FIRST
from sai.testing import ScriptedModel, call
from support.model_server import ModelServer
from support.projects import write_files
from support.verdicts import cases

REPORT = "add returns the wrong sum, fix it"
FIX = call("edit", path="calc.py", old="a - b", new="a + b")
TEST = call("write", path="test_sum.py", content=cases(sum="self.assertEqual(calc.add(2, 3), 5)"))


@pytest.fixture(autouse=True)
def untested_bug(project, monkeypatch):
    monkeypatch.setenv("SAI_CHECK", "python3 -m unittest")
    tests = cases(zero="self.assertEqual(calc.add(2, 0), 2)")
    write_files(project, {"calc.py": "def add(a, b):\n    return a - b\n", "test_calc.py": tests})


def work(project, *replies, prompt=REPORT, **options):
    """The result, and the last message of each request to the model."""
    model = ScriptedModel(*replies)
    result = Agent(model, project, allow_edits=True, **options).ask(prompt)
    return result, [request["messages"][-1]["content"] for request in model.requests]


def test_a_reported_bug_asks_for_a_test_first_and_a_fix_without_one_goes_back(project):
    result, told = work(project, FIX, "Fixed.", TEST, "Fixed, with a test.")
    assert (TEST_FIRST in told[0], told[2]) == (True, NO_PROOF)
    assert (result.stop_reason, result.answer) == ("done", "Fixed, with a test.")
    assert "test_sum" in result.check.proof.red_to_green[0]


def test_it_goes_back_only_once_and_not_for_a_fix_to_the_docs(project):
    result, _ = work(
        project, FIX, "Fixed.", "None can.", prompt="calc.add(2, 3) gives -1, which is wrong; it should be 5"
    )
    assert (result.stop_reason, result.answer, result.check.proof.red_to_green) == ("done", "None can.", ())
    result, _ = work(project, call("write", path="notes.txt", content="It adds.\n"), "Fixed.")
    assert result.stop_reason == "done"


def test_required_proof_sends_any_change_back_once_before_exit_6(project):
    feature = call("write", path="more.py", content="ONE = 1\n")
    result, told = work(project, feature, "Added.", "Added.", prompt="add a constant", require_proof=True)
    assert (PROOF_REQUIRED in told[0], told[2], result.stop_reason) == (True, NO_PROOF, "unverified")


def test_a_small_model_is_never_asked_for_a_test(project):
    small = {"/v1/models": {"data": [{"id": "m", "owned_by": "llamacpp", "meta": {"n_params": 3_000_000_000}}]}}
    with ModelServer("calc.py\n```python\ndef add(a, b):\n    return a + b\n```", pages=small) as server:
        result = Agent(LLM("m", server.url), project, allow_edits=True).ask("fix add in calc.py")
    assert (result.changed_files, len(server.requests)) == (["calc.py"], 1)
    assert "add a test" not in str(server.requests)
