import asyncio
import json
import subprocess

import pytest

from sai import Agent, Decision, Step
from sai.core.errors import ModelError
from sai.llm.backend import ModelInfo
from sai.testing import ScriptedModel, call
from sai.workflows.graph import PlanShape
from sai.workflows.plan import Plan
from support.command import SAI, sai
from support.model_server import ModelServer, Stall
from support.projects import BROKEN, write_files

pytestmark = pytest.mark.usefixtures("plain_python")
FIX = call("edit", path="calc.py", old="a - b", new="a + b")
BREAK = call("edit", path="calc.py", old="a + b", new="a - b")
NOTE = call("write", path="NOTES.md", content="It adds.\n")
WORKING = BROKEN | {"calc.py": "def add(a, b):\n    return a + b\n"}


def plan(*steps):
    """Each step is a specialist, a task, and the ids that it needs."""
    listed = [
        {"id": at, "specialist": who, "task": task, "needs": needs} for at, (who, task, *needs) in enumerate(steps, 1)
    ]
    return json.dumps({"steps": listed})


def reflection(choice):
    return json.dumps({"cause": "the file is elsewhere", "next": choice})


def sent(model, number):
    return str(model.requests[number]["messages"])


TWO = plan(("coder", "Change the operator in calc.py"), ("writer", "Write NOTES.md", 1))


def test_a_plan_is_one_request_whose_facts_pass_on_and_reach_the_conversation(project):
    model = ScriptedModel(call("read", path="calc.py"), TWO, FIX, "It uses plus now.", NOTE, "Noted.", "yes")
    agent = Agent(model, write_files(project, BROKEN), allow_edits=True)
    *events, result = Plan(agent).run("correct and document add")
    assert [(each.name, each.status) for each in events if isinstance(each, Step)] == [
        *(("1", "pending"), ("2", "pending")),
        *(("1", "running"), ("1", "done"), ("2", "running"), ("2", "done")),
    ]
    assert (result.stop_reason, result.check.status, result.changed_files) == (
        "done",
        "passed",
        ["NOTES.md", "calc.py"],
    )
    assert "It uses plus now." in sent(model, 4)
    assert sorted(agent.undo().restored) == ["NOTES.md", "calc.py"]
    agent.ask("is it documented?")
    assert "correct and document add" in sent(model, 6)
    assert "Noted." in sent(model, 6)


def test_a_step_that_only_claims_its_change_is_not_finished(project):
    steps = plan(("coder", "Run the tests"), ("writer", "Write NOTES.md", 1))
    model = ScriptedModel(steps, "They pass.", "I wrote it.", reflection("retry"), NOTE, "Noted.")
    result = Plan(Agent(model, write_files(project, WORKING), allow_edits=True)).ask("document add")
    assert (result.stop_reason, result.changed_files) == ("done", ["NOTES.md"])
    assert "no file changed" in sent(model, 4)


@pytest.mark.parametrize(
    ("answer", "problem"),
    [
        (plan(("coder", "a", 2), ("coder", "b", 1)), "cycle"),
        (plan(("coder", "a", 1)), "cycle"),
        (plan(("coder", "a", 7)), "does not exist"),
        (plan(("wizard", "a")), "wizard"),
        (plan(("coder", "...")), "no task"),
        (plan(("coder", "a"), ("coder", "b")).replace("2", "1"), "same id"),
        (plan(), "1 to 12"),
    ],
)
def test_an_invalid_plan_is_sent_back(project, answer, problem):
    model = ScriptedModel(answer, plan(("researcher", "look")), "seen")
    assert Plan(Agent(model, project)).ask("go").stop_reason == "done"
    assert problem in model.requests[1]["messages"][-1]["content"]


def test_a_new_plan_is_numbered_after_the_finished_steps():
    steps = PlanShape(["coder"], [1, 5]).read(plan(("coder", "a", 5), ("coder", "b", 1)))
    assert [(step.number, step.needs) for step in steps] == [(6, [5]), (7, [6])]


def test_feedback_goes_back_to_planner_and_is_no_refusal(project):
    asked, answers = [], [Decision(True), Decision(False, "only look")]
    model = ScriptedModel(TWO, plan(("researcher", "look")), "seen")
    result = Plan(Agent(model, project, approve=lambda request: asked.append(request) or answers.pop())).ask("go")
    assert (result.stop_reason, asked[0].kind, asked[0].names) == ("done", "tool", ["plan"])
    assert "\n2. writer (after 1): Write NOTES.md" in asked[0].description
    assert "only look" in sent(model, 1)


@pytest.mark.parametrize("approve", [None, lambda _: False, lambda _: 1 / 0])
def test_a_plan_that_is_not_approved_runs_nothing(project, approve):
    model = ScriptedModel(TWO)
    result = Plan(Agent(model, project, approve=approve)).ask("go")
    assert (result.stop_reason, len(model.requests)) == ("declined", 1)
    assert approve or "--allow-edits" in str(result)


def test_readers_run_together_and_writers_one_at_a_time(project):
    busy, most, both = [], [], asyncio.Event()

    async def work(messages):
        busy.append(True)
        most.append(len(busy))
        if len(busy) == 2:
            both.set()
        await both.wait()
        await asyncio.sleep(0.02)
        busy.pop()
        return "ok"

    steps = plan(("researcher", "a"), ("architect", "b"), ("coder", "c"), ("writer", "d"))
    assert Plan(Agent(ScriptedModel(steps, *[work] * 4), project, allow_edits=True)).ask("go").stop_reason == "done"
    assert most == [1, 2, 1, 1]


def test_a_failed_step_is_retried_with_the_cause_and_replanned_without_losing_finished_ones(project):
    model = ScriptedModel(
        *(TWO, FIX, "Plus."),
        *(call("read", path="nowhere.md"), "BLOCKED: no such file", reflection("retry")),
        *(ModelError("it broke", "bad_request"), reflection("replan")),
        *(plan(("writer", "Create NOTES.md")), NOTE, "Noted."),
    )
    result = Plan(Agent(model, write_files(project, BROKEN), allow_edits=True)).ask("go")
    assert (result.stop_reason, result.changed_files) == ("done", ["NOTES.md", "calc.py"])
    assert "nowhere.md" in sent(model, 5)
    assert "the file is elsewhere" in sent(model, 6)
    assert "Plus." in sent(model, 8)


def test_recovery_is_bounded(project):
    one = plan(("researcher", "look"))
    model = ScriptedModel(*[one, *["BLOCKED: no", reflection("retry")] * 3] * 3)
    result = Plan(Agent(model, project)).ask("go")
    assert (result.stop_reason, len(model.requests)) == ("error", 21)
    assert "the file is elsewhere" in result.error


def test_an_unfinished_plan_is_not_done_even_when_the_check_passes(project):
    model = ScriptedModel(TWO, FIX, "Plus.", NOTE, "It was refused.", reflection("stop"))
    agent = Agent(model, write_files(project, BROKEN), approve=lambda request: "NOTES.md" not in request.paths)
    result = Plan(agent).ask("go")
    assert (result.stop_reason, result.check.status) == ("error", "passed")
    assert "Not finished" in agent.history[-1].content


@pytest.mark.parametrize(("repair", "ending"), [((FIX, "Fixed."), "done"), (("Hm.",), "check_failed")])
def test_a_failing_check_gets_a_bounded_repair(project, repair, ending):
    model = ScriptedModel(plan(("coder", "Change calc.py")), BREAK, "Changed.", *repair)
    result = Plan(Agent(model, write_files(project, WORKING), allow_edits=True)).ask("go")
    assert (result.stop_reason, len(model.requests)) == (ending, 3 + len(repair))


def test_steps_spend_one_budget(project):
    model = ScriptedModel(plan(("researcher", "a"), ("researcher", "b", 1)), "a", "never")
    assert Plan(Agent(model, project, max_steps=2)).ask("go").stop_reason == "limit"


def test_what_the_user_adds_meanwhile_changes_the_plan(project):
    model = ScriptedModel(
        plan(("researcher", "a")), lambda _: agent.steer("also b") or "a", plan(("researcher", "b")), "b"
    )
    agent = Agent(model, project)
    assert "2. b" in Plan(agent).ask("go").answer
    assert "also b" in sent(model, 2)


def test_a_small_models_planner_gets_no_tools_and_its_code_blocks_do_the_steps(project):
    class Small(ScriptedModel):
        async def describe(self):
            return ModelInfo(None, 3_000_000_000)

    model = Small(plan(("coder", "Change add in calc.py to use plus")), f"```python\n{WORKING['calc.py']}```")
    result = Plan(Agent(model, write_files(project, BROKEN), allow_edits=True)).ask("go")
    assert (result.check.status, model.requests[0]["tools"], "test_calc.py" in sent(model, 0)) == ("passed", [], True)


def stopped_after_one_step(project, files, change, *replies):
    async def stop(messages):
        agent.stop()
        await asyncio.Event().wait()

    model = ScriptedModel(TWO, change, "Changed.", stop, *replies)
    agent = Agent(model, write_files(project, files), allow_edits=True)
    assert Plan(agent).ask("go").stop_reason == "stopped"
    return agent


def test_a_plan_whose_work_was_undone_starts_again(project):
    agent = stopped_after_one_step(project, BROKEN, FIX, TWO, FIX, "Plus.", NOTE, "Noted.")
    agent.undo()
    assert Plan(agent).ask("go").changed_files == ["NOTES.md", "calc.py"]


def test_what_an_earlier_run_broke_does_not_pass_as_already_failing(project):
    agent = stopped_after_one_step(project, WORKING, BREAK, NOTE, "Noted.", "Hm.", "Hm.")
    assert Plan(agent).ask("continue").stop_reason == "check_failed"


@pytest.mark.parametrize("again", [("--plan", "go"), ("-c",)])
def test_a_killed_command_goes_on_without_repeating_a_step(project, again):
    write_files(project, BROKEN)
    with ModelServer(TWO, FIX, "Plus.", Stall(), NOTE, "Noted.") as server:
        options = ["run", "-C", str(project), "--base-url", server.url, "-m", "scripted", "--allow-edits"]
        with subprocess.Popen([*SAI, *options, "--plan", "go"], stdin=subprocess.DEVNULL) as first:
            stalled = server.stalled.wait(60)
            first.kill()
        assert stalled
        second = sai(*options, *again)
    assert (second.returncode, len(server.requests), (project / "NOTES.md").exists()) == (0, 6, True), second.stderr
    assert "Plus." in second.stdout
