"""The one loop: ask the model, run its calls, and let a guide say what comes next."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

from sai.context.conversation import Conversation
from sai.core.errors import LimitReached, ModelError
from sai.core.events import AgentMessage, Emit, Notice, Text
from sai.core.messages import Message, Reply
from sai.tools.toolbox import Toolbox
lazy from sai.tools.validation import OutputShape

OUTPUT_RETRIES = 2
GIVE_UP = "BLOCKED:"
"""What a model is told to begin its reply with, if it cannot do the task."""


def gives_up(answer: str) -> bool:
    """Whether the model says that it cannot do the task. It may set the word in bold, or as a heading."""
    return answer.lstrip("*# \n").startswith(GIVE_UP.rstrip(":"))


class Next(NamedTuple):
    """After a step: end with `answer`, or go on, telling the model `feedback` if there is any."""

    answer: str | None = None
    feedback: str = ""


class Guide(ABC):
    """A way of working: what the model is asked at each step, and what follows from its reply."""

    keeps_history = True
    """Its steps go into the conversation."""

    def successor(self) -> Guide:
        """The guide of the next step. This is the only switch from one way of working to another."""
        return self

    @abstractmethod
    def hear(self, steering: str) -> None:
        """The user has added this to the request."""

    @abstractmethod
    async def ask(self) -> Reply | None:
        """The model's reply, with any calls that its text implies. None starts the step again."""

    @abstractmethod
    async def review(self, message: Message, results: Sequence[Message]) -> Next:
        """What follows from this reply and the results of its calls."""


class Loop:
    """`steering` holds what the user has typed since the request began. `shape` is what the answer must fit."""

    def __init__(self, conversation: Conversation, emit: Emit, steering: deque[str], shape: OutputShape | None) -> None:
        self.conversation = conversation
        self.steering = steering
        self.shape = shape
        self.emit = emit
        self.output: Any = None
        """The answer as `shape` has read it."""
        self.cut_off = False
        """The output limit cut the answer."""
        self._misshapen_answers = 0

    async def run(self, guide: Guide, toolbox: Toolbox) -> str:
        """Take steps until a guide has the answer, and the user has added nothing."""
        while True:
            guide = guide.successor()
            while self.steering:
                self.conversation.add(Message("user", self.steering[0], steering=True))
                guide.hear(self.steering.popleft())
            reply = await guide.ask()
            if reply is None:
                continue
            message = reply.message
            results = await self._carry_out(reply, toolbox, guide.keeps_history)
            step = self._shaped(await guide.review(message, results))
            if step.answer is not None and not self.steering:
                written_by_sai = bool(message.calls) or not guide.keeps_history
                return await self._finish(step.answer, reply, written_by_sai)
            if not message.calls and message.content.strip():
                await self.emit(AgentMessage(message.content))
            if step.feedback:
                self.conversation.add(Message("user", step.feedback))

    async def _carry_out(self, reply: Reply, toolbox: Toolbox, keeps_history: bool) -> list[Message]:
        message = reply.message
        record = self.conversation.add if keeps_history else lambda message: None
        record(message)
        if message.calls and message.content.strip():
            await self.emit(AgentMessage(message.content))
        return await toolbox.run(message.calls, reply.finish == "length", record)

    def _shaped(self, step: Next) -> Next:
        """Send back an answer that does not fit `output=`."""
        if self.shape and step.answer is not None:
            try:
                self.output = self.shape.read(step.answer)
            except ValueError as error:
                self._misshapen_answers += 1
                if self._misshapen_answers > OUTPUT_RETRIES:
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
