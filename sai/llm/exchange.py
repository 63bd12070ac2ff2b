"""One request for a reply, read as it streams."""

import asyncio
import json
from collections.abc import Iterable
from typing import Any

from sai.core.errors import ModelError
from sai.core.events import Emit
from sai.llm.endpoint import Endpoint
from sai.llm.wires.draft import Draft
from sai.llm.wires.sse import DONE
from sai.llm.wires.wire import Wire

_MALFORMED = (ValueError, TypeError, AttributeError, LookupError, ArithmeticError, RecursionError)


class Exchange:
    """One request, and the reading of its reply. `timeout` is the longest silence, in seconds."""

    def __init__(self, endpoint: Endpoint, wire: Wire, timeout: float) -> None:
        self._endpoint = endpoint
        self._timeout = timeout
        self._secrets: list[str] = []
        self._draft = Draft(self._secrets)
        self._decoder = endpoint.decoder(wire)
        self._reader = wire.reader(self._draft)

    async def run(self, path: str, content: bytes, emit: Emit) -> Draft:
        """The whole reply, or ModelError."""
        try:
            content_type = await self._stream(path, content, emit)
        except TimeoutError:
            message = f"no reply for {self._timeout:g} s; check the server, or raise the LLM's timeout"
            raise ModelError(message, retryable=True) from None
        self._read(self._decoder.close())
        if not self._draft.whole:
            if "html" in content_type:
                shown = self._endpoint.shown
                raise ModelError(f"{shown} sent a web page; check the base URL, which usually ends in /v1")
            raise ModelError("the reply ended before it was complete", retryable=True)
        await self._draft.flush(emit, last=True)
        return self._draft

    async def _stream(self, path: str, content: bytes, emit: Emit) -> str:
        """Read the response into the draft, and return its content type."""
        now = asyncio.get_running_loop().time
        async with asyncio.timeout(self._timeout) as deadline, self._endpoint.request(path, content) as body:
            # A key that the model was shown is part of the user's own text, and masking it would damage a file.
            self._secrets += [key for key in self._endpoint.secrets if len(key) > 11 and key.encode() not in content]
            while not self._draft.closed and (data := await body.read()):
                # Keep-alive comments do not move the deadline, and a slow consumer does not count against it.
                if self._read(self._decoder.feed(data)):
                    deadline.reschedule(None)
                    await self._draft.flush(emit)
                    deadline.reschedule(now() + self._timeout)
            deadline.reschedule(None)
            await body.drain()
            return body.headers.get("content-type", "")

    def _read(self, events: Iterable[Any]) -> bool:
        """Put these events into the draft, and say whether there were any."""
        draft, found = self._draft, False
        if draft.closed:
            return False
        try:
            for event in events:
                found = True
                if event is DONE:
                    draft.whole = draft.closed = True
                elif error := _error_in(event):
                    raise self._endpoint.fault(200, json.dumps(error), {})
                else:
                    self._reader.read(event)
                if draft.closed:
                    break
        except _MALFORMED as error:
            raise ModelError(f"the reply is malformed ({type(error).__name__})", retryable=True) from None
        return found


def _error_in(event: Any) -> Any:
    event = event[0] if isinstance(event, list) else event
    if "error" in (event.get("type"), event.get("object")):
        return event
    if choices := event.get("choices"):  # OpenRouter may put it on the choice.
        return event.get("error") or choices[0].get("error")
    return event.get("error") or (event.get("response") or {}).get("error")
