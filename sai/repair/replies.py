"""Taking the code in a reply for calls of `write`."""

from collections.abc import Mapping

from sai.code.test_files import is_test_path
from sai.core.messages import Reply
from sai.loop import gives_up
from sai.tools.text_calls import new_call


def may_hold_edits(reply: Reply) -> bool:
    """Whether it is whole, calls no tool, and does not give up."""
    return not (reply.message.calls or reply.finish == "length" or gives_up(reply.message.content))


def without_tests(edits: Mapping[str, str]) -> dict[str, str]:
    """In a repair, a test in a reply is a quotation and no edit."""
    return {path: text for path, text in edits.items() if not is_test_path(path)}


def with_writes(reply: Reply, edits: Mapping[str, str]) -> Reply:
    """The reply, as if it had called `write` with each of these texts."""
    calls = [new_call("write", {"path": path, "content": text}) for path, text in edits.items()]
    return reply._replace(message=reply.message._replace(calls=tuple(calls)))
