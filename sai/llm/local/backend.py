"""A Hugging Face model in this process: no key and no server."""

import asyncio
import importlib
import json
import re
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from typing import TYPE_CHECKING, override

from sai.core.errors import ConfigError, ModelError
from sai.core.events import Emit, Notice
from sai.core.messages import Json, Message, Prompt, Reply
from sai.core.text import one_line
from sai.core.threads import in_thread
from sai.llm.backend import Backend, ModelInfo, Tuning
from sai.llm.wires.draft import Draft
from sai.llm.wires.history import History

if TYPE_CHECKING:
    from sai.llm.local.engine import Engine

Report = Callable[[str], None]
"""Hands text from a working thread to the event loop. It raises once nobody is waiting."""


class Local(Backend):
    """The backend of `LLM.local`. The model is downloaded and loaded at the first request."""

    def __init__(self, model: str) -> None:
        if not (find_spec("torch") and find_spec("transformers")):
            raise ConfigError(
                "the local model needs torch and transformers; in sai's folder, run: pip install '.[local]'"
            )
        self.name = f"local/{model}"
        self._model = model
        self._history = History(self.name, _as_text)
        self._engine: Engine | None = None
        # One thread, so that replies take turns with the one cache and torch keeps one pool of workers.
        self._worker = ThreadPoolExecutor(1)

    @override
    async def describe(self) -> ModelInfo:
        if self._engine:
            return self._engine.info
        size = re.search(r"\b(\d+(?:\.\d+)?)([MB])\b", self._model.upper())
        return ModelInfo(parameters=round(float(size[1]) * {"M": 1e6, "B": 1e9}[size[2]]) if size else None)

    @override
    async def send(self, prompt: Prompt, tuning: Tuning, emit: Emit) -> Reply:
        transcript, draft = self._history.transcript(prompt.messages), Draft()
        messages = [{"role": "system", "content": prompt.system}] * bool(prompt.system) + transcript.items
        tools = [{"type": "function", "function": tool._asdict()} for tool in prompt.tools]

        async def show(text: str) -> None:
            draft.say(text)
            await draft.flush(emit)

        try:
            engine = self._engine or await self._start(emit)
            draft.usage, draft.cut = await _reporting(
                lambda report: engine.generate(messages, tools, tuning.over(prompt), prompt.stop, report),
                show,
                self._worker,
            )
        except ModelError:
            raise
        except Exception as error:
            raise ModelError(f"{self.name}: {type(error).__name__}: {one_line(str(error), 400)}") from error
        await draft.flush(emit, last=True)
        return draft.reply(self.name, ())

    async def _start(self, emit: Emit) -> Engine:
        from sai.llm.local.download import download

        def load(_: Report) -> Engine:
            from sai.llm.local.engine import Engine

            self._engine = self._engine or Engine(folder)
            return self._engine

        async def tell(text: str) -> None:
            await emit(Notice("progress", text))

        self._worker.submit(importlib.import_module, "torch")  # While the hub is asked whether the files are current.
        folder = await _reporting(lambda report: download(self._model, report), tell, None)
        await tell(f"loading {self._model}")
        return await _reporting(load, tell, self._worker)


async def _reporting[T](
    job: Callable[[Report], T], show: Callable[[str], Awaitable[None]], worker: ThreadPoolExecutor | None
) -> T:
    """Run `job` on `worker`, or on a daemon thread, and show what it reports."""
    loop, abandoned = asyncio.get_running_loop(), threading.Event()
    reports: asyncio.Queue[str | None] = asyncio.Queue()

    def report(text: str) -> None:
        if abandoned.is_set():
            raise ModelError("stopped")
        if text:
            loop.call_soon_threadsafe(reports.put_nowait, text)

    running = loop.run_in_executor(worker, job, report) if worker else asyncio.ensure_future(in_thread(job, report))
    running.add_done_callback(lambda _: reports.put_nowait(None))
    try:
        while text := await reports.get():
            await show(text)
        return running.result()
    finally:
        abandoned.set()
        running.cancel()


def _as_text(turn: list[Message]) -> Iterator[Json]:
    """The stock template leaves out past calls, so they are written as the model would write them."""
    for message in turn:
        calls = [
            f'<tool_call>\n{{"name": {json.dumps(call.name)}, "arguments": {call.arguments}}}\n</tool_call>'
            for call in message.calls
        ]
        images = ["[an image, which this model cannot see]"] * len(message.images)
        text = "\n".join(filter(None, [message.content, *calls, *images]))
        if message.role == "tool":
            yield {"role": "user", "content": f"<tool_response>\n{text}\n</tool_response>"}
        else:
            yield {"role": message.role, "content": text}
