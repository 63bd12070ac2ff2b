"""LangChain's tools in sai, and sai's models and agents in LangChain and LangGraph."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, override

from sai.agent import bridge
from sai.agent.agent import Agent
from sai.approval import ApprovalRequest
from sai.context.conversation import Conversation, from_openai
from sai.core.errors import ConfigError, SaiError, ToolError
from sai.core.events import to_json
from sai.core.messages import Json, Message, Prompt, Thought, ToolSpec, Usage
from sai.core.text import head_and_tail, paragraphs
from sai.llm.llm import LLM
from sai.tools.arguments import parse
from sai.tools.base import Tool, ToolContext, ToolOutput
from sai.tools.function import MAX_OUTPUT

try:
    from langchain_core.language_models import BaseChatModel, LanguageModelInput
    from langchain_core.messages import AIMessage, BaseMessage, convert_to_messages, convert_to_openai_messages
    from langchain_core.messages.ai import UsageMetadata
    from langchain_core.outputs import ChatGeneration, ChatResult
    from langchain_core.runnables import Runnable, RunnableLambda
    from langchain_core.tools import BaseTool
    from langchain_core.utils.function_calling import convert_to_openai_tool
except ImportError as error:
    raise ConfigError('this needs langchain-core; in the sai checkout, run pip install ".[langchain]"') from error


def from_langchain(tool: BaseTool, *, ask: bool = False, parallel: bool = False) -> Tool:
    """A LangChain tool as a sai tool. `ask` and `parallel` are those of `@tool`."""
    spec = _spec(tool)
    spec = spec._replace(name=re.sub(r"[^A-Za-z0-9_-]", "_", spec.name)[:64])  # Providers refuse "Web Search".

    async def run(arguments: Json, context: ToolContext) -> ToolOutput:
        if ask:
            shown = f"{spec.name} {json.dumps(arguments, ensure_ascii=False)}"
            await context.gate.require(ApprovalRequest("tool", shown, names=[spec.name], harmless=parallel))
        message = await tool.ainvoke({"type": "tool_call", "id": context.call_id, "name": tool.name, "args": arguments})
        # `message.text` would run the items of a list together.
        content = message.content
        text = content if isinstance(content, str) else "\n".join(map(_text_of, content))
        return ToolOutput(head_and_tail(text, MAX_OUTPUT), is_error=message.status == "error")

    return Tool(spec, run, parallel)


def agent_node(agent: Agent) -> Runnable[Mapping[str, Any], Json]:
    """A node for a state with `messages`. The graph keeps the conversation, so its threads stay apart."""

    async def answer(state: Mapping[str, Any]) -> Json:
        system, messages = _from_langchain(convert_to_messages(state["messages"]))
        if not messages:
            raise ConfigError("the state has no message for the agent to answer")
        fork = agent.fork()
        fork.system_prompt = paragraphs(agent.system_prompt, system)
        # After another node's reply there is no new request, so the agent takes up the last one.
        *earlier, request = messages if messages[-1].role == "user" else [*messages, Message("user", "Go on.")]
        fork.conversation = Conversation(messages=earlier)
        result = await fork.aask(request.content, images=request.images)
        if result.stop_reason == "error":
            raise SaiError(result.error)
        text = result.answer if result.stop_reason == "done" else paragraphs(result.answer, str(result))
        return {"messages": [AIMessage(text, response_metadata=to_json(result), usage_metadata=_usage(result.usage))]}

    return RunnableLambda(lambda state: bridge.wait_for(answer(state)), answer, name="sai")


class ChatSai(BaseChatModel):
    """`ChatSai(llm=...)` is a sai LLM as a LangChain chat model."""

    llm: LLM

    @property
    @override
    def _llm_type(self) -> str:
        return "sai"

    @override
    def bind_tools(self, tools: Sequence[Any], **ignored: Any) -> Runnable[LanguageModelInput, AIMessage]:
        return self.bind(tools=[convert_to_openai_tool(each) for each in tools])

    @override
    def _generate(
        self, messages: list[BaseMessage], stop: list[str] | None = None, run_manager: Any = None, **options: Any
    ) -> ChatResult:
        return bridge.wait_for(self._agenerate(messages, stop, **options))

    @override
    async def _agenerate(
        self, messages: list[BaseMessage], stop: list[str] | None = None, run_manager: Any = None, **options: Any
    ) -> ChatResult:
        tools = [_spec(each) for each in options.get("tools", ())]
        reply = await self.llm.complete(Prompt(*_from_langchain(messages), tools, stop=stop or ()))
        calls, invalid = [], []
        for call in reply.message.calls:
            try:
                if reply.finish == "length" and call is reply.message.calls[-1]:
                    raise ToolError("the reply reached the output limit inside this call")
                calls.append({"id": call.id, "name": call.name, "args": parse(call.arguments)})
            except ToolError as error:
                invalid.append({"id": call.id, "name": call.name, "args": call.arguments, "error": str(error)})
        message = AIMessage(
            reply.message.content,
            tool_calls=calls,
            invalid_tool_calls=invalid,
            usage_metadata=_usage(reply.usage),
            response_metadata={"model_name": reply.model, "finish_reason": reply.finish, "cost": reply.cost},
            additional_kwargs={"thought": reply.message.thought._asdict()} if reply.message.thought else {},
        )
        return ChatResult(generations=[ChatGeneration(message=message)])


def _text_of(block: str | Json) -> str:
    return block if isinstance(block, str) else str(block.get("text", f"[{block.get('type')} left out]"))


def _spec(tool: Any) -> ToolSpec:
    function = convert_to_openai_tool(tool)["function"]
    return ToolSpec(function["name"], function.get("description", ""), function.get("parameters", {}))


def _from_langchain(messages: Sequence[BaseMessage]) -> tuple[str, list[Message]]:
    """The system prompt, and the rest. Signed reasoning goes along, because its provider wants it back."""
    system = paragraphs(*(each.text for each in messages if each.type == "system"))
    converted = from_openai(convert_to_openai_messages([each for each in messages if each.type != "system"]))
    thoughts = (each.additional_kwargs.get("thought") for each in messages if each.type == "ai")
    for at, message in enumerate(converted):
        if message.role == "assistant" and (thought := next(thoughts, None)):
            converted[at] = message._replace(thought=Thought(**thought))
    return system, converted


def _usage(usage: Usage) -> UsageMetadata:
    return UsageMetadata(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        total_tokens=usage.input_tokens + usage.output_tokens,
        input_token_details={"cache_read": usage.cached_tokens},
    )
