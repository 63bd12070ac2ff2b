"""Getting one reply for a conversation, in spite of overflows and outages."""

import functools
from collections.abc import Sequence

from sai.context.conversation import Conversation, Room, estimate
from sai.core.budget import Budget
from sai.core.errors import ModelError
from sai.core.events import Emit, Notice, discard
from sai.core.messages import Message, Prompt, Reply
from sai.llm.backend import FITS_ANY_WINDOW
from sai.llm.llm import LLM

_BAD_CALL_RETRIES = _EMPTY_RETRIES = 2
_AFTER_EMPTY = "Your reply was empty. Go on with the request, or give your answer if it is done."


class Caller:
    """Gets replies for one conversation.

    `frame` holds what every prompt shares. `models` is the one to use, then its fallbacks.
    """

    def __init__(
        self, models: Sequence[LLM], frame: Prompt, conversation: Conversation, budget: Budget, emit: Emit
    ) -> None:
        self.models = list(models)
        self.frame = frame
        self.conversation = conversation
        self.budget = budget
        self.emit = emit
        self._overhead = estimate(frame.system + str(frame.tools))
        self._blank = functools.cache(conversation.secrets.blank)

    async def next_reply(self, with_tools: bool) -> Reply:
        """The model's reply to the conversation. After an overflow, a rejected call or an empty reply it asks again."""
        frame = self.frame._replace(session=self.conversation.name)
        if not with_tools:
            frame = frame._replace(tools=())
        bad_calls = empty_replies = 0
        while True:
            room = await self.room()
            try:
                reply = await self.send(frame._replace(messages=await self.conversation.view(room)), self.emit)
            except ModelError as error:
                bad_calls += error.kind == "invalid_tool_call"
                if not await self._recover(error, room, bad_calls):
                    raise
                continue
            self.conversation.observe(reply.usage)
            if reply.message.content.strip() or reply.message.calls or reply.finish == "length":
                return reply
            empty_replies += 1
            if empty_replies > _EMPTY_RETRIES:
                raise ModelError(f"{reply.model} keeps giving empty replies; try again, or choose another model")
            # The same prompt would get the same reply.
            self.conversation.add(reply.message)
            self.conversation.add(Message("user", _AFTER_EMPTY))
            await self.emit(Notice("retry", "The model's reply was empty; asking again."))

    async def send(self, prompt: Prompt, emit: Emit) -> Reply:
        """One step of the budget, on the first model that is up."""
        self.budget.take_step()
        prompt = self._blanked(prompt)
        while True:
            try:
                reply = await self.models[0].complete(prompt, emit)
            except ModelError as error:
                if error.kind not in ("server", "rate_limit", "quota") or len(self.models) == 1:
                    raise
                del self.models[0]
                await self.emit(Notice("retry", f"{error} Falling back to {self.models[0].name}."))
            else:
                if reply.cost is None and self.budget.max_cost is not None and not self.budget.unpriced:
                    unknown = f"The price of {reply.model} is unknown, so the cost limit cannot be enforced."
                    await self.emit(Notice("warning", unknown))
                self.budget.charge(reply)
                return reply

    async def room(self) -> Room:
        """What the conversation has to fit in, on the model that is in use."""
        needs_window = max(self.conversation.tokens, self._overhead) > FITS_ANY_WINDOW
        window = (await self.models[0].describe()).window if needs_window else None
        return Room(self._overhead, window, self._summarize, self.emit)

    async def _recover(self, error: ModelError, room: Room, bad_calls: int) -> bool:
        """Change the conversation so that the next try may work, and say whether that could be done."""
        if error.kind == "context_overflow":
            self.conversation.shrink(room, error)
            await self.emit(Notice("retry", "The conversation outgrew the model's window; shortened it."))
            return True
        if error.kind == "invalid_tool_call" and bad_calls <= _BAD_CALL_RETRIES:
            self.conversation.add(Message("user", f"Your tool call was rejected: {error}"))
            await self.emit(Notice("retry", "The provider rejected the model's tool call; asking again."))
            return True
        return False

    def _blanked(self, prompt: Prompt) -> Prompt:
        """Every prompt passes here, those that bypass the conversation too. A text that repeats is searched once."""
        messages = []
        for message in prompt.messages:
            if message.role != "assistant" and (content := self._blank(message.content)) != message.content:
                message = message._replace(content=content)
            messages.append(message)
        return prompt._replace(system=self._blank(prompt.system), messages=messages)

    async def _summarize(self, text: str) -> str:
        return (await self.send(Prompt("", [Message("user", text)]), discard)).message.content
