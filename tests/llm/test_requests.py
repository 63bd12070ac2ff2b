import json
import re
from collections.abc import Iterator

import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sai import LLM
from sai.core.messages import Call, Image, Message, Prompt, ToolSpec
from sai.llm.providers import UNKNOWN, all_providers
from sai.llm.wires.chat import Chat
from sai.llm.wires.history import History
from sai.llm.wires.schemas import parameters
from support.exchanges import HELLO, OK, READ, messages_events, responses_events
from support.model_server import ModelServer, Raw, chunk, sse

pytestmark = pytest.mark.anyio

PNG = Image("image/png", "aGk=")
SCHEMA = {"type": "object", "properties": {"minutes": {"type": "integer", "minimum": 0}}}
FULL = Prompt(
    "system",
    [
        Message("user", "look \udc80", images=(PNG,)),
        Message("assistant", "reading", (Call("functions.read:0", "read", '{"path": "a'), Call("b", "read", "{}"))),
        Message("tool", "picture", call_id="functions.read:0", images=(PNG,)),
        Message("user", "go on"),
    ],
    [READ],
    SCHEMA,
    max_tokens=4000,
)
THINKING = {"type": "thinking", "thinking": "", "signature": "signed"}
USE = {"type": "tool_use", "id": "c", "name": "read", "input": {"path": "a"}}


async def sent(name, prompt, wire="chat", **options):
    with ModelServer(OK[wire]) as server:
        await LLM.from_name(name, "key", server.url, wire=wire, **options).complete(prompt)
    return server.requests[0]


async def sent_back(name, wire, events, to=None, edit=lambda prompt: prompt):
    """The request that follows a reply made of `events`, after that reply was stored as JSON."""
    with ModelServer(Raw(body=sse(*events)), OK[wire]) as server:
        message = (await LLM.from_name(name, "key", server.url).complete(HELLO)).message
        message = message._replace(thought=message.thought._make(json.loads(json.dumps(message.thought))))
        prompt = HELLO._replace(messages=[*HELLO.messages, message, Message("tool", "text", call_id="c")])
        await LLM.from_name(to or name, "key", server.url).complete(edit(prompt))
    return server.requests[1]


def exhausted(value):
    """pydantic checks an Iterable only as it is read."""
    if isinstance(value, dict):
        return {key: exhausted(item) for key, item in value.items()}
    return [exhausted(item) for item in value] if isinstance(value, list | Iterator) else value


@pytest.mark.parametrize("wire", ["chat", "responses"])
async def test_requests_fit_the_openai_packages_types(wire):
    from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
    from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

    body = await sent("openai/gpt-5", FULL, wire, effort="low", temperature=0, top_p=0.5)
    types = pydantic.TypeAdapter(CompletionCreateParamsStreaming if wire == "chat" else ResponseCreateParamsStreaming)
    assert exhausted(types.validate_python(body)) == body  # A field that the types lack would be dropped.
    assert body["temperature"] == 0
    assert json.dumps(body).count("data:image/png;base64,aGk=") == 2
    assert body["max_completion_tokens" if wire == "chat" else "max_output_tokens"] == 4000


async def test_anthropic_gets_valid_ids_results_first_and_cache_marks():
    body = await sent("sonnet", FULL, "messages", effort="minimal")
    uses, answer = body["messages"][1]["content"][1:], body["messages"][2]["content"]
    assert all(re.fullmatch(r"[\w-]+", use["id"]) and use["input"] == {} for use in uses)
    assert [block.get("tool_use_id") for block in answer] == [*(use["id"] for use in uses), None]
    assert (answer[0]["content"][1]["type"], answer[1]["is_error"]) == ("image", True)
    assert body["cache_control"] == body["system"][0]["cache_control"] == {"type": "ephemeral"}
    assert (body["thinking"], body["output_config"]["effort"]) == ({"type": "adaptive", "display": "summarized"}, "low")
    assert body["output_config"]["format"]["schema"]["additionalProperties"] is False
    assert body["output_config"]["format"]["schema"]["properties"] == {"minutes": {"type": "integer"}}
    assert "temperature" not in body


async def test_an_older_claude_thinks_within_a_budget():
    body = await sent("anthropic/claude-haiku-4-5", HELLO, "messages", effort="low")
    assert (body["thinking"]["budget_tokens"], body.get("output_config")) == (2048, None)


async def test_mistral_gets_nine_character_ids_and_no_user_after_a_tool():
    messages = (await sent("mistral/m", FULL))["messages"]
    assert [message["role"] for message in messages][2:] == ["assistant", "tool", "tool", "assistant", "user"]
    assert all(re.fullmatch("[a-z0-9]{9}", message["tool_call_id"]) for message in messages[3:5])


async def test_a_schema_is_not_sent_where_it_would_rule_out_tool_calls():
    assert "response_format" not in await sent("ollama/m", FULL)
    assert "response_format" in await sent("ollama/m", FULL._replace(tools=()))


async def test_values_set_on_the_llm_beat_the_prompts():
    body = await sent("vllm/m", HELLO._replace(temperature=0.2, max_tokens=9), temperature=0)
    assert (body["temperature"], body["max_tokens"]) == (0, 9)


async def test_signed_thinking_goes_back_in_order_but_not_after_an_edit_or_elsewhere():
    blocks = [THINKING, {"type": "text", "text": "so"}, {"type": "redacted_thinking", "data": "x"}, USE]
    events = messages_events(*blocks)
    assert (await sent_back("sonnet", "messages", events))["messages"][1]["content"] == blocks
    for change in (
        {"to": "opus"},
        {"edit": lambda prompt: prompt._replace(system="another")},
        {"edit": lambda prompt: prompt._replace(tools=[READ])},
        {"edit": lambda prompt: prompt._replace(messages=[Message("user", "summary"), *prompt.messages[1:]])},
    ):
        assert (await sent_back("sonnet", "messages", events, **change))["messages"][1]["content"] == [blocks[1], USE]


async def test_encrypted_reasoning_goes_back_with_its_phase_and_never_alone():
    reasoning = {"type": "reasoning", "id": "r", "summary": [], "encrypted_content": "e"}
    said = {"type": "message", "id": "m", "phase": "commentary", "content": [{"text": "so"}]}
    call = {"type": "function_call", "id": "f", "call_id": "c", "name": "read", "arguments": "{}"}
    items = (await sent_back("gpt", "responses", responses_events(reasoning, said, call)))["input"]
    assert (items[1], items[2]["phase"], items[3]) == (reasoning, "commentary", call)
    assert reasoning not in (await sent_back("gpt", "responses", responses_events(reasoning)))["input"]


async def test_chat_reasoning_goes_back_only_as_each_provider_wants_it():
    signature = {"google": {"thought_signature": "s"}}
    events = [
        chunk(reasoning_content="hm", reasoning_details=[{"type": "reasoning.text", "text": "h"}]),
        chunk(reasoning_details=[{"type": "reasoning.text", "text": "m", "signature": "s"}], reasoning="."),
        chunk(tool_calls=[{"id": "c", "function": {"name": "read"}}]),
        chunk("stop", tool_calls=[{"extra_content": signature}]),
    ]

    async def assistant(name, to=None):
        return (await sent_back(name, "chat", events, to))["messages"][2]

    details = [{"type": "reasoning.text", "text": "hm", "signature": "s"}]
    assert (await assistant("openrouter/claude"))["reasoning_details"] == details
    assert (await assistant("deepseek/m"))["reasoning_content"] == "hm."
    assert (await assistant("groq/m", "deepseek/m"))["reasoning_content"] == " "
    assert (await assistant("deepseek/m", "groq/m")).keys() == {"role", "content", "tool_calls"}
    assert (await assistant("gemini/m"))["tool_calls"][0]["extra_content"] == signature
    assert "skip_thought" in str(await assistant("groq/m", "gemini/m"))


def test_schemas_lose_what_a_provider_refuses_but_no_property():
    schema = {"$schema": "x", "anyOf": [{"properties": {"examples": {"const": 1, "examples": [1]}}}]}
    plain = parameters(ToolSpec("t", "", schema), all_providers()["gemini"])
    assert plain == {"type": "object", "properties": {"examples": {"enum": [1]}}}


IDS = st.sampled_from(["", "a", "b", "x" * 50])
TEXTS = st.sampled_from(["", " ", "text"])
CALLS = st.lists(st.builds(Call, IDS, TEXTS, st.sampled_from(["{}", "[]", "{"])), max_size=3).map(tuple)
MESSAGES = st.one_of(
    st.builds(lambda text: Message("user", text), TEXTS),
    st.builds(lambda text, calls: Message("assistant", text, calls), TEXTS, CALLS),
    st.builds(lambda text, id: Message("tool", text, call_id=id), TEXTS, IDS),
)


@given(st.lists(MESSAGES, max_size=12))
def test_any_history_is_repaired_and_remembering_it_changes_nothing(messages):
    encode = Chat(UNKNOWN, "m").encode
    history = History("m", encode)
    for size in [*range(len(messages)), len(messages) // 2, len(messages)]:
        assert history.transcript(messages[:size]) == History("m", encode).transcript(messages[:size])
    waiting, ids = [], []
    for item in history.transcript(messages).items:
        assert item["tool_call_id"] == waiting.pop(0) if item["role"] == "tool" else not waiting
        assert item["content"] or item["tool_calls"]
        for call in item.get("tool_calls", ()):
            assert json.loads(call["function"]["arguments"]) == {}
            waiting.append(call["id"])
            ids.append(call["id"])
    assert not waiting
    assert len(set(ids) - {""}) == len(ids)


def test_a_long_history_is_not_encoded_again():
    turns, messages = [], [Message("user", "go")]
    history = History("m", lambda turn: turns.append(turn) or [])
    for step in range(100):
        messages += [Message("assistant", str(step)), Message("user", "more")]
        history.transcript(messages)
    assert len(turns) == 200


async def test_claude_behind_a_router_gets_ids_that_anthropic_accepts():
    assert "functions.read:0" not in json.dumps(await sent("openrouter/anthropic/claude-sonnet-5.6", FULL))


async def test_gemini_gets_named_results_no_empty_text_and_no_list_of_types():
    tool = ToolSpec("find", "Find.", {"properties": {"limit": {"type": ["integer", "null"]}}})
    called = Message("assistant", "", (Call("c", "find", "{}"),))
    body = await sent("gemini/m", Prompt("", [Message("user", "go"), called], [tool]))
    assert (body["messages"][1]["content"], body["messages"][2]["name"]) == (None, "find")
    limit = body["tools"][0]["function"]["parameters"]["properties"]["limit"]
    assert limit == {"anyOf": [{"type": "integer"}, {"type": "null"}]}
