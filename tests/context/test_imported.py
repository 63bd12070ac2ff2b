import pytest

from sai.context.conversation import from_openai
from sai.core.errors import ConfigError
from sai.core.messages import Call, Image, Message


def picture(url):
    parts = [{"type": "text", "text": "see"}, {"type": "image_url", "image_url": {"url": url}}]
    return {"role": "user", "content": parts}


def test_text_images_and_calls_carry_over():
    call = {"id": "a", "type": "function", "function": {"name": "f", "arguments": {"n": 1}}}
    given = [
        picture("data:image/png;base64,AAAA"),
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "a", "content": "2"},
        Message("assistant", "two"),
    ]
    assert from_openai(given) == [
        Message("user", "see", images=(Image("image/png", "AAAA"),), request="see"),
        Message("assistant", "", (Call("a", "f", '{"n": 1}'),)),
        Message("tool", "2", call_id="a"),
        given[3],
    ]


@pytest.mark.parametrize(
    ("bad", "complaint"),
    [
        ("hello", "needs a dict"),
        ({"content": "x"}, "'role'"),
        ({"role": "system", "content": "x"}, "system_prompt="),
        ({"role": "human", "content": "x"}, "use user, assistant or tool"),
        ({"role": "user", "content": 3}, "'content'"),
        ({"role": "user", "content": [{"type": "input_audio"}]}, "input_audio"),
        (picture("cat.png"), "data URL"),
        ({"role": "assistant", "tool_calls": [{"id": "a"}]}, "'function'"),
        ({"role": "tool", "tool_call_id": "a", "content": "x"}, "no earlier message"),
    ],
)
def test_a_bad_message_is_named_by_position_and_cause(bad, complaint):
    with pytest.raises(ConfigError, match=rf"messages\[1\] .*{complaint}"):
        from_openai([{"role": "user", "content": "hi"}, bad])
