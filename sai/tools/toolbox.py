"""Running the calls of one reply."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from sai.core.errors import ConfigError, LimitReached, SafetyStop, SaiError, ToolError
from sai.core.events import ToolCall, ToolResult
from sai.core.messages import Call, Json, Message
from sai.tools import arguments
from sai.tools.base import Tool, ToolContext, ToolOutput

_CUT_OFF = "Not run: your reply reached the output limit inside this call. Do it in smaller pieces."


class Toolbox:
    """The tools of one request. `specs` are those that the model is told of."""

    def __init__(self, tools: Sequence[Tool], context: ToolContext) -> None:
        self.tools = by_name(tools)
        self.specs = [tool.spec for tool in tools if tool.listed]
        self.context = context

    async def run(self, calls: Sequence[Call], cut_off: bool, record: Callable[[Message], None]) -> list[Message]:
        """Answer each call, recording each result as it ends. Neighbours that only read run together."""
        results: list[Message] = []
        cut = calls[-1] if cut_off and calls else None
        for batch in self._batches(calls):
            results += await self._run_together(batch, cut, record)
        return results

    def _batches(self, calls: Sequence[Call]) -> Iterator[list[Call]]:
        for only_read, neighbours in groupby(calls, self._only_reads):
            if only_read:
                yield list(neighbours)
            else:
                yield from ([call] for call in neighbours)

    def _only_reads(self, call: Call) -> bool:
        return call.name in self.tools and self.tools[call.name].parallel

    async def _run_together(
        self, batch: list[Call], cut: Call | None, record: Callable[[Message], None]
    ) -> list[Message]:
        tasks = [asyncio.create_task(self._answer(call, call is cut, record)) for call in batch]
        try:
            return await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                if not task.cancelling():
                    task.cancel()
            await asyncio.wait(tasks)

    async def _answer(self, call: Call, cut_off: bool, record: Callable[[Message], None]) -> Message:
        given: Json = {}
        try:
            try:
                if cut_off:
                    raise ToolError(_CUT_OFF)
                given = arguments.parse(call.arguments)
            finally:
                await self.context.emit(ToolCall(call.id, call.name, given))
            if not (tool := self.tools.get(call.name)):
                listed = ", ".join(spec.name for spec in self.specs)
                raise ToolError(f"There is no tool `{call.name}`. You have: {listed or 'none'}.")
            output = await tool.run(arguments.fit(given, tool.spec), self.context._replace(call_id=call.id))
        except LimitReached, SafetyStop:
            raise
        except Exception as error:
            output = ToolOutput(str(error) if isinstance(error, SaiError) else f"{type(error).__name__}: {error}", True)
        result = Message(
            "tool", output.text, images=output.images, call_id=call.id, is_error=output.is_error, replay=output.replay
        )
        record(result)
        await self.context.emit(ToolResult(call.id, call.name, output.text, output.is_error, output.diff))
        return result


def by_name(tools: Sequence[Tool]) -> dict[str, Tool]:
    """The tools by their names. Raises ConfigError if two share one."""
    named: dict[str, Tool] = {}
    for tool in tools:
        if named.setdefault(tool.spec.name, tool) is not tool:
            raise ConfigError(f"two tools are called `{tool.spec.name}`; rename one with @tool(name=...)")
    return named
