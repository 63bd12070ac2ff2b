"""Each of these would hang if a stop waited for the work."""

import asyncio
import threading

import pytest

from sai import LLM, Agent, Notice, Result, Text, ToolCall, ToolProgress
from sai.testing import ScriptedModel, call
from support.model_server import ModelServer, Raw, Stall


def stopped_at(agent, kind):
    events = []
    for event in agent.run("go"):
        events.append(event)
        if isinstance(event, kind):
            agent.stop()
    assert [type(event) for event in events].count(Result) == 1
    return events[-1].stop_reason


def test_in_a_stalled_stream_from_another_thread():
    with ModelServer(Stall("so"), "again") as server:
        agent = Agent(LLM("m", server.url))
        threading.Thread(target=lambda: server.stalled.wait() and agent.stop(), daemon=True).start()
        assert agent.ask("go").stop_reason == "stopped"
        assert agent.ask("go on").answer == "again"


def test_in_a_retry_wait():
    with ModelServer(Raw(429, {"retry-after": "115"}, {"error": {"message": "slow down"}}), "never") as server:
        assert stopped_at(Agent(LLM("m", server.url)), Notice) == "stopped"
    assert len(server.requests) == 1


def test_in_a_command_whose_changes_are_dropped(project):
    model = ScriptedModel(call("bash", command="touch made; echo started; sleep 600", timeout=600))
    agent = Agent(model, project, allow_edits=True)
    for event in agent.run("go"):
        if isinstance(event, ToolProgress):
            agent.stop()
    assert (event.stop_reason, event.changed_files, list(project.iterdir())) == ("stopped", [], [])


def test_in_a_stuck_tool_or_approval(project):
    never = threading.Event()

    def stuck():
        agent.stop()
        never.wait()

    agent = Agent(ScriptedModel(call("stuck")), tools=[stuck])
    assert agent.ask("go").stop_reason == "stopped"
    agent = Agent(ScriptedModel(call("write", path="a", content="a")), project, approve=lambda _: stuck())
    assert asyncio.run(agent.aask("go")).stop_reason == "stopped"
    never.set()


def test_at_a_tool_call_it_never_runs_and_is_answered():
    ran = []

    def launch():
        ran.append(True)

    agent = Agent(ScriptedModel([call("launch"), call("launch")]), tools=[launch])
    assert stopped_at(agent, ToolCall) == "stopped"
    assert not ran
    assert ["interrupted" in message.content for message in agent.history if message.role == "tool"] == [True, True]


def test_time_runs_out():
    with ModelServer(Stall()) as server:
        assert Agent(LLM("m", server.url), timeout=0.1).ask("go").stop_reason == "limit"


def test_leaving_the_loop_stops_the_request():
    async def leave_then_ask():
        async for _ in agent.arun("go"):
            break
        return await agent.aask("go on")

    with ModelServer(Stall("a"), "b", Stall("c"), "d") as server:
        agent = Agent(LLM("m", server.url))
        for _ in agent.run("go"):
            break
        assert agent.ask("go on").answer == "b"
        assert asyncio.run(leave_then_ask()).answer == "d"


def test_a_second_request_at_once_is_misuse_and_a_stray_stop_is_forgotten():
    with ModelServer(Stall("a"), "b") as server:
        agent = Agent(LLM("m", server.url))
        events = agent.run("go")
        assert isinstance(next(events), Text)
        with pytest.raises(RuntimeError, match="still running"):
            agent.ask("also this")
        events.close()
        agent.stop()
        assert agent.ask("go on").answer == "b"
