import pytest

from sai import LLM, Message
from sai.core.errors import ModelError
from support.exchanges import HELLO, messages_events
from support.model_server import ModelServer, Raw, sse

pytestmark = pytest.mark.anyio

OLLAMA = {
    "/v1/models": {"data": [{"id": "m:latest", "owned_by": "library"}]},
    "/api/tags": {"models": [{"name": "m:latest", "details": {"parameter_size": "3.1B"}}]},
    "/api/ps": {"models": []},
}
LOADED = {"/api/ps": {"models": [{"name": "m:latest", "context_length": 4096}]}}
LM_STUDIO = {"key": "m", "params_string": "7B", "loaded_instances": [{"config": {"context_length": 99}}]}


def listing(**entry):
    return {"/v1/models": {"data": [{"id": "m", **entry}]}}


def of_size(tokens):
    return HELLO._replace(messages=[Message("user", "four" * tokens)])


def reporting(tokens):
    return {"content": "ok", "usage": {"prompt_tokens": tokens, "completion_tokens": 1}}


@pytest.mark.parametrize(
    ("pages", "info"),
    [
        (OLLAMA | LOADED, (4096, 3_100_000_000)),
        (listing(id="other", owned_by="llamacpp", meta={"n_ctx": 8192, "n_params": 5}), (8192, 5)),
        (listing(owned_by="llamacpp") | {"/props": {"default_generation_settings": {"n_ctx": 7}}}, (7, None)),
        (listing(max_model_len=1000), (1000, None)),
        (listing(owned_by="organization_owner") | {"/api/v1/models": {"models": [LM_STUDIO]}}, (99, 7 * 10**9)),
        (listing(meta=5, context_length="x"), (None, None)),
        ({"/v1/models": Raw(body="<html>")}, (None, None)),
        ({"/v1/models": None}, (None, None)),
    ],
)
async def test_a_server_is_recognised_behind_a_plain_address_and_asked_once(pages, info):
    with ModelServer(pages=pages) as server:
        llm = LLM("m", server.url)
        assert await llm.describe() == await llm.describe() == info
    assert len(server.gets) == len(set(server.gets))
    assert not server.requests


async def test_ollamas_window_is_learned_once_loaded_and_then_never_exceeded():
    with ModelServer("ok", pages=OLLAMA) as server:
        llm = LLM("m", server.url, context_window=100_000)
        await llm.describe()
        server.pages |= LOADED
        await llm.complete(HELLO)
        assert (await llm.describe()).window == 4096
        with pytest.raises(ModelError, match="OLLAMA_CONTEXT_LENGTH"):
            await llm.complete(of_size(6000))
    assert len(server.requests) == 1


@pytest.mark.parametrize(("pages", "reported", "window"), [({}, 2048, 2048), (OLLAMA | LOADED, 2900, 4096)])
async def test_a_silent_cut_is_an_overflow(pages, reported, window):
    with ModelServer(reporting(reported), pages=pages) as server, pytest.raises(ModelError) as caught:
        await (LLM.ollama("m", base_url=server.url) if pages else LLM("m", server.url)).complete(of_size(6000))
    assert (caught.value.kind, caught.value.window) == ("context_overflow", window)


@pytest.mark.parametrize("reported", [0, 10, 100, 1000, 1200, 5120])
async def test_a_constant_or_honest_count_is_no_cut(reported):
    with ModelServer(reporting(reported)) as server:
        assert (await LLM("m", server.url).complete(of_size(6000))).cost is None


async def test_cache_reads_and_writes_are_priced_apart_and_the_window_follows():
    usage = {"input_tokens": 1000, "cache_read_input_tokens": 10_000, "cache_creation_input_tokens": 2000}
    start = {"type": "message_start", "message": {"usage": usage | {"output_tokens": 100}}}
    with ModelServer(Raw(body=sse(start, *messages_events()))) as server:
        llm = LLM.anthropic("claude-haiku-4-5", "key", server.url)
        reply = await llm.complete(HELLO)
        assert reply.cost == pytest.approx((1000 * 1 + 10_000 * 0.1 + 2000 * 1.25 + 100 * 5) / 1e6)
        assert (await llm.describe()).window == 200_000


async def test_only_a_listed_hosted_model_is_priced():
    models = LLM.from_name("sonnet"), LLM.from_name("gpt"), LLM.openai("unheard-of"), LLM.ollama("gpt-5")
    assert [await llm.priced() for llm in models] == [True, True, False, False]
