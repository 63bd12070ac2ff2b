"""The user goes on while sai's own check runs."""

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


async def steered_during_the_check(agent, request):
    task = asyncio.ensure_future(request)
    await agent.project.sandbox.run("until [ -e /tmp/checking ]; do sleep 0.01; done", Access(), 60)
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
