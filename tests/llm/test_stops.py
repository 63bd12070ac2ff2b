"""Replies that must not be taken for answers: safety stops, filters, broken schemas and nothing at all."""

import json

import pytest

from sai import LLM, Agent, tool
from sai.core.messages import Image
from sai.testing import call
from support.exchanges import OK, messages_events, responses_events
from support.model_server import ModelServer, Raw, chunk, sse

MISALIGNED = {
    "code": "misalignment_policy_violation",
    "message": "Blocked.",
    "misalignment": {"detailed_explanation": "It tried to upload a key.", "steer": {"message": "Carry on."}},
}
USE = {"type": "tool_use", "id": "c", "name": "ring", "input": {}}
RING = [{"index": 0, "id": "c", "function": {"name": "ring", "arguments": "{}"}}]


def streamed(*events):
    return Raw(body=sse(*events))


def failed(error):
    return streamed({"type": "response.failed", "response": {"status": "failed", "error": error}})


def claude_stopping(reason, **more):
    start, _, stop = messages_events(USE)
    return streamed(start, {"type": "message_delta", "delta": {"stop_reason": reason, **more}}, stop)


@pytest.fixture
def bell():
    @tool
    def ring() -> None:
        """Ring."""
        ring.rung += 1

    ring.rung = 0
    return ring


STOPS = {
    "untyped": ("responses", failed(MISALIGNED), "It tried to upload a key"),
    "403": ("responses", Raw(403, {}, {"error": MISALIGNED}), "misalignment_policy_violation"),
    "500 that asks for a retry": ("chat", Raw(500, {"x-should-retry": "true"}, {"error": MISALIGNED}), "Blocked"),
    "bio": ("responses", failed({"code": "bio_policy", "message": "No."}), "bio_policy"),
    "cyber": ("responses", streamed({"type": "error", "code": "cyber_policy", "message": "No."}), "cyber_policy"),
    "image": ("responses", failed({"code": "image_content_policy_violation", "message": "This image"}), "This image"),
    "azure": ("chat", Raw(400, {}, {"error": {"code": "content_filter", "message": "Filtered"}}), "Filtered"),
    "openrouter": ("chat", Raw(403, {}, {"error": {"message": "m requires moderation. Flagged"}}), "Flagged"),
    "recitation": ("chat", streamed(chunk(content="half"), chunk("content_filter: RECITATION")), "RECITATION"),
    "gemini": ("chat", streamed(chunk("PROHIBITED_CONTENT", tool_calls=RING)), "PROHIBITED_CONTENT"),
    "native": ("chat", streamed({"choices": [{"finish_reason": "stop", "native_finish_reason": "SAFETY"}]}), "SAFETY"),
    "chat refusal": ("chat", streamed(chunk(refusal="I can"), chunk(refusal="not."), chunk("stop")), "I cannot"),
    "responses refusal": (
        "responses",
        streamed(*responses_events({"type": "message", "content": [{"type": "refusal", "refusal": "I cannot."}]})),
        "I cannot",
    ),
    "incomplete": (
        "responses",
        streamed(*responses_events(incomplete_details={"reason": "content_filter"})),
        "content_filter",
    ),
    "claude": (
        "messages",
        claude_stopping("refusal", stop_details={"type": "refusal", "category": "cyber", "explanation": "Malware."}),
        "cyber: Malware",
    ),
}


@pytest.mark.parametrize("name", STOPS)
def test_a_safety_stop_is_neither_retried_nor_given_to_another_model(name, bell):
    wire, stop, reason = STOPS[name]
    with ModelServer(stop, OK[wire]) as server, ModelServer("ok") as fallback:
        agent = Agent(LLM("m", server.url, wire=wire), tools=[bell], fallbacks=[LLM("other", fallback.url)])
        result = agent.ask("the first request", images=[Image("image/png", "aGk=")])
        assert (result.stop_reason, result.fault, len(server.requests), bell.rung) == ("error", "refusal", 1, 0)
        assert reason in result.error
        assert "key was sent" not in result.error
        assert agent.ask("another").answer == "ok"
    assert not fallback.requests
    assert "the first request" not in json.dumps(server.requests[-1])


def test_a_subagents_safety_stop_ends_its_parent_too():
    with ModelServer(call("helper", task="do it"), "ok") as parent, ModelServer(failed(MISALIGNED)) as child:
        helper = Agent(LLM("m", child.url, wire="responses")).as_tool("helper")
        result = Agent(LLM("m", parent.url), tools=[helper]).ask("go")
    assert (result.fault, len(parent.requests)) == ("refusal", 1)


def test_a_safety_stop_while_summarizing_ends_the_request():
    earlier = [{"role": role, "content": "word " * 500} for role in ["user", "assistant"] * 8]
    with ModelServer(Raw(403, {}, {"error": MISALIGNED}), "ok") as server:
        result = Agent(LLM("m", server.url, context_window=4000), messages=earlier).ask("go")
    assert (result.fault, len(server.requests)) == ("refusal", 1)


@pytest.mark.parametrize("code", ["invalid_image", "image_too_large", "data_residency_mismatch"])
def test_an_untyped_fault_in_the_request_ends_it_and_is_named(code):
    with ModelServer(failed({"code": code, "message": "The image is bad."})) as server, ModelServer("ok") as fallback:
        agent = Agent(LLM("m", server.url, wire="responses"), fallbacks=[LLM("other", fallback.url)])
        result = agent.ask("go", images=[Image("image/png", "aGk=")] if "image" in code else [])
    assert (result.fault, len(server.requests), fallback.requests) == ("bad_request", 1, [])
    assert code in result.error


def test_a_denial_that_merely_mentions_a_policy_is_about_the_key():
    denied = Raw(403, {}, {"message": "not authorized because no identity-based policy allows the action"})
    with ModelServer(denied) as server:
        assert Agent(LLM("m", server.url)).ask("go").fault == "auth"


def test_a_reply_that_fails_claudes_schema_is_discarded_with_its_calls(bell):
    with ModelServer(claude_stopping("schema_enforcement_failed"), OK["messages"]) as server:
        result = Agent(LLM("m", server.url, wire="messages"), tools=[bell]).ask("go")
    assert (result.answer, bell.rung) == ("ok", 0)
    assert "tool_use" not in json.dumps(server.requests[1]["messages"])


@pytest.mark.parametrize("nothing", ["", " \n", streamed(chunk(reasoning="hm"), chunk("stop"))])
def test_an_empty_reply_is_asked_for_again_and_then_an_error(nothing):
    with ModelServer(nothing, "ok", *[nothing] * 9) as server:
        agent = Agent(LLM("m", server.url))
        assert agent.ask("go").answer == "ok"
        result = agent.ask("more")
    assert (result.stop_reason, len(server.requests)) == ("error", 5)
    assert "empty replies" in result.error


@pytest.mark.parametrize(
    ("status", "error"),
    [
        (
            429,
            {
                "code": "rate_limit_exceeded",
                "message": "Request too large for m on tokens per min (TPM): Limit 3000, Requested 9000.",
            },
        ),
        (400, {"type": "too_many_prompt_tokens", "message": "User input tokens exceeds 3000 tokens"}),
        (400, {"type": "too_many_prompt_tokens", "message": "The total length of all messages is too long."}),
        (400, {"message": "Input is too long for requested model."}),
    ],
)
def test_a_prompt_that_no_wait_will_get_through_is_compacted(status, error):
    earlier = [{"role": role, "content": "word " * 500} for role in ["user", "assistant"] * 8]
    with ModelServer(Raw(status, {}, {"error": error}), "ok") as server:
        assert Agent(LLM("m", server.url), messages=earlier).ask("go").answer == "ok"
    first, second = (len(json.dumps(request)) for request in server.requests)
    assert second < 0.9 * first
