"""A reader who was only guessed at can hand over to one who edits."""

import pytest

from sai import Agent
from sai.testing import ScriptedModel, call

EDIT = call("write", path="auth.py", content="from hmac import compare_digest\n")


@pytest.mark.parametrize("words", ["Compare passwords in constant time", "Read the config from YAML"])
def test_the_edit_is_made_and_coder_takes_over(project, words):
    model = ScriptedModel(EDIT, "Done.")
    result = Agent(model, project, allow_edits=True).ask(words)
    assert (result.stop_reason, result.changed_files, result.agent) == ("done", ["auth.py"], "Coder")
    assert "Act as the Researcher" in model.requests[0]["messages"][-1]["content"]
    assert "act as the Coder" in model.requests[1]["messages"][-1]["content"]


def test_it_passes_the_gate_like_any_other(project):
    result = Agent(ScriptedModel(EDIT, "No."), project, approve=lambda _: False).ask("Read the config from YAML")
    assert (result.stop_reason, result.changed_files, result.agent) == ("declined", [], "Researcher")


def test_a_reader_beyond_doubt_is_held_to_reading_and_told_when_that_ends(project):
    model = ScriptedModel(EDIT, "It compares.", "Nothing yet.", "NO CHANGE NEEDED")
    agent = Agent(model, project, allow_edits=True)
    assert agent.ask("what does auth.py do?").stop_reason == "declined"
    agent.ask("Read the config from YAML")
    assert "unless the request" in model.requests[2]["messages"][-1]["content"]
