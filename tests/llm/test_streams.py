import contextlib
import copy
import json
import random
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sai import LLM, Notice, Reasoning, Text
from sai.core.errors import ModelError
from sai.core.messages import Message
from sai.llm.wires.draft import Draft
from sai.llm.wires.sse import DONE, Events
from support.exchanges import HELLO, Seen, messages_events, reply_to, responses_events
from support.model_server import ModelServer, Raw, chunk, sse

pytestmark = pytest.mark.anyio


def part(name=None, arguments=None, **fields):
    return {"function": {"name": name, "arguments": arguments}, **fields}


A, B = '{"a":1}', '{"b":2}'
TWO_CALLS = {
    "no index": [[part("f", '{"a"', id="x")], [part(None, ":1}")], [part("g", B, id="y")]],
    "all at index 0": [[part("f", A, id="x", index=0)], [part("g", B, id="y", index=0)]],
    "first index is 1": [[part("f", A, id="x", index=1)], [part("g", B, id="y", index=2)]],
    "no index and empty ids": [[part("f", A, id="")], [part("g", B, id="")]],
    "one id twice": [[part("f", A, id="0", index=0), part("g", B, id="0", index=1)]],
    "interleaved": [[part("f", index=0), part("g", index=1)], [part(None, B, index=1)], [part(None, A, index=0)]],
    "repeated and blank names": [
        [part("f", '{"a"', id="x", index=0)],
        [part("f", ":1", id="x", index=0)],
        [part("", "}", id="", index=0), part("g", {"b": 2}, index=1)],
    ],
}


@pytest.mark.parametrize("deltas", TWO_CALLS.values(), ids=TWO_CALLS)
async def test_calls_are_told_apart_however_they_are_numbered(deltas):
    reply = await reply_to(*(chunk(tool_calls=calls) for calls in deltas), chunk("stop"))
    calls = reply.message.calls
    assert [(call.name, json.loads(call.arguments)) for call in calls] == [("f", {"a": 1}), ("g", {"b": 2})]
    assert len({call.id for call in calls} - {""}) == 2
    assert reply.finish == "tool_calls"


@pytest.mark.parametrize(("finish", "arguments"), [("tool_calls", "{}"), ("length", "")])
async def test_empty_arguments_mean_none_unless_the_limit_cut_them(finish, arguments):
    reply = await reply_to(chunk(tool_calls=[part("f", "")]), chunk(finish), "[DONE]")
    assert (reply.finish, reply.message.calls[0].arguments) == (finish, arguments)


async def test_a_call_cut_by_the_limit_is_kept_in_every_format():
    added = {"type": "response.output_item.added", "item": {"type": "function_call", "call_id": "c", "name": "f"}}
    cut = {"type": "response.incomplete", "response": {"incomplete_details": {"reason": "max_output_tokens"}}}
    blocks = messages_events({"type": "tool_use", "id": "c", "name": "f", "input": {}}, stop_reason="max_tokens")
    for reply in await reply_to(added, cut, wire="responses"), await reply_to(*blocks, "[DONE]", wire="messages"):
        assert (reply.finish, reply.message.calls) == ("length", (("c", "f", ""),))


@pytest.mark.parametrize(
    ("content", "reasoning", "answer"),
    [
        ("\n<think>a < b</think>\n\nyes", "a < b", "yes"),
        ("use a <think> tag", "", "use a <think> tag"),
        ("<think>never ends</th", "never ends</th", ""),
        ("<thin", "", "<thin"),
    ],
)
async def test_think_tags_are_set_apart_even_letter_by_letter(content, reasoning, answer):
    draft, seen = Draft(), Seen()
    for letter in content:
        draft.say(letter)
        await draft.flush(seen)
    await draft.flush(seen, last=True)
    assert (seen.text(Reasoning), seen.text(Text), draft.reply("m", ()).message.content) == (reasoning, answer, answer)


async def test_a_reply_that_spent_its_limit_on_reasoning_says_so():
    await reply_to(chunk(reasoning="hm"), chunk("length"), emit=(seen := Seen()))
    assert "whole output limit on reasoning" in seen.text(Notice)


async def test_usage_nested_in_a_choice_and_a_stated_cost_are_read():
    usage = {"prompt_tokens": 9, "completion_tokens": 2, "cached_tokens": 4, "cost": 0.5}
    reply = await reply_to({"choices": [{"delta": {}, "finish_reason": "stop", "usage": usage}]})
    assert (reply.usage, reply.cost) == ((9, 2, 4), 0.5)


async def test_a_surrogate_pair_split_between_chunks_is_rejoined():
    assert (await reply_to(chunk(content="\ud83d"), chunk("stop", content="\ude00"))).message.content == "😀"


async def test_a_burst_of_chunks_is_not_an_event_each():
    pieces = [sse(chunk(content="x"))] * 2000 + [sse("[DONE]")]
    with ModelServer(Raw(body="".join(pieces))) as server:
        await LLM("m", server.url).complete(HELLO, seen := Seen())
    assert seen.text(Text) == "x" * 2000
    assert len(seen) < 200


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        (sse(chunk(content="no end")), "server"),
        ('error: {"message": "maximum context length is 900 tokens"}\n\n', "context_overflow"),
        ("event: error\ndata: overloaded\n\n", "server"),
        (sse({"type": "error", "error": {"type": "rate_limit_error"}}), "rate_limit"),
        (sse(chunk("content_filter")), "refusal"),
        (sse(chunk("error"), "[DONE]"), "server"),
        ("data: " + "[" * 100_000 + "\n\n", "server"),
    ],
    ids=range(7),
)
async def test_a_failure_inside_a_200_is_an_error(body, kind):
    with ModelServer(Raw(body=body)) as server, pytest.raises(ModelError) as caught:
        await LLM("m", server.url, max_retries=0).complete(HELLO)
    assert caught.value.kind == kind


@given(st.sampled_from(["\n", "\r\n", "\r"]), st.lists(st.integers(0, 90)))
def test_events_do_not_depend_on_line_ends_or_cuts(newline, cuts):
    text = '\ufeff: comment\n\ndata:{"a":\ndata: "é\u2028"}\n\nevent: x\ndata: 2\ndata: [DONE]'
    data, events = text.replace("\n", newline).encode(), Events()
    edges = [0, *sorted(cuts), None]
    found = [event for start, end in pairwise(edges) for event in events.feed(data[start:end])]
    assert [*found, *events.close()] == [{"a": "é\u2028"}, 2, DONE]


SEEDS = {
    "chat": [
        chunk(content=[{"text": "a", "thinking": [{"text": "b"}]}], reasoning_details=[{"type": "t", "text": "c"}] * 2),
        chunk("stop", tool_calls=[part("f", A, id="x", index=0, extra_content={"k": 1})], reasoning="r"),
        {"usage": {"prompt_tokens": 1, "total_tokens": 2, "cost": 1, "prompt_tokens_details": {"cached_tokens": 1}}},
    ],
    "responses": responses_events(
        {"type": "reasoning", "id": "r", "summary": [{"text": "s"}], "encrypted_content": "e"},
        {"type": "message", "id": "m", "content": [{"text": "t"}]},
        {"type": "function_call", "call_id": "c", "name": "f", "arguments": A},
        usage={"input_tokens": 1, "input_tokens_details": {"cached_tokens": 1}},
    ),
    "messages": [
        {"type": "message_start", "message": {"usage": {"input_tokens": 1}}},
        *messages_events(
            {"type": "thinking", "thinking": "t", "signature": "s"},
            {"type": "text", "text": "t"},
            {"type": "tool_use", "id": "c", "name": "f", "input": {"a": 1}},
        ),
    ],
}
JUNK = [None, True, -1, 1e400, 10**400, "", "x", "\ud800", [], [None], [[]], {}, {"type": []}, {"error": 5}]


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@pytest.mark.parametrize("wire", SEEDS)
async def test_a_damaged_stream_gives_an_error_or_a_reply_that_can_be_sent_back(wire):
    chance, replies = random.Random(wire), 0
    with ModelServer() as server:
        llm = LLM("m", server.url, wire=wire, max_retries=0)
        for _ in range(250):
            events = json.loads(json.dumps(SEEDS[wire]))
            holder, key = chance.choice(list(places(events)))
            holder[key] = copy.deepcopy(chance.choice(JUNK))
            body = bytearray(sse(*map(json.dumps, events)).encode())
            if chance.random() < 0.2:
                body[chance.randrange(len(body))] = chance.randrange(256)
            server.replies.clear()
            server.replies += [Raw(body=bytes(body)), Raw(body=sse(*SEEDS[wire]))]
            with contextlib.suppress(ModelError):
                message = (await llm.complete(HELLO)).message
                assert all(isinstance(field, str) for call in message.calls for field in (*call, message.content))
                await llm.complete(HELLO._replace(messages=[*HELLO.messages, message, Message("user", "more")]))
                replies += 1
    assert 0 < replies < 250
