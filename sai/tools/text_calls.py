"""Tool calls that a model wrote as text."""

import json
import os
import re
from collections.abc import Collection

from sai.core.errors import ToolError
from sai.core.messages import Call, Json
from sai.tools.arguments import parse

_TAGGED = r"(?ms)(?:^|(?<=>))[ \t]*<tool_(?:call|response)>(.*?)(?:</tool_(?:call|response)>|\Z)"
_QWEN_CALL = r"(?s)<function=([\w.-]+)>(.*?)</function>"
# Qwen often drops the opening <tool_call>, and sometimes the line break before it too.
_QWEN_ENDING = r"""(?sx)
    (?: ^ | (?<=[\n.:!]) ) [ \t]*  # I will look.<function=read>...</function>
    (?: <function=[\w.-]+> (?:(?!</function>).)* </function> (?:\s|</?tool_call>)* )+ \Z
"""
_ANNOUNCEMENT = r"(?i)\b(let's|let me|i'll|i will|i need to|here's the|here is the|call the)\b[^\n]*[:.]$"
_ILLUSTRATION = r"(?i)\b(example|e\.g|instance|such as|like|would|could|might|format|syntax|never|don't|do not)\b"


def new_call(name: str, arguments: Json) -> Call:
    return Call(f"call_{os.urandom(8).hex()}", name, json.dumps(arguments, ensure_ascii=False))


def recover(text: str, tools: Collection[str], at_work: bool) -> tuple[str, list[Call]]:
    """The prose before the calls in `text`, and the calls. An example quoted in prose is never one.

    A call counts when it opens the reply, or is in the chat template's own tags outside a code fence. When the model
    is `at_work` on a change, so does one on its own line that the line before announces.
    """
    if "name" not in text and "<function=" not in text:  # spares most replies the patterns below
        return text, []
    if whole := _calls(re.sub(r"\A```\w*\n(.*)```\Z", r"\1", text.strip(), flags=re.DOTALL), tools):
        return "", whole
    tags = [tag for tag in re.finditer(_TAGGED, text) if not _is_quoted(text[: tag.start()])]
    if tagged := [call for tag in tags for call in _calls(tag[1], tools)]:
        return text[: tags[0].start()].strip(), tagged
    if "</function>" in text and (ending := re.search(_QWEN_ENDING, text)):
        before = text[: ending.start()]
        if not _is_quoted(before) and (untagged := _calls(ending[0], tools)):
            return before.strip(), untagged
    first, _, rest = text.strip().partition("\n\n")
    if (opening := _calls(first.strip("()"), tools)) and not re.search(_ILLUSTRATION, rest[:300]):
        return "", opening  # What follows is the model's guess at the result.
    if at_work and (line := re.search(r'(?m)^\{\s*"name"(?s:.*?)\}[ \t]*(?=\n\n|\n?\Z)', text)):
        before = text[: line.start()].strip()
        if re.search(_ANNOUNCEMENT, before[-300:]) and not _is_quoted(before) and (found := _calls(line[0], tools)):
            return before, found
    return text, []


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
    try:
        entries = parse(f'{{"calls": {text if text.startswith("[") else f"[{text}]"}}}')["calls"]
        functions = [entry.get("function", entry) for entry in entries]
        given = [(each["name"], each.get("arguments", each.get("parameters"))) for each in functions]
        if all(name in tools and isinstance(arguments, dict | str) for name, arguments in given):
            return [new_call(name, each if isinstance(each, dict) else parse(each)) for name, each in given]
    except (ToolError, KeyError, TypeError, AttributeError):
        pass  # Some other JSON.
    return []
