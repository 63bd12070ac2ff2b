"""The user and the model go on while sai's own check runs."""

import asyncio

import pytest

from sai import Agent
from sai.sandbox.sandbox import Access
from sai.testing import ScriptedModel, call
from sai.workflows.plan import Plan
from support.projects import BROKEN, write_files

pytestmark = pytest.mark.anyio

# Its first run never ends, so a request can go on only if that run is abandoned.
CHECK = "test -e /tmp/checking || { touch /tmp/checking; sleep 600; }; python3 -m unittest"
FIX = call("edit", path="calc.py", old="a - b", new="a + b")
NOTES = call("write", path="notes.txt", content="It adds.\n")


async def until_the_check_runs(agent):
    await agent.project.sandbox.run("until [ -e /tmp/checking ]; do sleep 0.01; done", Access(), 60)


async def steered_during_the_check(agent, request):
    task = asyncio.ensure_future(request)
    await until_the_check_runs(agent)
    agent.steer("write notes too")
    return await asyncio.wait_for(task, 60)


def agent_for(project, *replies):
    return Agent(ScriptedModel(*replies), write_files(project, BROKEN), allow_edits=True, check=CHECK)


async def test_the_last_check_gives_way_and_the_verdict_is_on_all_the_work(project):
    agent = agent_for(project, FIX, "Done.", NOTES, "Both done.")
    result = await steered_during_the_check(agent, agent.aask("change add to sum"))
    assert agent.llm.requests[2]["messages"][-1]["content"] == "write notes too"
    assert (result.answer, result.changed_files) == ("Both done.", ["calc.py", "notes.txt"])
    assert (result.stop_reason, result.check.status, agent.unheard) == ("done", "passed", [])


async def test_the_first_check_of_a_repair_gives_way(project):
    agent = agent_for(project, [FIX, NOTES], "Done.")
    result = await steered_during_the_check(agent, agent.aask("fix the failing test"))
    assert "write notes too" in agent.llm.requests[0]["messages"][-1]["content"]
    assert (result.stop_reason, result.check.status) == ("done", "passed")


async def test_the_check_of_a_plan_gives_way_to_more_steps(project):
    step = '{"steps": [{"id": 1, "task": "%s", "specialist": "coder", "needs": []}]}'
    agent = agent_for(project, step % "change add", FIX, "Done.", step % "write notes.txt", NOTES, "Done.")
    result = await steered_during_the_check(agent, Plan(agent).aask("change add to sum"))
    assert (result.stop_reason, result.changed_files) == ("done", ["calc.py", "notes.txt"])


async def test_a_reported_bug_does_not_wait_for_a_slow_first_run(project, monkeypatch):
    monkeypatch.setattr("sai.agent.first_run.WAIT_SECONDS", 0)

    async def once_it_runs(messages):
        await until_the_check_runs(agent)
        return FIX

    agent = agent_for(project, once_it_runs, "Done.")
    result = await asyncio.wait_for(agent.aask("fix the wrong sum in add"), 60)
    assert (result.stop_reason, result.check.status) == ("done", "passed")


async def test_a_first_run_that_ends_while_the_model_reads_is_passed_on(project, monkeypatch):
    monkeypatch.setattr("sai.agent.first_run.WAIT_SECONDS", 0)

    async def read_until_told(messages):
        if "-1 != 5" in str(messages):
            return FIX
        model.replies.appendleft(read_until_told)
        await asyncio.sleep(0.2)
        return call("search", pattern=f"add|{len(messages)}")

    model = ScriptedModel(read_until_told, "Done.")
    agent = Agent(model, write_files(project, BROKEN), allow_edits=True, check="python3 -m unittest", max_steps=300)
    assert (await agent.aask("fix the wrong sum in add")).check.status == "passed"
    assert "-1 != 5" not in str(model.requests[0])
