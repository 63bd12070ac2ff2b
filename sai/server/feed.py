"""The events of one run, which any number of clients read at their own pace."""

import asyncio
import json
import os
from collections.abc import AsyncIterator

from sai.core.messages import Json

KEEP_ALIVE_SECONDS = 15
FRAMES_PER_WRITE = 64


class Feed:
    """Server-sent events with the ids `FEED-1`, `FEED-2` and so on. Adding one never waits for a reader."""

    def __init__(self, thread: str) -> None:
        self.id = os.urandom(6).hex()
        self.thread = thread
        self.frames: list[bytes] = []
        self.size = 0
        self.ended = False
        self._readers: set[asyncio.Event] = set()

    def add(self, event: Json) -> None:
        """Append an event, and wake the readers. A result ends the feed."""
        frame = f"id: {self.id}-{len(self.frames) + 1}\nevent: {event['type']}\ndata: {json.dumps(event)}\n\n".encode()
        self.frames.append(frame)
        self.size += len(frame)
        self.ended = event["type"] == "result"
        for reader in self._readers:
            reader.set()

    async def after(self, seen: int) -> AsyncIterator[bytes]:
        """The frames that follow the first `seen`, as they come, until the result."""
        grown = asyncio.Event()
        self._readers.add(grown)
        try:
            while seen < len(self.frames) or not self.ended:
                grown.clear()
                if frames := self.frames[seen : seen + FRAMES_PER_WRITE]:
                    seen += len(frames)
                    yield b"".join(frames)
                    continue
                try:
                    async with asyncio.timeout(KEEP_ALIVE_SECONDS):
                        await grown.wait()
                except TimeoutError:
                    yield b": still working\n\n"  # Proxies close a silent connection.
        finally:
            self._readers.discard(grown)
