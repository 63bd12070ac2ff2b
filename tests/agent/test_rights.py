"""Who may do what, through the whole agent."""

import threading
import time
from pathlib import Path

import pytest

from sai import Agent, Decision
from sai.testing import ScriptedModel, call
from support.projects import commit_all, write_files

EDIT = call("edit", path="a.txt", old="one", new="two")


@pytest.fixture(autouse=True)
def files(project):
    write_files(project, {"a.txt": "one\n", "keep/b.txt": "b\n"})


def test_with_no_rights_an_edit_is_refused_with_the_flag_that_allows_it(project):
    result = Agent(ScriptedModel(EDIT, "could not"), project).ask("change one to two")
    assert (result.stop_reason, result.changed_files) == ("declined", [])
    assert "--allow-edits" in str(result.declined[0])
    assert (project / "a.txt").read_text() == "one\n"


def test_approve_sees_the_diff_on_the_callers_thread(project):
    asked = []

    def approve(request):
        asked.append((request.kind, list(request.paths), "+two" in request.diff, threading.current_thread()))
        return True

    result = Agent(ScriptedModel(EDIT, "done"), project, approve=approve).ask("change one to two")
    assert asked == [("edit", ["a.txt"], True, threading.current_thread())]
    assert (result.stop_reason, result.changed_files, result.check.status) == ("done", ["a.txt"], "unverified")


def test_a_refusal_is_neither_retried_nor_worked_around(project):
    answers = iter([False, True, True])
    model = ScriptedModel(EDIT, EDIT, call("bash", command="sed -i s/one/two/ a.txt"), "gave up")
    result = Agent(model, project, approve=lambda _: next(answers)).ask("change one to two")
    assert (result.stop_reason, list(answers)) == ("declined", [True, True])
    assert (project / "a.txt").read_text() == "one\n"


def test_a_refused_deletion_cannot_be_done_another_way(project):
    sneaky = call("bash", command="python3 -c 'import shutil; shutil.rmtree(\"keep\")'")
    result = Agent(ScriptedModel(call("bash", command="rm -rf keep"), sneaky, "no"), project, allow_edits=True).ask(
        "tidy"
    )
    assert result.stop_reason == "declined"
    assert (project / "keep/b.txt").exists()


def test_feedback_reaches_the_model_and_a_revision_is_asked_about(project):
    answers = iter([Decision(False, feedback="say three"), True])
    model = ScriptedModel(EDIT, call("edit", path="a.txt", old="one", new="three"), "done")
    Agent(model, project, approve=lambda _: next(answers)).ask("change it")
    assert "say three" in model.requests[1]["messages"][-1]["content"]
    assert (project / "a.txt").read_text() == "three\n"


@pytest.mark.parametrize("always", [Decision(True, always=True), "always"])
def test_always_lasts_the_conversation(project, always):
    asked = []
    writes = [reply for name in "xyz" for reply in (call("write", path=name, content=name), "ok")]

    async def approve(request):
        asked.append(request.paths[0])
        return always

    agent = Agent(ScriptedModel(*writes), project, approve=approve)
    agent.ask("add x")
    agent.ask("add y")
    agent.reset()
    agent.ask("add z")
    assert asked == ["x", "z"]


def test_an_approve_that_fails_approves_nothing(project):
    result = Agent(ScriptedModel(EDIT, "ok"), project, approve=lambda _: 1 / 0).ask("change it")
    assert (result.stop_reason, result.changed_files) == ("declined", [])


@pytest.mark.parametrize("specialist", ["researcher", "Reviewer", "planner", "architect"])
def test_read_only_specialists_change_nothing(project, specialist):
    model = ScriptedModel(EDIT, call("bash", command="echo x > f"), "no")
    result = Agent(model, project, allow_edits=True, approve=lambda _: True, agent=specialist).ask("go")
    assert (result.changed_files, len(result.declined)) == ([], 2)
    assert not (project / "f").exists()


def test_a_follow_up_is_not_stranded_and_the_prefix_stays_the_same(project):
    model = ScriptedModel("1. Edit a.txt", EDIT, "done")
    agent = Agent(model, project, allow_edits=True)
    assert agent.ask("plan how to change one to two").agent == "Planner"
    assert agent.ask("now do it").changed_files == ["a.txt"]
    first, last = model.requests[0], model.requests[-1]
    assert (first["tools"], first["messages"]) == (last["tools"], last["messages"][:2])


def test_reviewer_gets_the_working_diff(project):
    write_files(commit_all(project), {"a.txt": "changed\n"})
    model = ScriptedModel("fine")
    assert Agent(model, project).ask("review my changes").agent == "Reviewer"
    assert "+changed" in model.requests[0]["messages"][-1]["content"]


def test_instructions_and_mentions_reach_the_model(project):
    write_files(project, {"AGENTS.md": "Use tabs.", "keep/AGENTS.md": "Never shout.", ".env": "KEY=decoy-marker"})
    model = ScriptedModel(call("read", path="keep/b.txt"), "ok")
    Agent(model, project).ask("what is in @a.txt, or @.env?")
    first, second = (str(request["messages"]) for request in model.requests)
    assert ("Use tabs." in first, "one" in first, "Never shout." in first) == (True, True, False)
    assert "Never shout." in second
    assert "decoy-marker" not in second


def test_undo_takes_back_edits_and_commands_and_the_model_is_told(project):
    model = ScriptedModel(EDIT, call("bash", command="rm keep/b.txt; echo c > c"), "done", "I see")
    agent = Agent(model, project, allow_edits=True)
    assert agent.ask("change things").changed_files == ["a.txt", "c", "keep/b.txt"]
    assert agent.undo()
    assert {path.name: path.read_text() for path in project.rglob("*.*")} == {"a.txt": "one\n", "b.txt": "b\n"}
    assert not (project / "c").exists()
    agent.ask("what now?")
    assert "restored a.txt" in model.requests[-1]["messages"][-1]["content"]


def test_an_idle_agent_holds_no_files_open_and_can_still_undo(project, home):
    def open_files():
        try:
            return [path for path in Path("/dev/fd").iterdir() if path.resolve().is_relative_to(home)]
        except FileNotFoundError:  # One was closed meanwhile.
            return open_files()

    agent = Agent(ScriptedModel(call("bash", command="echo c > c"), "done"), project, allow_edits=True)
    agent.ask("go")
    deadline = time.monotonic() + 20
    while open_files() and time.monotonic() < deadline:
        time.sleep(0.01)
    assert open_files() == []
    assert agent.undo().restored == ["c"]
    agent.close()
    assert open_files() == []


def test_a_mistyped_mention_is_pointed_out(project):
    with Agent(ScriptedModel("ok"), project) as agent:
        said = [str(event) for event in agent.run("what do @a.txt, @nofile.py and @property do?")]
    (warning,) = [line for line in said if "not attached" in line]
    assert "@nofile.py" in warning
