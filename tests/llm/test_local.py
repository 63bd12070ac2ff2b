import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from sai.core.errors import ModelError
from sai.core.messages import Call, Message
from sai.llm.local.backend import _as_text, _reporting
from sai.llm.local.lookup import Lookup

pytestmark = pytest.mark.anyio


def test_past_calls_reach_a_template_that_would_drop_them():
    turn = [Message("assistant", "", (Call("a", "read", '{"path": "x"}'),)), Message("tool", "text", call_id="a")]
    assert [item["content"] for item in _as_text(turn)] == [
        '<tool_call>\n{"name": "read", "arguments": {"path": "x"}}\n</tool_call>',
        "<tool_response>\ntext\n</tool_response>",
    ]


async def test_cancelling_ends_the_working_thread_at_its_next_report():
    shown, ended = asyncio.Event(), threading.Event()

    def generate(report):
        report("first")
        try:
            while not ended.wait(0.002):
                report("")
        except ModelError:
            ended.set()

    async def show(text):
        shown.set()

    with ThreadPoolExecutor(1) as worker:
        task = asyncio.create_task(_reporting(generate, show, worker))
        await shown.wait()
        task.cancel()
        await asyncio.wait([task])
    assert ended.is_set()


def test_a_guess_follows_the_longest_match_and_a_cautious_one_risks_less():
    tokens = [1, 2, 3, *range(20, 40), 9, 3, 7, 1, 2, 3]
    assert Lookup(tokens, cautious=False).guess() == list(range(20, 31))
    assert Lookup(tokens, cautious=True).guess() == list(range(20, 25))
    assert [Lookup([5, 6, 7, 5], cautious).guess() for cautious in (False, True)] == [[6, 7, 5], []]
