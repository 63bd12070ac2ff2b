import asyncio

import pytest

from sai import LLM, Agent, Nested, Result, ToolCall
from sai.testing import ScriptedModel, call
from support.projects import BROKEN, write_files

pytestmark = pytest.mark.usefixtures("plain_python")
FIX = call("edit", path="calc.py", old="a - b", new="a + b")
HAND_OVER = call("helper", task="change it")


def test_only_the_answer_enters_the_parents_history_while_events_show_nested(project):
    write_files(project, {"notes.txt": "private detail"})
    child = Agent(ScriptedModel(call("read", path="notes.txt"), "a summary", name="child"), project)
    parent = Agent(ScriptedModel(HAND_OVER, "done", name="parent"), tools=[child.as_tool("helper")])
    events = list(parent.run("go"))
    assert "a summary" in str(parent.history)
    assert "private detail" not in str(parent.history)
    assert any(isinstance(event, Nested) and isinstance(event.event, ToolCall) for event in events)
    assert [type(event) for event in events].count(Result) == 1
    assert events[-1].models == ["parent", "child"]


def test_a_subagent_never_has_more_rights_than_its_parent(project, tmp_path):
    write_files(project, BROKEN)
    for rights in ({}, {"allow_edits": True, "agent": "researcher"}):
        script = ScriptedModel(FIX, call("bash", command="touch made"), "tried")
        child = Agent(script, project, allow_edits=True, approve=lambda _: True, sandbox=False)
        result = Agent(ScriptedModel(HAND_OVER, "no"), project, [child.as_tool("helper")], **rights).ask("change it")
        assert (result.stop_reason, sorted(path.name for path in project.iterdir())) == ("declined", sorted(BROKEN))
    elsewhere = Agent(ScriptedModel(), tmp_path)
    parent = Agent(ScriptedModel(HAND_OVER, "no"), project, [elsewhere.as_tool("helper")])
    parent.ask("go")
    assert "parent's folder" in parent.history[-2].content


def test_delegated_work_is_one_change_with_one_verdict(project):
    write_files(project, BROKEN)
    model = ScriptedModel(call("delegate", specialist="debugger", task="fix add"), FIX, "fixed", "done")
    agent = Agent(model, project, allow_edits=True, delegate=True)
    result = agent.ask("make the tests pass")
    assert (result.changed_files, result.check.status) == (["calc.py"], "passed")
    assert agent.undo().restored == ["calc.py"]


def test_a_subagent_spends_its_parents_steps():
    busy = ScriptedModel(*(call(f"nothing{number}") for number in range(50)))
    parent = Agent(ScriptedModel(HAND_OVER, "never"), tools=[Agent(busy).as_tool("helper")], max_steps=4)
    assert (parent.ask("go").stop_reason, len(busy.requests)) == ("limit", 3)


def test_readers_run_together_and_stop_with_their_parent(project):
    waiting = []

    async def stall(messages, tools):
        waiting.append(True)
        if len(waiting) == 2:
            parent.stop()
        await asyncio.Event().wait()

    reader = Agent(LLM.custom(stall), project, agent="researcher").as_tool()
    parent = Agent(ScriptedModel([call("researcher", task="a"), call("researcher", task="b")]), project, [reader])
    *events, result = parent.run("go")
    assert result.stop_reason == "stopped"
    assert {event.source for event in events if isinstance(event, Nested)} == {"researcher", "researcher 2"}
