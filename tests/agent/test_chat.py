"""The library without a folder: conversation, tools, events and failures."""

import asyncio
import threading

import pydantic
import pytest

from sai import LLM, Agent, AgentMessage, ConfigError, Notice, Result, Text, ToolCall, ToolResult, tool
from sai.core.errors import ModelError
from sai.core.events import to_json
from sai.testing import ScriptedModel, call
from support.model_server import ModelServer, Raw


@tool
def add(a: int, b: int = 1) -> int:
    """Add two numbers."""
    return a + b


def said(model, request=-1):
    return [(message["role"], message["content"]) for message in model.requests[request]["messages"]]


def test_plain_chat_has_memory_and_no_tools():
    model = ScriptedModel("Hello, Ada.", "Ada.", "No idea.")
    agent = Agent(model, system_prompt="Be terse.")
    agent.ask("I am Ada")
    assert agent.ask("Who am I?").answer == "Ada."
    assert said(model) == [
        ("system", "Be terse."),
        ("user", "I am Ada"),
        ("assistant", "Hello, Ada."),
        ("user", "Who am I?"),
    ]
    assert not model.requests[0]["tools"]
    agent.reset()
    agent.ask("Who am I?")
    assert said(model) == [("system", "Be terse."), ("user", "Who am I?")]


def test_events_come_in_order_print_well_and_end_with_one_result():
    events = list(Agent(ScriptedModel(["Adding.", call("add", a=2, b=3)], "5"), tools=[add]).run("2+3?"))
    assert [type(event) for event in events] == [Text, AgentMessage, ToolCall, ToolResult, Text, AgentMessage, Result]
    assert [event.final for event in events if isinstance(event, AgentMessage)] == [False, True]
    assert [str(event) for event in events[2:4]] == ['add {"a": 2, "b": 3}', "add done: 5"]
    assert [to_json(event)["type"] for event in events[1:4]] == ["agent_message", "tool_call", "tool_result"]


def test_a_tool_is_described_by_its_signature_and_still_callable():
    assert add(2, 3) == 5
    assert add.spec.description == "Add two numbers."
    assert add.spec.parameters == {
        "type": "object",
        "properties": {"a": {"type": "integer"}, "b": {"type": "integer", "default": 1}},
        "required": ["a"],
    }


@pytest.mark.parametrize(
    ("bad", "told"),
    [
        (call("add"), "`a` is missing"),
        (call("add", a="two"), "`a` must be of type integer"),
        (call("add", a=1, c=2), "`c` is unknown"),
        (call("subtract"), "no tool `subtract`"),
        (call("add")._replace(arguments='{"a": 1'), "not a whole JSON object"),
        (call("fail"), "KeyError: 'gone'"),
        (call("leave"), "SystemExit"),
    ],
)
def test_what_goes_wrong_in_a_call_goes_to_the_model(bad, told):
    async def fail():
        raise KeyError("gone")

    def leave():
        raise SystemExit(1)

    model = ScriptedModel(bad, "sorry")
    assert Agent(model, tools=[add, fail, leave]).ask("go").stop_reason == "done"
    assert told in said(model)[-1][1]


@pytest.mark.parametrize("arguments", ['{"a": "2", "b": null}', "{'a': 2,}", '"{\\"a\\": 2}"', '{"a": 2.0}'])
def test_sloppy_arguments_are_mended(arguments):
    model = ScriptedModel(call("add")._replace(arguments=arguments), "3")
    Agent(model, tools=[add]).ask("go")
    assert said(model)[-1] == ("tool", "3")


def test_a_call_cut_off_by_the_output_limit_never_runs():
    ran = []

    def remove(path: str = "/"):
        ran.append(path)

    cut = {"tool_calls": [{"id": "1", "function": {"name": "remove", "arguments": ""}}], "finish_reason": "length"}
    with ModelServer(cut, "ok") as server:
        Agent(LLM("m", server.url), tools=[remove]).ask("go")
    assert not ran
    assert "output limit" in server.requests[-1]["messages"][-1]["content"]


def test_tools_that_only_read_run_together():
    both = threading.Barrier(2, timeout=20)

    @tool(parallel=True)
    def look(name: str) -> str:
        both.wait()
        return name

    model = ScriptedModel([call("look", name="a"), call("look", name="b")], "ok")
    Agent(model, tools=[look]).ask("go")
    assert sorted(said(model)[-2:]) == [("tool", "a"), ("tool", "b")]


def test_a_tool_chooses_how_later_requests_see_its_result():
    @tool(replay=lambda text: f"[{len(text)} characters]")
    def dump() -> str:
        return "x" * 50

    model = ScriptedModel(call("dump"), "ok", "ok")
    agent = Agent(model, tools=[dump])
    agent.ask("one")
    assert ("tool", "x" * 50) in said(model)
    agent.ask("two")
    assert ("tool", "[50 characters]") in said(model)


def test_a_tool_that_asks_is_refused_with_nobody_to_ask():
    @tool(ask=True)
    def deploy() -> str:
        return "deployed"

    result = Agent(ScriptedModel(call("deploy"), "refused"), tools=[deploy], allow_edits=True).ask("go")
    assert (result.stop_reason, result.declined[0].kind) == ("declined", "tool")
    allowed = Agent(ScriptedModel(call("deploy"), "ok"), tools=[deploy], allow_tools=["deploy"]).ask("go")
    assert allowed.stop_reason == "done"


def test_a_failed_request_is_a_result_and_leaves_the_history_usable():
    model = ScriptedModel(call("add", a=1), ModelError("bad key", "auth"), "fine")
    agent = Agent(model, tools=[add])
    failed = agent.ask("one")
    assert failed.stop_reason == "error"
    assert "bad key" in failed.error
    assert agent.ask("two").answer == "fine"
    assert [role for role, _ in said(model)] == ["user", "assistant", "tool", "assistant", "user"]


def test_a_model_that_refuses_tools_still_answers():
    refusal = Raw(400, {}, {"error": {"message": "tiny does not support tools"}})
    with ModelServer(refusal, "4") as server:
        assert Agent(LLM("tiny", server.url), tools=[add]).ask("2+2?").answer == "4"
    assert "tools" not in server.requests[-1]


def test_an_outage_falls_back_and_both_models_are_listed():
    first = ScriptedModel(call("add", a=1), ModelError("down"), name="first")
    result = Agent(first, tools=[add], fallbacks=[ScriptedModel("2", name="second")]).ask("go")
    assert (result.answer, result.models) == ("2", ["first", "second"])


def test_switching_the_model_keeps_the_conversation():
    agent = Agent(ScriptedModel("one"))
    agent.ask("first")
    agent.llm = second = ScriptedModel("two")
    agent.ask("second")
    assert ("assistant", "one") in said(second)


def test_an_overflow_shrinks_the_history_and_retries():
    def strict(messages, tools):
        if len(str(messages)) > 32_000:
            raise ModelError("maximum context length", "context_overflow")
        return "ok"

    past = [{"role": role, "content": "word " * 800} for role in ["user", "assistant"] * 6]
    events = list(Agent(LLM.custom(strict), messages=past).run("and now?"))
    assert events[-1].answer == "ok"
    assert any(isinstance(event, Notice) and event.kind == "retry" for event in events)


def test_steps_run_out():
    model = ScriptedModel(*(call("add", a=number) for number in range(9)))
    result = Agent(model, tools=[add], max_steps=3).ask("go")
    assert (result.stop_reason, len(model.requests)) == ("limit", 3)


def test_cost_runs_out():
    paid = {"tool_calls": [{"id": "1", "function": {"name": "add", "arguments": '{"a": 1}'}}]}
    paid["usage"] = {"prompt_tokens": 1_000_000, "completion_tokens": 1}
    with ModelServer(paid, "never") as server:
        llm = LLM.openai("gpt-4o", "decoy", server.url, wire="chat")
        result = Agent(llm, tools=[add], max_cost=0.5).ask("go")
    assert (result.stop_reason, len(server.requests)) == ("limit", 1)
    assert result.cost > 0.5


def test_a_cost_limit_that_cannot_be_enforced_says_so():
    events = list(Agent(ScriptedModel("ok"), max_cost=1).run("go"))
    assert sum("cannot be enforced" in str(event) for event in events) == 1
    assert events[-1].cost is None


def test_a_model_in_a_loop_is_warned_and_then_stopped():
    model = ScriptedModel(*[call("add", a=1), call("add", a=2)] * 20)
    result = Agent(model, tools=[add]).ask("go")
    assert result.stop_reason == "limit"
    assert len(model.requests) < 12
    assert "repeating" in said(model)[-1][1]


class Point(pydantic.BaseModel):
    x: int


def test_structured_output_is_validated_and_retried_with_the_errors():
    model = ScriptedModel('{"x": "left"}', '```json\n{"x": 3}\n```')
    assert Agent(model).ask("where?", output=Point).output == Point(x=3)
    assert "x: Input should be a valid integer" in said(model)[-1][1]
    hopeless = Agent(ScriptedModel(*["no"] * 9)).ask("where?", output={"type": "object"})
    assert (hopeless.stop_reason, hopeless.output) == ("error", None)


def test_images_go_with_the_prompt(tmp_path):
    (tmp_path / "shot.PNG").write_bytes(b"\x89PNG\r\n\x1a\n")
    model = ScriptedModel("a picture")
    Agent(model).ask("what is it?", images=[tmp_path / "shot.PNG"])
    assert "data:image/png;base64,iVBORw0KGgo=" in str(model.requests[0])


def test_named_sessions_last_and_stay_apart():
    Agent(ScriptedModel("a"), session="one").ask("first")
    Agent(ScriptedModel("b"), session="two").ask("second")
    model = ScriptedModel("c")
    assert Agent(model, session="one").ask("third").session == "one"
    assert said(model) == [("user", "first"), ("assistant", "a"), ("user", "third")]


def test_steering_reaches_the_next_step():
    model = ScriptedModel(call("add", a=1), "ok")
    agent = Agent(model, tools=[add])
    for event in agent.run("go"):
        if isinstance(event, ToolCall):
            agent.steer("in French")
    assert said(model)[-1] == ("user", "in French")


def test_observers_see_every_event_and_a_broken_one_breaks_nothing():
    seen = []
    events = list(Agent(ScriptedModel("ok"), observers=[lambda event: 1 / 0, seen.append]).run("go"))
    assert seen == [event for event in events if not isinstance(event, Notice)]
    assert events[-1].stop_reason == "done"


def test_many_agents_share_a_process():
    async def echo(messages, tools):
        await asyncio.sleep(0.01)
        return messages[-1]["content"]

    async def all_at_once():
        return await asyncio.gather(*(Agent(llm).aask(str(number)) for number in range(100)))

    llm = LLM.custom(echo)
    assert [result.answer for result in asyncio.run(all_at_once())] == [str(number) for number in range(100)]


@pytest.mark.parametrize(
    "misuse",
    [
        lambda: Agent("gpt"),
        lambda: Agent(ScriptedModel(), folder="/no/such/folder"),
        lambda: Agent(ScriptedModel(), agent="wizard"),
        lambda: Agent(ScriptedModel(), max_steps=0),
        lambda: Agent(ScriptedModel(), tools=[add, tool(name="add")(lambda: 1)]),
        lambda: Agent(ScriptedModel()).ask(" "),
        lambda: Agent(ScriptedModel()).ask("hi", images=["missing.png"]),
        lambda: Agent(ScriptedModel()).undo(),
    ],
)
def test_misuse_raises(misuse):
    with pytest.raises((ConfigError, TypeError)):
        misuse()


def test_a_schema_may_refer_only_to_its_own_parts():
    schema = {"type": "array", "items": {"$ref": "#/$defs/n"}, "$defs": {"n": {"type": "integer"}}}
    assert Agent(ScriptedModel('["a"]', "[1]")).ask("which?", output=schema).output == [1]
    with ModelServer(pages={"/v1/n.json": {"type": "integer"}}) as server:
        for reference in ("#/$defs/missing", f"{server.url}/n.json"):
            with pytest.raises(ConfigError, match="which it lacks"):
                Agent(ScriptedModel()).ask("which?", output=schema | {"items": {"$ref": reference}})


def test_an_async_observer_is_refused_rather_than_ignored():
    async def observer(event): ...

    with pytest.raises(TypeError, match="plain function"):
        Agent(ScriptedModel(), observers=[observer])
