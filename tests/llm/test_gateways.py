"""What a model needs must reach it behind an address that does not say who serves it."""

import json

import pytest

from sai import LLM, Agent, ConfigError, tool
from sai.config.models import llm_from
from sai.config.settings import Settings, load_settings
from sai.llm.providers import all_providers
from sai.testing import as_message, call
from support.exchanges import HELLO, OK, messages_events, reply_to, responses_events
from support.model_server import ModelServer, Raw, chunk, sse

pytestmark = pytest.mark.anyio

DECOY = "sk-decoy-0123456789abcdef"


@tool
def ring() -> str:
    """Ring."""
    return "rung"


def thinking_then_ringing(field):
    return Raw(body=sse(chunk(**{field: "hm"}), chunk("stop", **as_message(call("ring")))))


def refusal(message):
    return Raw(400, {}, {"error": {"message": message}})


@pytest.mark.parametrize(
    ("name", "field"),
    [("vllm/m", "reasoning_content"), ("ollama/gpt-oss", "reasoning"), ("groq/openai/gpt-oss-120b", "reasoning")],
)
def test_reasoning_goes_back_in_the_field_that_it_came_in(name, field):
    with ModelServer(thinking_then_ringing(field), "ok") as server:
        Agent(LLM.from_name(name, "key", server.url), tools=[ring]).ask("go")
    said = server.requests[1]["messages"][1]
    assert {key: value for key, value in said.items() if "reasoning" in key} == {field: "hm"}


def test_a_server_that_wants_reasoning_on_every_call_gets_it_from_then_on():
    wanted = refusal("The `reasoning_content` in the thinking mode must be passed back to the API.")
    with ModelServer(call("ring"), wanted, call("ring"), "ok") as server:
        assert Agent(LLM("m", server.url), tools=[ring]).ask("go").answer == "ok"
    assert [json.dumps(request).count("reasoning_content") for request in server.requests] == [0, 0, 1, 2]


def test_a_server_that_refuses_its_own_reasoning_is_not_sent_it_again():
    refused = refusal("'messages.1': property 'reasoning_content' is unsupported")
    with ModelServer(thinking_then_ringing("reasoning_content"), refused, "ok", refused) as server:
        agent = Agent(LLM("m", server.url), tools=[ring])
        assert [agent.ask("go").answer, agent.ask("more").fault] == ["ok", "bad_request"]
    assert ["reasoning_content" in json.dumps(request) for request in server.requests] == [False, True, False, False]


async def test_anthropics_auth_token_goes_as_a_bearer_token_unless_there_is_a_key(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", DECOY)
    with ModelServer(OK["messages"], OK["messages"]) as server:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url.removesuffix("/v1"))
        await llm_from(Settings()).complete(HELLO)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "key")
        await llm_from(Settings()).complete(HELLO)
    sent = [(headers.get("authorization"), headers.get("x-api-key")) for headers in server.headers]
    assert (sent, set(server.paths)) == ([(f"Bearer {DECOY}", None), (None, "key")], {"/v1/messages"})


@pytest.mark.parametrize(
    ("host", "url"),
    [
        (":11434", "http://127.0.0.1:11434/v1"),
        ("0.0.0.0", "http://0.0.0.0:11434/v1"),
        ("::1", "http://[::1]:11434/v1"),
        ("[::1]:5", "http://[::1]:5/v1"),
        ("http://:5", "http://127.0.0.1:5/v1"),
        ('"box:5"', "http://box:5/v1"),
        ("https://box/", "https://box/v1"),
    ],
)
def test_ollama_host_is_read_as_ollama_reads_it(monkeypatch, host, url):
    monkeypatch.setenv("OLLAMA_HOST", host)
    assert all_providers()["ollama"].moved_to().base_url == url


@pytest.mark.parametrize(
    ("name", "path", "wire"),
    [
        ("azure/prod", "/openai/responses?api-version=2025-04-01-preview", "responses"),
        ("azure/gpt-6", "/openai/deployments/gpt-6/chat/completions?api-version=2025-01-01", "chat"),
        ("prod", "/openai/v1/responses", "responses"),
        ("prod", "/anthropic/v1/messages", "messages"),
    ],
)
async def test_the_address_of_a_method_is_used_as_it_is(monkeypatch, name, path, wire):
    with ModelServer(OK[wire], OK[wire]) as server:
        url = server.url.removesuffix("/v1") + path
        await llm_from(Settings(model=name, base_url=url)).complete(HELLO)
        monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", url)
        await LLM.azure(name.removeprefix("azure/"), "key").complete(HELLO)
    assert server.paths == [path, path]


async def test_a_routers_stated_cost_is_kept_in_every_format():
    end = {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 1, "cost": 0.25}}
    assert (await reply_to(end, *messages_events(), wire="messages")).cost == 0.25
    assert (await reply_to(*responses_events(usage={"cost": 0.25}), wire="responses")).cost == 0.25


async def test_extra_fields_are_laid_over_sais_own_by_provider_then_model_then_argument():
    lab = {
        "extra_body": {"seed": 1, "top_k": 5, "stream_options": {"continuous_usage_stats": True}},
        "extra_body_for": {"qwen*": {"seed": 2, "chat_template_kwargs": {"enable_thinking": False}}, "x": {"n": 9}},
    }
    with ModelServer("ok", "ok", refusal("unknown field: top_k")) as server:
        settings = Settings(providers={"lab": lab | {"base_url": server.url}})
        await llm_from(settings, "lab/qwen3").complete(HELLO)
        provider = all_providers(settings.providers)["lab"]
        llm = LLM("qwen3", provider=provider, extra_body={"seed": 3})
        await llm.complete(HELLO)
        assert "top_k" in (await Agent(llm).aask("go")).error
    first, second, _ = server.requests
    assert (first["seed"], first["top_k"], second["seed"], "n" in first) == (2, 5, 3, False)
    assert first["stream_options"] == {"include_usage": True, "continuous_usage_stats": True}
    assert first["chat_template_kwargs"] == {"enable_thinking": False}


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ({"extra_body": {"messages": []}}, "sai fills in itself"),
        ({"extra_body_for": {"seed": 1}}, "one for each model"),
        ({"extra_body": {"seed": float("nan")}}, "JSON has no form"),
        ({"extra_body": "seed=1"}, "wrong type"),
        ({"cloud": "ibm"}, "aws, google"),
    ],
)
def test_bad_extra_fields_name_the_remedy(table, words):
    with pytest.raises(ConfigError, match=words):
        all_providers({"vllm": table})


@pytest.mark.parametrize("table", ["providers.anthropic", "providers.bedrock", "gateway"])
@pytest.mark.parametrize("line", ['api_key_command = "true"', "extra_body = { store = true }", 'profile = "admin"'])
def test_an_untrusted_project_sets_none_of_this(project, table, line):
    (project / ".sai").mkdir()
    (project / ".sai/config.toml").write_text(f"[{table}]\n{line}\n")
    settings = load_settings(project)
    assert (dict(settings.providers), settings.gateway) == ({}, None)
    assert "sai trust" in settings.notices[0]
