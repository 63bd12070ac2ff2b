"""Tool calls that a model wrote as text."""

import json
import re
from collections.abc import Collection

from sai.core.errors import ToolError
from sai.core.messages import Call, Json, new_call_id
from sai.tools.arguments import parse

_TAGGED = r"""(?msx)
    (?: ^ | (?<=>) ) [ \t]*  # <tool_call>{"name": "read", ...}</tool_call>, whose end may be missing
    <tool_(?:call|response)> (.*?) (?: </tool_(?:call|response)> | \Z )
"""
_ON_ITS_OWN_LINES = r"""(?mx)
    ^ \{ \s* "name" (?s:.*?) \} [ \t]* (?= \n\n | \n?\Z )  # {"name": "read", ...}, up to the end of a paragraph
"""
_QWEN_CALL = r"(?s)<function=([\w.-]+)>(.*?)</function>"
# Qwen often drops the opening <tool_call>, and sometimes the line break before it too.
_QWEN_ENDING = r"""(?sx)
    (?: ^ | (?<=[\n.:!]) ) [ \t]*  # I will look.<function=read>...</function>
    (?: <function=[\w.-]+> (?:(?!</function>).)* </function> (?:\s|</?tool_call>)* )+ \Z
"""
_ANNOUNCEMENT = r"(?i)\b(let's|let me|i'll|i will|i need to|here's the|here is the|call the)\b[^\n]*[:.]$"
_ILLUSTRATION = r"(?i)\b(example|e\.g|instance|such as|like|would|could|might|format|syntax|never|don't|do not)\b"


def new_call(name: str, arguments: Json) -> Call:
    """A call of the tool `name`, with an id of its own."""
    return Call(new_call_id(), name, json.dumps(arguments, ensure_ascii=False))


def recover(text: str, tools: Collection[str], at_work: bool) -> tuple[str, list[Call]]:
    """The prose before the calls in `text`, and the calls. An example quoted in prose is never one.

    A call counts when it opens the reply, or is in the chat template's own tags outside a code fence. When the model
    is `at_work` on a change, so does one on its own line that the line before announces.
    """
    if "name" not in text and "<function=" not in text:  # spares most replies the patterns below
        return text, []
    finders = [_as_the_whole_reply, _in_tags, _in_qwens_ending, _as_the_opening]
    if at_work:
        finders.append(_after_an_announcement)
    for find in finders:
        prose, calls = find(text, tools)
        if calls:
            return prose, calls
    return text, []


def _as_the_whole_reply(text: str, tools: Collection[str]) -> tuple[str, list[Call]]:
    unfenced = re.sub(r"(?s)\A```\w*\n(.*)```\Z", r"\1", text.strip())
    return "", _calls(unfenced, tools)


def _in_tags(text: str, tools: Collection[str]) -> tuple[str, list[Call]]:
    tags = [tag for tag in re.finditer(_TAGGED, text) if not _is_quoted(text[: tag.start()])]
    if not tags:
        return text, []
    return text[: tags[0].start()].strip(), [call for tag in tags for call in _calls(tag[1], tools)]


def _in_qwens_ending(text: str, tools: Collection[str]) -> tuple[str, list[Call]]:
    ending = "</function>" in text and re.search(_QWEN_ENDING, text)
    if not ending or _is_quoted(text[: ending.start()]):
        return text, []
    return text[: ending.start()].strip(), _calls(ending[0], tools)


def _as_the_opening(text: str, tools: Collection[str]) -> tuple[str, list[Call]]:
    """What follows the first paragraph is dropped, since it is the model's guess at the result."""
    first, _, rest = text.strip().partition("\n\n")
    if re.search(_ILLUSTRATION, rest[:300]):
        return text, []
    return "", _calls(first.strip("()"), tools)


def _after_an_announcement(text: str, tools: Collection[str]) -> tuple[str, list[Call]]:
    line = re.search(_ON_ITS_OWN_LINES, text)
    if not line:
        return text, []
    before = text[: line.start()].strip()
    if not re.search(_ANNOUNCEMENT, before[-300:]) or _is_quoted(before):
        return text, []
    return before, _calls(line[0], tools)


def _is_quoted(before: str) -> bool:
    last_sentence = re.split(r"\n|\. ", before.strip()[-300:])[-1]
    return before.count("```") % 2 == 1 or bool(re.search(_ILLUSTRATION, last_sentence))


def _qwen_calls(text: str, tools: Collection[str]) -> list[Call]:
    found = re.findall(_QWEN_CALL, text)
    rest = re.sub(r"\s|</?tool_call>", "", re.sub(_QWEN_CALL, "", text))
    if rest or not all(name in tools for name, _ in found):
        return []
    parameter = r"(?s)<parameter=([\w-]+)>\n?(.*?)\n?</parameter>"
    return [new_call(name, dict(re.findall(parameter, body))) for name, body in found]


def _calls(text: str, tools: Collection[str]) -> list[Call]:
    """The calls that make up all of `text`."""
    text = text.strip()
    if text.startswith("<function="):
        return _qwen_calls(text, tools)
    if not (text.startswith(("{", "[")) and text.endswith(("}", "]")) and "name" in text):
        return []
    as_list = text if text.startswith("[") else f"[{text}]"
    try:
        entries = parse(f'{{"calls": {as_list}}}')["calls"]
        functions = [entry.get("function", entry) for entry in entries]
        given = [(each["name"], each.get("arguments", each.get("parameters"))) for each in functions]
        if all(name in tools and isinstance(arguments, dict | str) for name, arguments in given):
            return [new_call(name, each if isinstance(each, dict) else parse(each)) for name, each in given]
    except ToolError, KeyError, TypeError, AttributeError:
        pass  # Some other JSON.
    return []
