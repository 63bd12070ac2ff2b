"""Ollama's window. The mock answers as Ollama 0.24 does; `recordings/` has the real server's own replies."""

import json

import pytest

from sai import LLM, Agent, Message, tool
from sai.core.errors import ModelError
from sai.core.messages import Image
from support.exchanges import HELLO
from support.model_server import ModelServer, Raw

pytestmark = pytest.mark.anyio

PAGES = {
    "/v1/models": {"data": [{"id": "m:latest", "owned_by": "library"}]},
    "/api/version": {"version": "0.24.0"},
    "/api/ps": {"models": []},
}
TOO_LONG = Raw(400, {}, {"error": "the input length exceeds the context length"})
NO_MEMORY = Raw(500, {}, {"error": "model requires more system memory (9 GiB) than is available (8 GiB)"})


def shown(largest=131_072, **more):
    return Raw(body={"model_info": {"general.architecture": "a", "a.context_length": largest}, **more})


def said(content="ok", reason="stop", read=0, written=1, **more):
    end = {"done": True, "done_reason": reason, "prompt_eval_count": read, "eval_count": written}
    return Raw(200, {}, f"{json.dumps({'message': {'content': content, **more}})}\n{json.dumps(end)}\n")


def of_size(tokens):
    return HELLO._replace(messages=[Message("user", "four" * tokens)])


def windows(server):
    return [request["options"]["num_ctx"] for request in server.requests if "options" in request]


async def test_the_window_doubles_with_the_work_up_to_a_ceiling_and_never_shrinks():
    with ModelServer(shown(), *[said()] * 5, pages=PAGES) as server:
        llm = LLM.ollama("m", base_url=server.url)
        for tokens in 10, 5000, 15_000, 10, 60_000:
            await llm.complete(of_size(tokens))
        with pytest.raises(ModelError) as caught:
            await llm.complete(of_size(70_000))
    assert windows(server) == [16_384, 16_384, 32_768, 32_768, 65_536]
    assert (caught.value.kind, caught.value.window, (await llm.describe()).window) == (
        "context_overflow",
        65_536,
        65_536,
    )
    assert (set(server.paths[1:]), server.requests[1]["truncate"]) == ({"/api/chat"}, False)


@pytest.mark.parametrize(
    ("show", "loaded", "limit", "first", "ceiling"),
    [
        (shown(8192), None, None, 8192, 8192),
        (shown(), 8192, None, 8192, 65_536),
        (shown(), 131_072, None, 131_072, 131_072),
        (shown(parameters="stop x\nnum_ctx    100000"), None, None, 100_000, 100_000),
        (shown(), None, 6000, 6000, 6000),
        (shown(), None, 10**6, 16_384, 131_072),
    ],
)
async def test_the_model_the_server_and_the_user_all_have_a_say(show, loaded, limit, first, ceiling):
    pages = PAGES | {"/api/ps": {"models": [{"name": "m:latest", "context_length": loaded}]}}
    with ModelServer(show, said(), pages=pages) as server:
        llm = LLM.ollama("m", base_url=server.url, context_window=limit)
        await llm.complete(HELLO)
        assert (windows(server), (await llm.describe()).window) == ([first], ceiling)


@pytest.mark.parametrize(
    ("trouble", "second"),
    [(TOO_LONG, 32_768), (said("half", "length", 10, 16_374), 32_768), (NO_MEMORY, 8192)],
    ids=["prompt", "reply", "memory"],
)
async def test_a_window_that_proves_wrong_is_changed(trouble, second):
    with ModelServer(shown(), trouble, said(), pages=PAGES) as server:
        reply = await LLM.ollama("m", base_url=server.url, max_retries=0).complete(HELLO)
    assert (reply.message.content, windows(server)) == ("ok", [16_384, second])


async def test_behind_a_plain_address_ollama_is_found_before_a_prompt_could_be_cut():
    with ModelServer("ok", shown(), said(), pages=PAGES) as server:
        llm = LLM("m", server.url)
        for tokens in 10, 5000:
            await llm.complete(of_size(tokens))
    assert server.paths == ["/v1/chat/completions", "/api/show", "/api/chat"]


@pytest.mark.parametrize(("show", "options"), [([shown(remote_host="https://cloud")], {}), ([], {"wire": "chat"})])
async def test_a_cloud_model_or_a_format_that_the_user_chose_is_left_alone(show, options):
    with ModelServer(*show, "ok", pages=PAGES) as server:
        await LLM.ollama("m", base_url=server.url, **options).complete(HELLO)
    assert server.paths[-1] == "/v1/chat/completions"


def test_calls_reasoning_images_and_tuning_go_in_ollamas_own_form():
    @tool
    def ring(times: int) -> str:
        """Ring."""
        return "rung"

    ringing = {"id": "c", "function": {"name": "ring", "arguments": {"times": 2}}}
    with ModelServer(shown(), said("", thinking="hm", tool_calls=[ringing]), said(), pages=PAGES) as server:
        llm = LLM.ollama("m", base_url=server.url, effort="high", temperature=0, extra_body={"options": {"seed": 1}})
        assert Agent(llm, tools=[ring]).ask("go", images=[Image("image/png", "aGk=")]).answer == "ok"
    last = server.requests[-1]
    assert last["messages"] == [
        {"role": "user", "content": "go", "images": ["aGk="]},
        {"role": "assistant", "content": "", "thinking": "hm", "tool_calls": [ringing]},
        {"role": "tool", "content": "rung", "tool_call_id": "c", "tool_name": "ring"},
    ]
    assert (last["think"], last["options"]) == ("high", {"temperature": 0, "num_ctx": 16_384, "seed": 1})
    assert server.contents[-1].startswith(server.contents[-2][:-2])
