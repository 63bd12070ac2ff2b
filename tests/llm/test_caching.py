import json

import pytest

from sai import LLM, Agent
from support.exchanges import OK
from support.model_server import ModelServer, Raw
from support.prompt_cache import ROUTES, STEPS, breaks, cached_share, long_request


@pytest.mark.parametrize("name", ROUTES)
def test_each_request_extends_the_last_and_bears_its_providers_mark(name, project):
    bodies, _ = long_request(name, project)
    _, mark = ROUTES[name]
    marks = {json.dumps(json.loads(body).get(mark)) for body in bodies}
    assert (len(bodies), breaks(bodies), len(marks), "null" in marks) == (STEPS, 0, 1, mark is None)
    assert cached_share(bodies, mark) > 0.9


@pytest.mark.parametrize("name", ["anthropic/claude-sonnet-5-6", "openai/gpt-6.2-sol"])
def test_only_a_compaction_breaks_that(name, project):
    bodies, compactions = long_request(name, project, context_window=8000)
    assert 0 < breaks(bodies) <= compactions
    assert len({json.loads(body).get("prompt_cache_key") for body in bodies}) == 1


def test_two_conversations_have_two_cache_keys():
    with ModelServer(*[OK["responses"]] * 4) as server:
        for words in "one", "two":
            agent = Agent(LLM.openai("m", "key", server.url))
            agent.ask(words), agent.ask("more")
    first, again, second, _ = (request["prompt_cache_key"] for request in server.requests)
    assert first == again != second


def marks_in(request):
    """Whether the whole request has a mark, and which of its messages have one."""
    marked = [at for at, message in enumerate(request["messages"]) if "cache_control" in json.dumps(message)]
    return "cache_control" in request, marked


@pytest.mark.parametrize("wire", ["chat", "messages"])
def test_a_refused_mark_moves_to_the_last_block_and_then_goes(wire):
    refusal = Raw(400, {}, {"message": "cache_control: Extra inputs are not permitted"})
    with ModelServer(refusal, OK[wire], OK[wire], refusal, OK[wire]) as server:
        agent = Agent(LLM("claude-haiku-4-5", server.url, wire=wire))
        assert [agent.ask("go").answer for _ in range(3)] == ["ok"] * 3
    expected = [(True, []), (False, [0]), (False, [2]), (False, [4]), (False, [])]
    assert [marks_in(request) for request in server.requests] == expected


@pytest.mark.parametrize(("cached", "marks"), [(0, (False, [4])), (19_000, (True, []))])
def test_a_gateway_that_ignores_the_mark_gets_it_on_the_last_block(cached, marks):
    usage = {"prompt_tokens": 20_000, "prompt_tokens_details": {"cached_tokens": cached}}
    with ModelServer(*[{"content": "ok", "usage": usage}] * 3) as server:
        agent = Agent(LLM("anthropic/claude-sonnet-5-6", server.url))
        for _ in range(3):
            agent.ask("go")
    assert marks_in(server.requests[-1]) == marks
