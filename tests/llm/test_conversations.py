"""Whole conversations through `Agent`, against servers with habits of their own."""

import gzip
import json
import zlib

import pytest

from sai import LLM, Agent, Notice, tool
from sai.cli.main import invoke
from sai.core.messages import Image, Message
from sai.llm import http
from support.exchanges import OK, messages_events, responses_events
from support.model_server import SSE, ModelServer, Raw, chunk, sse, stream_of


def refusal(message, status=400):
    return Raw(status, {}, {"error": {"message": message}})


def delta(arguments, name=None, **fields):
    return chunk(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


@pytest.mark.parametrize(
    ("deltas", "expected"),
    [
        ([delta('{"text": "if (x) {"}', "note", id=""), delta('{"text": "}"}', "note", id="")], ["if (x) {", "}"]),
        ([delta('{"text":', "note"), delta('"a"}'), delta('{"text": "b"}', "note")], ["a", "b"]),
        ([delta("", "ring"), delta('{"text": "b"}', "note")], ["ring", "b"]),
        ([delta("", "note", id="1", index=0), delta('{"text":', id="2", index=0), delta('"a"}', id="3")], ["a"]),
        ([delta('{"text":', "note", id="c"), delta('"a"}'), delta('{"text":"a"}', "note", id="c")], ["a"]),
        ([delta("{}", "note", id="c", index=0), delta('{"text": "a"}', index=0)], ["a"]),
    ],
    ids=["lone brace", "no ids", "no arguments", "new id each time", "sent twice", "placeholder"],
)
def test_each_call_runs_once_however_it_is_streamed(deltas, expected):
    ran = []

    @tool
    def note(text: str) -> None:
        """Note it."""
        ran.append(text)

    @tool
    def ring() -> None:
        """Ring."""
        ran.append("ring")

    with ModelServer(Raw(body=sse(*deltas, chunk("stop"))), "ok") as server:
        assert Agent(LLM("m", server.url), tools=[note, ring]).ask("go").answer == "ok"
    assert sorted(ran) == sorted(expected)


def test_a_call_that_gemini_could_not_read_is_asked_for_again():
    with ModelServer(Raw(body=sse(chunk("function_call_filter: MALFORMED_FUNCTION_CALL"))), "ok") as server:
        assert Agent(LLM.gemini("m", "key", server.url)).ask("go").answer == "ok"


@pytest.mark.parametrize(
    "reply",
    [
        refusal("messages[0].content must be a string"),
        refusal("No endpoints found that support image input", 404),
        refusal("this model is missing data required for image input", 500),
    ],
)
def test_an_image_that_the_model_refuses_does_not_end_the_conversation(reply):
    earlier = [Message("user", "look", images=(Image("image/png", "aGk="),)), Message("assistant", "a cat")]
    with ModelServer(reply, "one", "two") as server:
        agent = Agent(LLM("m", server.url), messages=earlier)
        assert any(isinstance(event, Notice) and "without the images" in str(event) for event in agent.run("and?"))
        assert agent.ask("more").answer == "two"
    assert ["aGk=" in json.dumps(request) for request in server.requests] == [True, False, False]
    assert "image is left out" in json.dumps(server.requests[-1])


def test_an_azure_deployment_that_needs_responses_gets_it():
    needs = refusal("Function tools with reasoning_effort are not supported. Please use /v1/responses instead.")
    with ModelServer(needs, OK["responses"]) as server:
        assert Agent(LLM.azure("prod", "key", server.url)).ask("go").answer == "ok"
    assert server.paths == ["/v1/chat/completions", "/v1/responses"]


@pytest.mark.parametrize(("key", "remedy"), [("", "no key was sent; set SAI_API_KEY"), ("decoy", "key in SAI_API_KEY")])
def test_a_401_from_the_users_own_server_names_its_variable(monkeypatch, key, remedy):
    monkeypatch.setenv("OPENAI_API_KEY", "decoy-of-openai")
    monkeypatch.setenv("SAI_API_KEY", key)
    with ModelServer(refusal("Unauthorized", 401)) as server:
        assert remedy in Agent(LLM("m", server.url)).ask("go").error


def test_a_redirect_says_where_it_leads():
    with ModelServer(Raw(308, {"location": "https://example.invalid/v2?token=t"}, "<html>")) as server:
        assert "redirects to https://example.invalid/v2 " in Agent(LLM("m", server.url)).ask("go").error


@pytest.mark.parametrize(("encoding", "compress"), [("gzip", gzip.compress), ("deflate", zlib.compress)])
def test_a_compressed_reply_is_read_but_not_past_the_size_limit(monkeypatch, encoding, compress):
    monkeypatch.setattr(http, "LARGEST_RESPONSE", 50_000)
    headers, small = SSE | {"content-encoding": encoding}, compress(stream_of("ok").encode())
    large = compress(stream_of("x" * 60_000).encode())
    with ModelServer(Raw(200, headers, [bytes([byte]) for byte in small]), Raw(200, headers, large)) as server:
        agent = Agent(LLM("m", server.url))
        assert agent.ask("go").answer == "ok"
        assert "larger than" in agent.ask("go").error


def test_models_lists_more_than_the_first_page(tmp_path, capsys):
    pages = {
        "/v1/models": {"data": [{"id": "a"}], "has_more": True},
        "/v1/models?limit=1000": {"data": [{"id": "a"}, {"id": "b"}]},
    }
    with ModelServer(pages=pages) as server:
        invoke(["models", "-C", str(tmp_path), "--base-url", server.url])
    assert capsys.readouterr().out.split() == ["a", "b"]


@pytest.mark.parametrize(
    ("wire", "events", "reason"),
    [
        (
            "responses",
            responses_events(
                {"type": "reasoning", "encrypted_content": "sealed"}, {"type": "message", "content": [{"text": "a"}]}
            ),
            "The encrypted content seal...aled could not be verified.",
        ),
        (
            "messages",
            messages_events({"type": "thinking", "signature": "sealed"}, {"type": "text", "text": "a"}),
            "messages.1.content.0: Invalid `signature` in `thinking` block.",
        ),
    ],
)
def test_reasoning_that_the_provider_refuses_does_not_end_the_conversation(wire, events, reason):
    with ModelServer(Raw(body=sse(*events)), refusal(reason), OK[wire], OK[wire]) as server:
        agent = Agent(LLM("m", server.url, wire=wire))
        assert [agent.ask(prompt).answer for prompt in ("one", "two", "three")] == ["a", "ok", "ok"]
    assert ["sealed" in json.dumps(request) for request in server.requests] == [False, True, False, False]
    assert server.requests[-1].keys() == server.requests[0].keys()


def test_openai_moved_to_a_server_without_responses_gets_chat(monkeypatch):
    with ModelServer(refusal("Not Found", 404), "one", "two") as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        agent = Agent(LLM.from_name("openai/m", "key"))
        assert [agent.ask("go").answer, agent.ask("more").answer] == ["one", "two"]
    assert server.paths == ["/v1/responses", "/v1/chat/completions", "/v1/chat/completions"]
