"""What a conversation keeps and loses through rejections, compaction, stops and interrupts."""

import asyncio
import os
import signal
import subprocess
import sys
import threading
from itertools import pairwise

import pytest

from sai import LLM, Agent, Notice, Text, ToolCall
from sai.core.errors import ModelError
from sai.testing import ScriptedModel, call
from support.model_server import ModelServer, Stall
from support.projects import write_files


def picky(messages):
    return ModelError("not allowed", "bad_request") if "POISON" in str(messages) else "fine"


@pytest.mark.parametrize("source", ["prompt", "tool"])
def test_what_the_provider_rejects_is_not_sent_again_even_after_resuming(source):
    def fetch():
        return "POISON"

    model = ScriptedModel("noted", *[call("fetch")] * (source == "tool"), picky, picky, picky)
    agent = Agent(model, tools=[fetch], session="s")
    agent.ask("I am Ada")
    assert agent.ask("POISON" if source == "prompt" else "fetch it").stop_reason == "error"
    assert agent.ask("and now?").answer == "fine"
    assert Agent(model, session="s").ask("and later?").answer == "fine"
    assert "I am Ada" in str(model.requests[-1])


def test_a_request_that_met_an_outage_is_kept():
    model = ScriptedModel(ModelError("down"), "ok")
    agent = Agent(model)
    agent.ask("rename the module")
    agent.ask("try again")
    assert "rename the module" in str(model.requests[-1])


def test_guidance_steering_and_nested_instructions_outlast_compaction(project):
    files = {f"app/{n}.txt": f"word {n} " * 400 for n in range(30)}
    write_files(project, files | {"app/AGENTS.md": "Spell it colour."})
    reads = [["Next. " * 150, call("read", path=path)] for path in files]
    model = ScriptedModel("hello", *reads, "done", context_window=9000)
    agent = Agent(model, project, agent="researcher", compaction="window")
    agent.ask("hi")
    steering, notices = " ".join(f"rule-{n}" for n in range(500)), []
    for event in agent.run("study the app"):
        if isinstance(event, ToolCall) and event.arguments["path"] == "app/0.txt":
            agent.steer(steering)
        if isinstance(event, Notice):
            notices.append(event.text)
    assert event.stop_reason == "done" and "compacted" in str(notices)
    sent = ["\n".join(each["content"] or "" for each in request["messages"]) for request in model.requests[2:]]
    assert all(text.count("Act as the Researcher") == text.count(steering) == 1 for text in sent)
    assert all("Spell it colour." in older + newer for older, newer in pairwise(sent))


def test_unread_steering_is_handed_back_and_not_acted_on_later():
    with ModelServer(Stall("so"), "ok") as server:
        agent = Agent(LLM("m", server.url))
        for event in agent.run("go"):
            if isinstance(event, Text):
                agent.steer("delete it all")
                agent.stop()
        assert agent.unheard == ["delete it all"]
        agent.ask("something else")
    assert not agent.unheard and "delete" not in str(server.requests[-1])


def test_a_stop_before_the_first_event_is_not_lost():
    model = ScriptedModel("ok")
    agent = Agent(model)
    events = agent.run("go")
    agent.stop()
    assert ([event.stop_reason for event in events], model.requests) == (["stopped"], [])


def test_a_stop_just_as_an_inner_timeout_fires_is_not_lost():
    async def slow(messages, tools):
        try:
            async with asyncio.timeout(0):
                try:
                    await asyncio.sleep(600)
                finally:
                    agent.stop()
                    await asyncio.sleep(0)
        except TimeoutError:
            await asyncio.sleep(600)

    agent = Agent(LLM.custom(slow), timeout=10)
    assert agent.ask("go").stop_reason == "stopped"


def test_a_request_can_be_closed_from_another_thread():
    with ModelServer(Stall("so"), "ok") as server:
        agent = Agent(LLM("m", server.url))
        events = agent.run("go")
        next(events)
        closer = threading.Thread(target=events.close)
        closer.start()
        closer.join()
        assert agent.ask("go on").answer == "ok"


def test_ctrl_c_in_ask_leaves_the_agent_usable():
    script = """if True:
        import signal, sys
        from sai import LLM, Agent
        signal.signal(signal.SIGINT, signal.default_int_handler)
        agent = Agent(LLM("m", sys.argv[1]), session="s")
        try:
            agent.ask("go")
        except KeyboardInterrupt:
            print(agent.ask("go on").answer)"""
    with ModelServer(Stall(), "ok") as server:
        process = subprocess.Popen([sys.executable, "-c", script, server.url], stdout=subprocess.PIPE)
        server.stalled.wait()
        process.send_signal(signal.SIGINT)
        assert process.communicate()[0] == b"ok\n"


@pytest.mark.parametrize("answer", ["n", 1, ["yes"]])
def test_a_truthy_answer_that_is_no_bool_approves_nothing_and_is_named(project, answer):
    result = Agent(ScriptedModel(call("write", path="a", content="a"), "no"), project, approve=lambda _: answer).ask(
        "go"
    )
    assert "must return a bool" in result.declined[0].reason and not os.listdir(project)


def test_the_draft_that_a_kill_in_mid_write_leaves_is_removed_by_the_next_request(project):
    script = """if True:
        import os, sys
        from sai import Agent
        from sai.testing import ScriptedModel, call
        os.chown = lambda *_: os._exit(9)
        Agent(ScriptedModel(call("edit", path="app/a", old="1", new="2")), sys.argv[1], allow_edits=True).ask("go")"""
    subprocess.run([sys.executable, "-c", script, write_files(project, {"app/a": "1"})])
    assert len(os.listdir(project / "app")) == 2
    Agent(ScriptedModel("ok"), project).ask("what happened?")
    assert {path.name: path.read_text() for path in (project / "app").iterdir()} == {"a": "1"}
