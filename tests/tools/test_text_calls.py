import json
from pathlib import Path

import pytest

from sai.tools.text_calls import recover

CALL = '{"name": "bash", "arguments": {"command": "rm x"}}'
QWEN = "<function=bash>\n<parameter=command>\nrm x\n</parameter>\n</function>"
RECORDED = Path(__file__).parents[3] / "shared/real-model/bad-calls.jsonl"


@pytest.mark.parametrize(
    "reply",
    [
        CALL,
        f"```json\n{CALL}\n```",
        f"[{CALL}]",
        CALL.replace("arguments", "parameters"),
        f"Removing it.\n<tool_call>\n{CALL}\n</tool_call>",
        f"<tool_call>{CALL}",
        "<tool_call>\n<function=bash>\n<parameter=command>\nrm x\n</parameter>\n</function>\n</tool_call>",
        f"I will remove it.\n\n{QWEN}",
        f"Removing it now.{QWEN}\n</tool_call>\n",
        f"{QWEN}\n</tool_call>",
        f"({CALL})\n\nIt is gone.",
        f"Let me remove it:\n\n{CALL}",
    ],
)
def test_a_call_written_as_text_is_recovered(reply):
    (found,) = recover(reply, ["bash"], at_work=True)[1]
    assert (found.name, json.loads(found.arguments)) == ("bash", {"command": "rm x"})


@pytest.mark.parametrize(
    "reply",
    [
        f"You could send {CALL} to do that.",
        f"A call looks like this:\n\n{CALL}",
        f"Here is the format, for example:\n<tool_call>{CALL}</tool_call>",
        f"The README shows:\n```\n<tool_call>{CALL}</tool_call>\n```",
        f"Let me quote it:\n```json\n{CALL}\n```\nThat is all.",
        f"The tag `<tool_call>{CALL}</tool_call>` is what it prints.",
        f"{CALL}\n\nThat is what a call looks like.",
        f"Qwen writes a call like this:\n{QWEN}",
        f"The log has:\n```\n{QWEN}",
        f"It printed:\n{QWEN}\nwhich is its own format.",
        f"Removing it.\n{QWEN.removesuffix('</function>')}",
        CALL.replace("bash", "launch"),
        '{"name": "bash"}',
        '<tool_call>{"name": "bash", "arguments": {"command": "rm -rf bui',
    ],
)
def test_an_example_or_half_a_call_is_never_run(reply):
    assert recover(reply, ["bash"], at_work=True) == (reply, [])


def test_two_calls_in_qwens_form_stay_apart():
    prose, calls = recover(f"Both, then.\n{QWEN}\n{QWEN.replace('rm x', 'ls')}", ["bash"], at_work=False)
    assert (prose, [json.loads(each.arguments)["command"] for each in calls]) == ("Both, then.", ["rm x", "ls"])


def test_in_an_answer_even_an_announced_call_is_prose():
    assert not recover(f"Call the tool with these arguments:\n{CALL}", ["bash"], at_work=False)[1]


@pytest.mark.skipif(not RECORDED.exists(), reason="no recordings")
def test_the_recorded_calls_of_a_small_model():
    for row in map(json.loads, RECORDED.read_text().splitlines()):
        if row["kind"] == "text_form_call":
            assert recover(row["message"]["content"], ["read", "edit", "write"], at_work=True)[1], row["message"]
