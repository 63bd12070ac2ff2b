"""The one loop: ask the model, run its calls, and let a guide say what comes next."""

from collections import deque
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from sai.context.caller import Caller
from sai.core.errors import LimitReached, ModelError
from sai.core.events import AgentMessage, Notice, Text
from sai.core.messages import Message, Prompt, Reply
from sai.tools.text_calls import recover
from sai.tools.toolbox import Toolbox

if TYPE_CHECKING:
    from sai.tools.validation import OutputShape

STALE_STEPS_TO_WARN, STALE_STEPS_TO_STOP = 2, 7
OUTPUT_RETRIES = 2


class Next(NamedTuple):
    """After a step: end with `answer`, or go on, telling the model `feedback` if there is any."""

    answer: str | None = None
    feedback: str = ""


class Guide:
    """The plain way of working: go on while the model calls tools. The agent's supervisor refines it."""

    at_work = False
    """The request is for a change, so a reply is more likely an action than an explanation."""
    offers_tools = True

    def hear(self, steering: str) -> None:
        """The user has added this to the request."""

    def aside(self) -> Prompt | None:
        """A prompt to send in place of the conversation. That step stays out of the history."""
        return None

    async def interpret(self, reply: Reply) -> Message:
        """The reply's message, with any calls that it implies."""
        return reply.message

    async def review(self, message: Message, results: Sequence[Message], stale: bool) -> Next:
        """`stale` says that the model is repeating itself."""
        return Next() if message.calls else Next(message.content)

    async def without_tools(self) -> str:
        """What to tell a model that turns out not to take tools."""
        return ""


class Loop:
    """`steering` holds what the user has typed since the request began. `shape` is what the answer must fit."""

    def __init__(
        self, caller: Caller, toolbox: Toolbox, guide: Guide, steering: deque[str], shape: "OutputShape | None"
    ) -> None:
        self.caller = caller
        self.toolbox = toolbox
        self.guide = guide
        self.steering = steering
        self.shape = shape
        self.output: Any = None
        self.cut_off = False
        """The output limit cut the answer."""
        self.conversation = caller.conversation
        self.emit = caller.emit
        self._seen: set[int] = set()
        self._stale_steps = self._misshapen = 0

    async def run(self) -> str:
        while True:
            while self.steering:
                self.conversation.add(Message("user", self.steering[0], steering=True))
                self.guide.hear(self.steering.popleft())
            aside = self.guide.aside()
            reply = await (self.caller.send(aside, self.emit) if aside else self._next_reply())
            if reply is None:
                continue
            message = await self.guide.interpret(reply if aside else self._with_text_calls(reply))
            record = (lambda _: None) if aside else self.conversation.add
            record(message)
            if message.calls and message.content.strip():
                await self.emit(AgentMessage(message.content))
            results = await self.toolbox.run(message.calls, reply.finish == "length", record)
            warning = "" if aside else self._repetition_warning(message, results)
            step = self._shaped(await self.guide.review(message, results, bool(warning)))
            if step.answer is not None and not self.steering:
                return await self._finish(step.answer, reply, written_by_sai=bool(aside or message.calls))
            if not message.calls and message.content.strip():
                await self.emit(AgentMessage(message.content))
            self._tell(step.feedback or warning)

    async def _next_reply(self) -> Reply | None:
        try:
            return await self.caller.next_reply(self.guide.offers_tools)
        except ModelError as error:
            if error.kind != "no_tools" or not self.caller.frame.tools:
                raise
        self.caller.frame = self.caller.frame._replace(tools=())
        await self.emit(Notice("retry", "This model cannot call tools; going on without them."))
        self._tell(await self.guide.without_tools())
        return None

    def _with_text_calls(self, reply: Reply) -> Reply:
        if reply.message.calls or reply.finish == "length" or not self.toolbox.tools:
            return reply
        prose, calls = recover(reply.message.content, self.toolbox.tools, self.guide.at_work)
        return reply._replace(message=Message("assistant", prose, tuple(calls))) if calls else reply

    def _repetition_warning(self, message: Message, results: Sequence[Message]) -> str:
        """Count the steps in a row that only repeated earlier calls, with the same results."""
        pairs = zip(message.calls, results, strict=True)
        step = {hash((call.name, call.arguments, result.content)) for call, result in pairs}
        self._stale_steps = self._stale_steps + 1 if step and step <= self._seen else 0
        self._seen |= step
        if self._stale_steps >= STALE_STEPS_TO_STOP:
            raise LimitReached("the model kept repeating the same calls; rephrase the request or try another model")
        if self._stale_steps >= STALE_STEPS_TO_WARN:
            return "You are repeating calls and getting the same results. Try something different, or stop and say why."
        return ""

    def _shaped(self, step: Next) -> Next:
        """Send back an answer that does not fit `output=`."""
        if self.shape and step.answer is not None:
            try:
                self.output = self.shape.read(step.answer)
            except ValueError as error:
                self._misshapen += 1
                if self._misshapen > OUTPUT_RETRIES:
                    raise ModelError(f"the answer does not fit the schema ({error}); try another model") from None
                return Next(feedback=f"That is not valid: {error}. Reply with only the corrected JSON.")
        return step

    async def _finish(self, answer: str, reply: Reply, written_by_sai: bool) -> str:
        if written_by_sai:
            self.conversation.add(Message("assistant", answer))
            await self.emit(Text(answer))
        elif reply.finish == "length":
            self.cut_off = True
            if not answer.strip():
                raise LimitReached("the model spent its whole output limit, perhaps on reasoning; raise max_tokens")
            await self.emit(Notice("warning", "The answer was cut off by the model's output limit."))
        await self.emit(AgentMessage(answer, final=True))
        return answer

    def _tell(self, text: str) -> None:
        if text:
            self.conversation.add(Message("user", text))
