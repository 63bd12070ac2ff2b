"""A model that is a Python function."""

import inspect
from collections.abc import Callable
from typing import Any, override

from sai.core.errors import ModelError
from sai.core.events import Emit
from sai.core.messages import Json, Prompt, Reply
from sai.core.threads import in_thread
from sai.llm.backend import Backend, Tuning
from sai.llm.providers import UNKNOWN
from sai.llm.wires.chat import Chat, function_tools, system_message
from sai.llm.wires.chat_reader import ChatReader
from sai.llm.wires.draft import Draft
from sai.llm.wires.history import History

ModelFunction = Callable[[list[Json], list[Json]], Any]


class Function(Backend):
    """The backend of `LLM.custom`. The function is given Chat Completions messages, and answers with one."""

    def __init__(self, function: ModelFunction, name: str) -> None:
        self.name = name
        self._function = function
        self._history = History(name, Chat(UNKNOWN, name).encode)

    @override
    async def send(self, prompt: Prompt, tuning: Tuning, emit: Emit) -> Reply:
        transcript = self._history.transcript(prompt.messages)
        messages = [*system_message(prompt), *map(dict, transcript.items)]
        try:
            answer = await self._call(messages, function_tools(prompt, UNKNOWN))
        except ModelError:
            raise
        except Exception as error:
            raise ModelError(f"{self.name}: {type(error).__name__}: {error}") from error
        draft = Draft()
        try:
            message = {"content": answer} if isinstance(answer, str) else answer
            choice = {"message": message, "finish_reason": message.get("finish_reason")}
            ChatReader(draft).read({"choices": [choice], "usage": message.get("usage")})
        except TypeError, AttributeError, LookupError, ValueError:
            raise ModelError(
                f'{self.name} returned {answer!r:.100}; return a string or {{"content": ..., "tool_calls": [...]}}'
            ) from None
        await draft.flush(emit, last=True)
        return draft.reply(self.name, transcript.ids)

    async def _call(self, messages: list[Json], tools: list[Json]) -> Any:
        if inspect.iscoroutinefunction(self._function):
            return await self._function(messages, tools)
        answer = await in_thread(self._function, messages, tools)
        return await answer if inspect.isawaitable(answer) else answer
