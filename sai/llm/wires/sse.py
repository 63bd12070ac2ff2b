"""Splitting a response body into JSON events, wherever the network cut it."""

import json
from collections.abc import Iterator
from typing import Any

DONE = object()
"""Stands for the event `[DONE]`, which is not JSON."""


class Events:
    """Server-sent events; or one JSON document, from a server that ignored `stream`. Bad JSON raises ValueError."""

    def __init__(self) -> None:
        self._unread: list[bytes] = []
        self._is_document: bool | None = None
        self._name = ""
        self._lines: list[str] = []

    def feed(self, data: bytes) -> Iterator[Any]:
        """The events that this piece of the body completes."""
        if self._is_document is None:
            if not (data := data.lstrip(b"\xef\xbb\xbf \t\r\n")):
                return
            self._is_document = data.startswith((b"{", b"["))
        # A final CR may be half of a CRLF.
        end = 0 if self._is_document else max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1
        if end:
            block, self._unread = b"".join([*self._unread, data[:end]]), []
            yield from self._parse(block)
        self._unread.append(data[end:])

    def close(self) -> Iterator[Any]:
        """The events that the end of the body completes."""
        rest = b"".join(self._unread)
        if self._is_document:
            yield json.loads(rest.decode(errors="replace"))
        else:
            yield from self._parse(rest + b"\n\n")

    def _parse(self, block: bytes) -> Iterator[Any]:
        for line in block.splitlines():
            if not line:
                yield from self._end_of_event()
                continue
            field, _, value = line.decode(errors="replace").partition(":")
            value = value.strip()
            if field == "event":
                self._name = value
            elif field == "error":
                self._name, self._lines = "error", [value]
            elif field == "data":
                yield from self._data(value)

    def _data(self, value: str) -> Iterator[Any]:
        """Nearly every event is one line, and some servers leave out the blank one after it. So none is waited for."""
        if self._lines:
            self._lines.append(value)
            return
        if not value or self._name == "ping":
            return
        try:
            event = DONE if value == "[DONE]" else json.loads(value)
        except ValueError:  # It goes on in the next line.
            self._lines.append(value)
            return
        yield {"error": event} if self._name == "error" else event

    def _end_of_event(self) -> Iterator[Any]:
        if self._lines:
            text = "\n".join(self._lines)
            yield {"error": text} if self._name == "error" else json.loads(text)
        self._name, self._lines = "", []
