import asyncio
import json
import os
import random
from pathlib import Path

import pytest

from sai import LLM, Reasoning, Text
from sai.core.errors import ModelError
from sai.llm.http import Body
from support.exchanges import HELLO, Seen
from support.model_server import ModelServer, Raw

pytestmark = pytest.mark.anyio

# Other people's recordings are not part of the project. They are read too if they lie beside it.
PUBLIC = Path(os.environ.get("WIRE_RECORDINGS") or Path(__file__).parents[3] / "shared" / "wire")
RECORDINGS = sorted([*Path(__file__).with_name("recordings").glob("*.json"), *PUBLIC.glob("*.json")])


@pytest.fixture(params=[1, 7, 301, 10**6])
def read_size(request, monkeypatch):
    """The network would join small writes again, so the reads themselves are cut."""
    read, rest = Body.read, bytearray()

    async def read_some(body):
        if not rest:
            rest.extend(await read(body))
        piece = bytes(rest[: request.param])
        del rest[: request.param]
        return piece

    monkeypatch.setattr(Body, "read", read_some)


@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: path.stem)
async def test_a_recording_gives_its_result_wherever_the_reads_end(path, read_size):
    recording, seen = json.loads(path.read_text()), Seen()
    expected = recording["expected"]
    with ModelServer(Raw(recording["status"], recording["headers"], recording["body"])) as server:
        llm = LLM("m", server.url, wire=recording["wire"], max_retries=0)
        (reply,) = await asyncio.gather(llm.complete(HELLO, seen), return_exceptions=True)
    if error := expected["error"]:
        assert (reply.kind, reply.retry_after) == (error["kind"], error["retry_after_s"])
        assert error["retryable"] in (None, reply.retryable)
        return
    message = reply.message
    assert (message.content, seen.text(Text), reply.finish) == (expected["text"], expected["text"], expected["finish"])
    assert seen.text(Reasoning) == (expected.get("reasoning_text") or "")
    assert all(opaque in json.dumps(message.thought.replay) for opaque in expected.get("reasoning_opaque") or ())
    for call, wanted in zip(message.calls, expected["tool_calls"], strict=True):
        assert (call.id, call.name) == (wanted["id"] or call.id, wanted["name"])
        assert call.arguments == wanted.get("raw_arguments") or json.loads(call.arguments) == wanted["arguments"]
    output = (expected["output_tokens"] or 0) + expected.get("extra_output_tokens", 0)
    assert reply.usage == (expected["input_tokens"] or 0, output, expected["cached_tokens"] or 0)


@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: path.stem)
async def test_a_recording_cut_short_is_an_error_and_never_half_a_call(path):
    recording = json.loads(path.read_text())
    body = recording["body"][: random.Random(path.name).randrange(len(recording["body"]) // 4)]
    with ModelServer(Raw(recording["status"], recording["headers"], body)) as server, pytest.raises(ModelError):
        await LLM("m", server.url, wire=recording["wire"], max_retries=0).complete(HELLO)
