"""The plain way of working: go on while the model calls tools."""

from collections.abc import Sequence
from typing import override

from sai.context.caller import Caller
from sai.core.errors import LimitReached, ModelError
from sai.core.events import Notice
from sai.core.messages import Message, Reply
from sai.loop import Guide, Next
from sai.tools.text_calls import recover
from sai.tools.toolbox import Toolbox

REPEATS_TO_WARN = 2
REPEATS_TO_STOP = 7
_WARNING = "You are repeating calls and getting the same results. Try something different, or stop and say why."


class Stuck(LimitReached):
    """The model gets nowhere, although the request has steps, money and time left."""


class ToolUse(Guide):
    """The guide of plain chat. In a project, `Supervisor` refines it."""

    def __init__(self, caller: Caller, toolbox: Toolbox) -> None:
        self.caller = caller
        self.toolbox = toolbox
        self.emit = caller.emit
        self._offers_tools = True
        self._outcomes: set[int] = set()
        self._repeats = 0

    @override
    def hear(self, steering: str) -> None:
        """The model reads it in the conversation."""

    @override
    async def ask(self) -> Reply | None:
        """The reply to the conversation. None if the model turns out not to take tools."""
        try:
            return self._with_text_calls(await self.caller.next_reply(self._offers_tools))
        except ModelError as error:
            if error.kind != "no_tools" or not self.caller.frame.tools:
                raise
        self.caller.frame = self.caller.frame._replace(tools=())
        await self.emit(Notice("retry", "This model cannot call tools; going on without them."))
        if advice := await self._without_tools():
            self.caller.conversation.add(Message("user", advice))
        return None

    @override
    async def review(self, message: Message, results: Sequence[Message]) -> Next:
        """Warn a model that repeats itself, and raise LimitReached if it goes on."""
        self._count_repeats(message, results)
        step = await self._decide(message, results)
        if self._is_repeating and not step.feedback:
            return step._replace(feedback=_WARNING)
        return step

    async def close(self) -> None:
        """End whatever it has running. Plain tool use has nothing."""

    async def _decide(self, message: Message, results: Sequence[Message]) -> Next:
        return Next() if message.calls else Next(message.content)

    async def _without_tools(self) -> str:
        """What to tell a model that turns out not to take tools."""
        return ""

    @property
    def _expects_action(self) -> bool:
        """Whether a call in a reply's text is more likely meant to run than to explain."""
        return False

    @property
    def _is_repeating(self) -> bool:
        return self._repeats >= REPEATS_TO_WARN

    def _with_text_calls(self, reply: Reply) -> Reply:
        if reply.message.calls or reply.finish == "length" or not self.toolbox.tools:
            return reply
        prose, calls = recover(reply.message.content, self.toolbox.tools, self._expects_action)
        return reply._replace(message=Message("assistant", prose, tuple(calls))) if calls else reply

    def _count_repeats(self, message: Message, results: Sequence[Message]) -> None:
        """Count the steps in a row that only repeated earlier calls, with the same results."""
        pairs = zip(message.calls, results, strict=True)
        outcomes = {hash((call.name, call.arguments, result.content)) for call, result in pairs}
        is_repeat = bool(outcomes) and outcomes <= self._outcomes
        self._repeats = self._repeats + 1 if is_repeat else 0
        self._outcomes |= outcomes
        if self._repeats >= REPEATS_TO_STOP:
            raise Stuck("the model kept repeating the same calls; rephrase the request or try another model")
