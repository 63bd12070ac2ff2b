import asyncio
import contextlib
import itertools
import subprocess
import sys
import time

import pytest

from sai import LLM, ConfigError, Notice
from sai.core.errors import ModelError
from sai.llm.faults import fault
from sai.testing import ScriptedModel, call
from support.exchanges import HELLO, Seen
from support.model_server import Cut, ModelServer, Raw, Stall, chunk, sse

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(
    ("status", "body", "kind", "window"),
    [
        (400, '[{"error": {"message": "API key not valid. Please pass a valid API key."}}]', "auth", None),
        (
            400,
            '{"code": "tool_use_failed", "failed_generation": "limit: 0, api key invalid"}',
            "invalid_tool_call",
            None,
        ),
        (400, '{"error": {"message": "Your credit balance is too low"}}', "quota", None),
        (429, '{"error": {"details": {"error_code": "enforced_spend_limit_reached"}}}', "quota", None),
        (429, '{"quotaId": "GenerateRequestsPerDayPerProject"}', "quota", None),
        (429, "Quota exceeded for metric: requests, limit: 0, model: x", "quota", None),
        (429, "Rate limit reached: too many tokens", "rate_limit", None),
        (402, "", "quota", None),
        (529, "Overloaded", "server", None),
        (400, '{"error": "library/m does not support tools"}', "no_tools", None),
        (500, "tools param requires --jinja flag", "no_tools", None),
        (400, '"auto" tool choice requires --enable-auto-tool-choice', "no_tools", None),
        (404, "No endpoints found that support tool use", "no_tools", None),
        (500, "Failed to parse tool call arguments as JSON", "bad_request", None),
        (400, "This model's maximum context length is 8192 tokens. You requested 9000", "context_overflow", 8192),
        (400, "prompt is too long: 300000 tokens > 200000 maximum", "context_overflow", 200_000),
        (
            400,
            "Prompt contains 40000 tokens, too large for model with 32768 maximum context",
            "context_overflow",
            32768,
        ),
        (400, "The input token count (9) exceeds the maximum number of tokens allowed (8)", "context_overflow", 8),
        (400, "Please reduce the length of the messages", "context_overflow", None),
    ],
)
def test_errors_are_told_apart(status, body, kind, window):
    error = fault(status, body, {}, [], "")
    assert (error.kind, error.window, error.retryable) == (kind, window, kind in ("server", "rate_limit"))


async def test_passing_faults_are_retried_after_the_providers_wait():
    busy = Raw(429, {"retry-after-ms": "120"}, "slow down")
    with ModelServer(busy, Raw(503), Cut("half"), "whole") as server:
        reply = await LLM("m", server.url).complete(HELLO, seen := Seen())
    assert reply.message.content == "whole"
    assert [event.kind for event in seen if isinstance(event, Notice)] == ["retry"] * 3
    assert "in 0.1 s" in seen[0].text


@pytest.mark.parametrize(
    ("reply", "attempts", "words"),
    [
        (Raw(500), 3, "HTTP 500"),
        (Raw(401), 1, "no key was sent"),
        (Raw(500, {"x-should-retry": "false"}), 1, "HTTP 500"),
        (Raw(429, {"retry-after": "3600"}), 1, "3,600 s"),
        (Raw(429, {"retry-after": "Fri, 31 Dec 2100 23:59:59 GMT"}), 1, "asks for a wait"),
        (Raw(200, {"content-type": "text/html"}, "<html>"), 1, "web page"),
    ],
)
async def test_retries_are_bounded(reply, attempts, words):
    with ModelServer(*[reply] * 9) as server, pytest.raises(ModelError, match=words):
        await LLM("m", server.url, max_retries=2).complete(HELLO)
    assert len(server.requests) == attempts


async def test_a_local_server_that_is_down_fails_without_retries():
    with pytest.raises(ModelError, match="ollama serve"):
        await LLM.ollama("m").complete(HELLO, seen := Seen())
    assert not seen


def forever(first, piece):
    yield first
    for _ in itertools.count():
        time.sleep(0.02)
        yield piece


async def test_silence_and_endless_keep_alives_both_time_out():
    for reply in Stall("a"), Raw(body=forever("", ": alive\n\n")):
        with ModelServer(reply) as server, pytest.raises(ModelError, match="no reply for"):
            await LLM("m", server.url, timeout=0.2, max_retries=0).complete(HELLO)


async def test_a_server_that_never_ends_a_finished_reply_is_not_waited_for():
    with ModelServer(Raw(body=forever(sse(chunk(content="ok"), "[DONE]"), "\n"))) as server:
        assert (await LLM("m", server.url).complete(HELLO)).message.content == "ok"


async def test_cancelling_a_stalled_stream_leaves_no_task_and_a_usable_llm():
    with ModelServer(Stall("a"), "ok") as server:
        llm, before = LLM("m", server.url), asyncio.all_tasks()
        task = asyncio.create_task(llm.complete(HELLO, seen := Seen()))
        while not seen:
            await asyncio.sleep(0.005)
        task.cancel()
        await asyncio.wait([task])
        assert task.cancelled()
        assert asyncio.all_tasks() <= before
        assert (await llm.complete(HELLO)).message.content == "ok"


async def test_a_refused_extra_is_dropped_for_good_but_a_users_setting_is_not():
    refusal = Raw(400, {}, "Unsupported parameter: 'temperature'")
    with ModelServer(refusal, "a", "b", refusal) as server:
        llm = LLM("m", server.url)
        for _ in range(2):
            await llm.complete(HELLO._replace(temperature=0.2))
        with pytest.raises(ModelError, match="temperature"):
            await LLM("m", server.url, temperature=0.2).complete(HELLO)
    assert ["temperature" in body for body in server.requests] == [True, False, False, True]


async def test_fifty_steps_use_one_connection():
    with ModelServer(*["ok"] * 51) as server:
        llm = LLM("m", server.url)
        await llm.describe()
        for _ in range(50):
            await llm.complete(HELLO)
        assert server.connections == 1
        await llm.aclose()
        await llm.complete(HELLO)
        assert server.connections == 2


async def test_a_connection_that_the_server_closed_is_replaced_without_a_retry():
    def hang_up(messages):
        raise ConnectionError

    with ModelServer("a", hang_up, "b") as server:
        llm = LLM("m", server.url, max_retries=0)
        assert [(await llm.complete(HELLO)).message.content for _ in range(2)] == ["a", "b"]


@pytest.mark.parametrize(
    ("response", "error"),
    [
        (b"HTTP/1.0 200 OK\r\n\r\n" + sse(chunk("stop", content="ok")).encode(), None),
        (b"HTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 200 OK\r\n\r\n" + sse(chunk("stop", content="ok")).encode(), None),
        (b"HTTP/1.1 200 OK\r\ncontent-length: 999\r\n\r\n" + sse(chunk(content="ok"), "[DONE]").encode(), None),
        (b"HTTP/1.1 200 OK\r\n\r\n" + b"x" * 5000, "larger than"),
        (b"SSH-2.0\r\n\r\n", "broke"),
        (b"", "broke"),
    ],
    ids=range(6),
)
async def test_servers_that_end_a_response_by_closing(response, error, monkeypatch):
    async def answer(reader, writer):
        await reader.readuntil(b"]}")
        writer.write(response)
        writer.close()

    monkeypatch.setattr("sai.llm.http.LARGEST_RESPONSE", 4000)
    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        llm = LLM("m", f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", max_retries=0)
        with pytest.raises(ModelError, match=error) if error else contextlib.nullcontext():
            assert (await llm.complete(HELLO)).message.content == "ok"


def test_two_event_loops_leave_no_noise_and_load_nothing_slow():
    script = """
import asyncio, gc, sys
from sai import LLM, Message
from sai.core.messages import Prompt
llm = LLM("m", sys.argv[1])
for _ in range(2):
    asyncio.run(llm.complete(Prompt("", [Message("user", "hi")])))
    gc.collect()
print({"openai", "genai_prices", "keyring", "pydantic", "botocore", "sai.llm.wires.responses"} & set(sys.modules))
"""
    with ModelServer("a", "b") as server:
        run = subprocess.run([sys.executable, "-Xdev", "-c", script, server.url], capture_output=True, text=True)
    assert (run.stdout, "Warning" in run.stderr or "Error" in run.stderr) == ("set()\n", False)


@pytest.mark.parametrize(
    "url", ["localhost:8000", "ftp://x", "http://a b", "http://x:port", "http://u:p@x", "https://["]
)
def test_a_bad_address_is_refused_at_once(url):
    with pytest.raises(ConfigError, match="base URL"):
        LLM("m", url)


async def test_a_script_gives_each_kind_of_reply_and_then_runs_out():
    model = ScriptedModel(
        ["so", call("f", name="x"), call("g")], lambda messages: messages[-1]["content"], KeyError("k")
    )
    first = (await model.complete(HELLO)).message
    assert (first.content, [each[1:] for each in first.calls]) == ("so", [("f", '{"name": "x"}'), ("g", "{}")])
    assert (await model.complete(HELLO)).message.content == "hi"
    for words in "KeyError", "no reply for request 4":
        with pytest.raises(ModelError, match=words):
            await model.complete(HELLO)


@pytest.mark.parametrize("answer", [None, 5, {"content": 5}, {"tool_calls": ["x"]}])
async def test_a_custom_function_that_returns_nonsense_is_told_what_to_return(answer):
    with pytest.raises(ModelError, match="return a string"):
        await LLM.custom(lambda messages, tools: answer).complete(HELLO)
