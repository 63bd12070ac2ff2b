import asyncio
import json

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from sai import Agent, tool
from sai.core.errors import ConfigError
from sai.testing import ScriptedModel, call
from sai.traces.file import FileTrace
from sai.traces.otel import OpenTelemetryTrace
from sai.traces.select import observer_for

pytestmark = pytest.mark.anyio


@tool
async def echo(text: str) -> str:
    """Say it back."""
    await asyncio.sleep(0.01)
    return text


def echoing(word, observer):
    return Agent(ScriptedModel(call("echo", text=word), word), tools=[echo], observers=[observer])


def recorded(**options):
    provider, exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    return OpenTelemetryTrace(provider, **options), exporter.get_finished_spans


def requests_in(path):
    requests = {}
    for record in map(json.loads, path.read_text().splitlines()):
        assert record["version"] == 1
        requests.setdefault(record["request"], []).append(record)
    return list(requests.values())


async def test_agents_that_share_a_file_are_told_apart(tmp_path):
    path = tmp_path / "trace.jsonl"
    path.touch(0o644)
    trace = FileTrace(path)
    await asyncio.gather(*(echoing(word, trace).aask("go") for word in ("one", "two")))
    told = [[each.get("output") or each["answer"] for each in r if "result" in each["type"]] for r in requests_in(path)]
    assert sorted(told) == [["one", "one"], ["two", "two"]]
    assert path.stat().st_mode & 0o777 == 0o600


async def test_an_agent_run_inside_a_tool_is_a_request_of_its_own(tmp_path):
    trace = FileTrace(tmp_path / "trace.jsonl")

    @tool
    async def consult() -> str:
        """Ask another agent."""
        return (await echoing("inner", trace).aask("go")).answer

    await Agent(ScriptedModel(call("consult"), "outer"), tools=[consult], observers=[trace]).aask("go")
    told = [
        [each.get("name") or each["answer"] for each in r if "result" in each["type"]] for r in requests_in(trace.path)
    ]
    assert told == [["consult", "outer"], ["echo", "inner"]]


def test_the_environment_selects_a_trace(tmp_path, monkeypatch):
    monkeypatch.setenv("SAI_TRACE", str(tmp_path / "new/trace.jsonl"))
    agent = Agent(ScriptedModel("one", "two"))
    agent.ask("go")
    agent.ask("again")
    assert [request[-1]["answer"] for request in requests_in(tmp_path / "new/trace.jsonl")] == ["one", "two"]
    assert isinstance(observer_for("OTel"), OpenTelemetryTrace)
    with pytest.raises(ConfigError, match="cannot write"):
        observer_for(str(tmp_path))
    with pytest.raises(ConfigError, match="unset it"):
        observer_for("off")


async def test_each_call_is_a_span_under_its_own_request():
    trace, spans = recorded(content=True)
    await asyncio.gather(*(echoing(word, trace).aask("go") for word in ("one", "two")))
    by_id = {span.context.span_id: span for span in spans()}
    calls = [span for span in spans() if span.name == "execute_tool echo"]
    assert (len(calls), len(by_id)) == (2, 4)
    for span in calls:
        request = by_id[span.parent.span_id].attributes
        assert request["gen_ai.operation.name"] == "invoke_agent"
        assert f'"{span.attributes["gen_ai.tool.call.result"]}"' in request["gen_ai.output.messages"]


async def test_spans_show_failure_but_no_content_by_default():
    trace, spans = recorded()
    await echoing("decoy", trace).aask("decoy")
    await Agent(ScriptedModel(RuntimeError("decoy")), observers=[trace]).aask("go")
    assert [span.attributes.get("error.type") for span in spans()] == [None, None, "error"]
    assert not any("decoy" in span.to_json() for span in spans())


async def test_a_subagent_is_a_span_under_its_parent():
    trace, spans = recorded()
    helper = Agent(ScriptedModel(call("echo", text="x"), "found"), tools=[echo]).as_tool()
    (parameter,) = helper.spec.parameters["required"]
    model = ScriptedModel(call(helper.spec.name, **{parameter: "look"}), "done")
    await Agent(model, tools=[helper], observers=[trace]).aask("go")
    by_id = {span.context.span_id: span for span in spans()}
    subagent = by_id[next(span for span in spans() if span.name == "execute_tool echo").parent.span_id]
    assert subagent.name.startswith("invoke_agent") and by_id[subagent.parent.span_id].parent is None


async def test_a_stopped_request_leaves_no_span_open():
    trace, spans = recorded()

    @tool
    async def wait() -> str:
        """Wait for ever."""
        agent.stop()
        return await asyncio.Future()

    agent = Agent(ScriptedModel(call("wait")), tools=[wait], observers=[trace])
    await agent.aask("go")
    assert [span.status.is_ok for span in spans()] == [False, False]
