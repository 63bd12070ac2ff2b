"""One HTTP/1.1 connection: h11, the protocol engine under httpx2, on an asyncio transport.

httpx2 itself takes ten times as long to import as h11, and hands over a reply chunk by chunk instead of read by read.
"""

import asyncio
import zlib
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import h11

from sai.core.errors import ModelError

LARGEST_RESPONSE = 128 * 2**20
DRAIN_SECONDS = 0.5


class Broken(ModelError):
    def __init__(self, reason: object) -> None:
        super().__init__(f"the connection broke ({reason})", retryable=True)


def _too_large() -> ModelError:
    return ModelError(f"the reply is larger than {LARGEST_RESPONSE >> 20} MB; set max_tokens")


class Connection(asyncio.Protocol):
    """After `send`, `status` and `headers` are the response's. Failures are ModelError."""

    transport: Any

    def __init__(self) -> None:
        self.status = 0
        self.headers: dict[str, str] = {}
        self.received = 0
        """Bytes since the last request."""
        self.idle_since = 0.0
        self._http = h11.Connection(h11.CLIENT)
        self._news = asyncio.Event()
        self._failure: ModelError | None = None
        self._inflater: Any = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = transport

    def data_received(self, data: bytes) -> None:
        self.received += len(data)
        if self.received > LARGEST_RESPONSE:
            self._failure = _too_large()
            self.close()
        self._http.receive_data(data)
        self._news.set()

    def connection_lost(self, error: Exception | None) -> None:
        self._failure = self._failure or (Broken(error) if error else None)
        if not self._failure:
            self._http.receive_data(b"")
        self._news.set()

    @property
    def is_reusable(self) -> bool:
        finished = self._http.our_state is self._http.their_state is h11.DONE
        return finished and self._http.trailing_data == (b"", False) and not self.transport.is_closing()

    def close(self) -> None:
        self.transport.abort()

    async def send(self, method: str, target: str, headers: Mapping[str, str], content: bytes = b"") -> None:
        if self.transport.is_closing():
            raise Broken("the server closed it")
        self._http, self.received = h11.Connection(h11.CLIENT, max_incomplete_event_size=2**17), 0
        request = h11.Request(method=method, target=target, headers=list(headers.items()))
        parts = self._http.send(request), self._http.send(h11.Data(content)), self._http.send(h11.EndOfMessage())
        self.transport.write(b"".join(parts))
        try:
            while not isinstance(event := self._http.next_event(), h11.Response):
                if event is h11.NEED_DATA:
                    await self._wait()
        except h11.RemoteProtocolError:
            raise Broken("the answer is not HTTP" if self.received else "the server closed it") from None
        self.status = event.status_code
        self.headers = {name.decode(): value.decode("latin-1") for name, value in event.headers}
        # sai asks for no compression, but some gateways do not listen.
        compressed = self.headers.get("content-encoding", "").lower() in ("gzip", "deflate")
        self._inflater = zlib.decompressobj(zlib.MAX_WBITS | 32) if compressed else None

    async def read(self) -> bytes:
        """All of the body that has arrived. Empty at its end."""
        pieces: list[bytes] = []
        while self._http.their_state is h11.SEND_BODY:
            try:
                event = self._http.next_event()
            except h11.RemoteProtocolError:
                self._failure = self._failure or Broken("in the middle of the reply")
                break
            if isinstance(event, h11.Data):
                if piece := self._inflate(event.data) if self._inflater else event.data:
                    pieces.append(piece)
            elif event is h11.NEED_DATA:
                if pieces:
                    break
                await self._wait()
        # What came before a break is handed over first: it may be the end of the reply, or the reason.
        if not pieces and self._failure and self._http.their_state is h11.ERROR:
            raise self._failure
        return b"".join(pieces)

    async def text(self) -> str:
        pieces = []
        while piece := await self.read():
            pieces.append(piece)
        return b"".join(pieces).decode(errors="replace")

    async def drain(self) -> None:
        """Only a connection that was read to its end is used again; but a server may never end it."""
        with suppress(TimeoutError, ModelError):
            async with asyncio.timeout(DRAIN_SECONDS):
                await self.text()

    def _inflate(self, data: bytes) -> bytes:
        try:
            plain: bytes = self._inflater.decompress(data, LARGEST_RESPONSE + 1)
        except zlib.error:
            raise Broken("its compression is damaged") from None
        self.received += len(plain)
        if self.received > LARGEST_RESPONSE:
            raise _too_large()
        return plain

    async def _wait(self) -> None:
        if self._failure:
            raise self._failure
        self._news.clear()
        await self._news.wait()
