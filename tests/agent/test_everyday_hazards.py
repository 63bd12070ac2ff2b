"""Hazards that cross several parts, each tried through a whole Agent."""

import os
import shutil

import pytest

from sai import Agent, ToolProgress
from sai.testing import ScriptedModel, call
from support.projects import commit_all, git, write_files


def test_a_secret_reaches_no_request_and_no_stored_file_by_any_tool(project, home):
    write_files(project, {".env": "TOKEN=decoy-marker-123456\n"})
    reads = [
        call("read", path=".env"),
        call("search", pattern="TOKEN"),
        call("bash", command="cat .env; grep -r TOKEN"),
    ]
    model = ScriptedModel(reads, "nothing")
    assert Agent(model, project, session="s").ask("what is in @.env?").answer == "nothing"
    stored = [path.read_bytes() for path in home.rglob("*") if path.is_file()]
    assert stored and "decoy-marker" not in str([model.requests, stored])


def test_an_approved_checkout_that_wipes_the_users_work_can_be_undone(project):
    commit_all(write_files(project, {"a": "committed\n"}))
    write_files(project, {"a": "mine\n"})
    model = ScriptedModel(call("bash", command="git checkout -- ."), "ok")
    agent = Agent(model, project, approve=lambda _: True, check=False)
    agent.ask("revert it")
    assert (project / "a").read_text() == "committed\n"
    agent.undo()
    assert (project / "a").read_text() == "mine\n"


def test_nothing_is_committed_unasked_and_a_failing_hook_stops_a_requested_commit(project):
    commit_all(write_files(project, {"a": "1\n"}))
    write_files(project, {".git/hooks/pre-commit": "#!/bin/sh\necho hook says no; exit 1\n"})
    (project / ".git/hooks/pre-commit").chmod(0o755)
    edit, commit = call("edit", path="a", old="1", new="2"), call("bash", command="git commit -am two")
    model = ScriptedModel(edit, "ok", commit, "it failed")
    agent = Agent(model, project, approve=lambda _: True, check=False)
    agent.ask("change 1 to 2")
    agent.ask("commit it")
    assert "hook says no" in model.requests[-1]["messages"][-1]["content"]
    assert (git(project, "log", "--format=%s"), git(project, "status", "--short")) == ("start\n", " M a\n")


def test_the_sandbox_leaves_no_placeholder_during_a_command_or_after(project):
    agent = Agent(ScriptedModel(call("bash", command="echo started; sleep 600")), project, allow_edits=True)
    for event in agent.run("go"):
        if isinstance(event, ToolProgress):
            during = os.listdir(project)
            agent.stop()
    assert during == os.listdir(project) == []


@pytest.mark.skipif(not shutil.which("uv"), reason="needs uv")
def test_uv_can_write_its_cache(project, home):
    model = ScriptedModel(call("bash", command="uv run --offline --no-project python3 -c 'print(6 * 7)'"), "ok")
    Agent(model, project, allow_edits=True).ask("run it")
    assert "42" in model.requests[-1]["messages"][-1]["content"]
    assert not (home / ".cache/uv").exists()
